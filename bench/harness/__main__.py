"""Runs the chosen suites and prints their reports."""

import sys

from . import activity, bridge, cli, machine, namespace, processes, runs, sandbox, tasks
from .errors import BenchError
from .options import Options

_SUITES = {
    "bridge": bridge.run,
    "runs": runs.run,
    "recording": activity.run_recording,
    "search": activity.run_search,
    "tasks": tasks.run,
    "sandbox": sandbox.run,
}


def needs(options: Options) -> set[str]:
    """Names what `bench/run` must install or build first."""
    found: set[str] = set()
    if "bridge" in options.suites:
        found.update(gateway.source for gateway in bridge.chosen(options) if gateway.source)
    if "runs" in options.suites:
        found.update(runner.source for runner in runs.chosen(options) if runner.source)
    if "sandbox" in options.suites:
        found.update(sandbox.needs(options))
    if options.given_binary is None and options.includes("towline"):
        found.add("towline")
    return found


def main() -> int:
    options = cli.parse(sys.argv[1:])
    if options.print_needs:
        print(*sorted(needs(options)))
        return 0
    processes.take_charge()
    try:
        namespace.enter()
        for suite in options.suites:
            report = _SUITES[suite](options)
            print(f"## {suite}", machine.describe(), *report, sep="\n\n", end="\n\n", flush=True)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
