"""The command line of `bench/run`."""

import argparse
import os
import re
from pathlib import Path

from . import bridge, runs, sandbox
from .options import Options

_CONTENDERS = {
    "bridge": bridge.NAMES,
    "runs": runs.NAMES,
    "recording": ["towline"],
    "search": ["towline"],
    "tasks": ["towline"],
    "sandbox": sandbox.NAMES,
}
_MAX_ROUNDS = 100
_MAX_SECONDS = 600

_DESCRIPTION = """\
Measures Towline beside its peers and prints a Markdown report on standard
output; progress goes to standard error. It first installs the pinned peers
under target/tools/ (system programs with apt-get, unless they are on PATH), and
builds the `dist` profile, or the one that BENCH_PROFILE names. Linux only.

Client, gateway and server share this machine, so keep it otherwise idle and
compare figures only within one run."""

_EPILOG = f"""\
suite bridge:
  Streamable HTTP in front of a stdio echo server: calls a second, latency,
  idle memory and start time. The reference is a relay that only copies bytes.
  Contenders: {", ".join(bridge.NAMES[:4])},
  {", ".join(bridge.NAMES[4:])}.

suite runs:
  A command's output at a WebSocket client: the time to the first output, and
  the speed of a long one. The reference is a plain pipe. TMPDIR should be on a
  real disk. A round of websocketd-lines takes ten seconds or more.
  Contenders: {", ".join(runs.NAMES)}.

suite recording:
  The bridge suite's calls through one Towline binary, with the activity record
  on and off. It fails unless every call was recorded.

suite search:
  Filtered pages of the activity record, in a database that is filled with
  --records records first. Ten million need about 1 GiB in TMPDIR.

suite tasks:
  A task's checkout of 50,000 files beside `git worktree add`, the diff of 5,000
  of them, and the processes and memory of 1,000 idle tasks. It needs git.

suite sandbox:
  The time for `true` to run in a sandbox that has a proxy, and the speed of a
  large download through Towline's. It needs curl and openssl.
  Contenders: {", ".join(sandbox.NAMES)}.

network:
  All traffic is on loopback, in a network namespace that has nothing else
  (made by unshare, with a user namespace when not root). Where that can't be
  made, a peer that binds every interface is left out and the report says so.

exit status:
  0      measured, even if a target was missed or a peer refused a case
  1      an error from Towline or the reference, or a peer that did not start
  2      a bad command line
  128+N  stopped by signal N, after ending every process that it started

To compare two builds, in about two minutes:
  bench/run bridge --only towline --towline NEW --also released=OLD \\
      --rounds 11 --seconds 1"""


def parse(arguments: list[str]) -> Options:
    parser = _parser()
    parsed = parser.parse_intermixed_args(arguments)
    options = Options(
        suites=list(dict.fromkeys(parsed.suites or _CONTENDERS)),
        rounds=parsed.rounds,
        seconds=parsed.seconds,
        records=parsed.records,
        only=[] if parsed.only is None else parsed.only.split(","),
        given_binary=parsed.towline,
        other_builds=dict(parsed.also),
        chart=parsed.chart,
        print_needs=parsed.print_needs,
    )
    if len(options.other_builds) < len(parsed.also):
        parser.error("--also: give each binary a name of its own")
    if problem := _problem(options):
        parser.error(problem)
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=_DESCRIPTION,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(_CONTENDERS)} (default: all)")
    add("--rounds", type=int, default=5, metavar="N", help="rounds to take the median of (default: %(default)s)")
    add("--seconds", type=float, default=3, metavar="S", help="length of one measurement (default: %(default)s)")
    add("--records", type=int, default=10_000_000, metavar="N", help="records to search (default: %(default)s)")
    add("--only", metavar="NAME,...", help="measure only these contenders, the reference, and those of --also")
    add("--towline", type=_binary, metavar="PATH", help="measure this binary in place of building one")
    add(
        "--also",
        type=_named_binary,
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="measure another Towline binary in the same rounds of the bridge suite; may be repeated",
    )
    add("--chart", type=Path, metavar="FILE", help="draw the bridge suite's results in this file, as SVG")
    add("--print-needs", action="store_true", help=argparse.SUPPRESS)
    return parser


def _binary(text: str) -> Path:
    path = Path(text).absolute()
    if not path.is_file() or not os.access(path, os.X_OK):
        raise argparse.ArgumentTypeError(f"{path} is not an executable file")
    return path


def _named_binary(text: str) -> tuple[str, Path]:
    parts = re.fullmatch(r"([\w.-]+)=(.+)", text)
    if not parts:
        raise argparse.ArgumentTypeError("expected NAME=PATH, such as released=/usr/local/bin/towline")
    if parts[1] in bridge.NAMES:
        raise argparse.ArgumentTypeError(f"the name {parts[1]!r} is taken; choose another")
    return parts[1], _binary(parts[2])


def _problem(options: Options) -> str | None:
    known = list(options.other_builds)
    for suite in options.suites:
        if suite not in _CONTENDERS:
            return f"no suite {suite!r}; choose from {', '.join(_CONTENDERS)}"
        known.extend(name for name in _CONTENDERS[suite] if name not in known)
    for name in options.only:
        if name not in known:
            return f"--only: no contender {name!r}; choose from {', '.join(known)}"
    if not 1 <= options.rounds <= _MAX_ROUNDS:
        return f"--rounds must be from 1 to {_MAX_ROUNDS}"
    if not 0 < options.seconds <= _MAX_SECONDS:
        return f"--seconds must be above 0 and at most {_MAX_SECONDS}"
    if options.records < 1:
        return "--records must be at least 1"
    if (options.chart or options.other_builds) and "bridge" not in options.suites:
        return "--chart and --also need the suite bridge"
    if options.chart and (options.chart.is_dir() or not options.chart.parent.is_dir()):
        return f"--chart: {options.chart} is not a file in a folder that exists"
    return None
