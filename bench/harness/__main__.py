"""Runs the chosen suites and prints their reports."""

import sys

from . import cli, layout, machine, namespace, processes
from .errors import BenchError
from .suites import SUITES


def main() -> int:
    request = cli.parse(sys.argv[1:])
    if request.print_needs:
        needs = {need for name in request.suites for need in SUITES[name].needs(request.options)}
        print(*needs, "valgrind" if request.layout else "")
        return 0
    processes.take_charge()
    try:
        namespace.enter()
        if request.layout:
            layout.write()
        for name in request.suites:
            report = SUITES[name].run(request.options)
            print(f"## {name}", machine.describe(), *report, sep="\n\n", end="\n\n", flush=True)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
