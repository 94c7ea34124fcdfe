"""The command line of `bench/run`."""

import argparse
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path

from .suite import Options
from .suites import SUITES

_MAX_ROUNDS = 100
_MAX_SECONDS = 600
# Set by `bench/run`, which changes folder.
_CALLERS_FOLDER = "TOWLINE_BENCH_CALLERS_FOLDER"

_DESCRIPTION = """\
Measures Towline beside its peers and prints a Markdown report on standard
output; progress goes to standard error. It first installs the pinned peers
under target/tools/ (websocketd and valgrind with apt-get, unless they are on
PATH), finds or installs PostgreSQL, and builds the `dist` profile. Linux only.

Client, gateway and server share this machine, so keep it otherwise idle and
compare figures only within one run. The defaults take about half an hour,
after builds that can take as long again on two cores."""

_EPILOG = """\
network:
  All traffic is on loopback, in a network namespace that has nothing else
  (made by unshare, with a user namespace when not root). Where that can't be
  made, a peer that binds every interface is left out and the report says so.

exit status:
  0      measured, even if a target was missed or a peer refused a case
  1      an error from Towline or the reference, or a peer that did not start
  2      a bad command line
  128+N  stopped by signal N, after ending every process that it started

example:
  bench/run bridge --only towline --rounds 3 --seconds 1"""


@dataclass(frozen=True)
class Request:
    suites: list[str]
    options: Options
    layout: bool
    print_needs: bool


def parse(arguments: list[str]) -> Request:
    parser = _parser()
    parsed = parser.parse_intermixed_args(arguments)
    suites = list(dict.fromkeys(parsed.suites or SUITES))
    for name in suites:
        if name not in SUITES:
            parser.error(f"no suite {name!r}; choose from {', '.join(SUITES)}")
    only = [] if parsed.only is None else parsed.only.split(",")
    known = dict.fromkeys(name for suite in suites for name in SUITES[suite].contenders)
    for name in only:
        if name not in known:
            parser.error(f"--only: no contender {name!r}; choose from {', '.join(known)}")
    if not 1 <= parsed.rounds <= _MAX_ROUNDS:
        parser.error(f"--rounds must be from 1 to {_MAX_ROUNDS}")
    if not 0 < parsed.seconds <= _MAX_SECONDS:
        parser.error(f"--seconds must be above 0 and at most {_MAX_SECONDS}")
    chart = None if parsed.chart is None else Path(os.environ.get(_CALLERS_FOLDER, ""), parsed.chart)
    if chart and "bridge" not in suites:
        parser.error("--chart needs the suite bridge")
    if chart and (chart.is_dir() or not chart.parent.is_dir()):
        parser.error(f"--chart: {chart} is not a file in a folder that exists")
    if parsed.layout and parsed.suites:
        parser.error("--layout measures nothing; run the suites afterwards")
    options = Options(parsed.rounds, parsed.seconds, frozenset(only), chart)
    return Request([] if parsed.layout else suites, options, parsed.layout, parsed.print_needs)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        usage="%(prog)s [SUITE...] [--rounds N] [--seconds S] [--only NAME,...] [--chart FILE]\n"
        "       %(prog)s --layout",
        description=_DESCRIPTION,
        epilog="\n\n".join([*map(_describe, SUITES), _EPILOG]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(SUITES)} (default: all)")
    parser.add_argument(
        "--rounds", type=int, default=5, metavar="N", help="rounds to take the median of (default: %(default)s)"
    )
    parser.add_argument(
        "--seconds", type=float, default=3, metavar="S", help="length of one measurement (default: %(default)s)"
    )
    parser.add_argument("--only", metavar="NAME,...", help="measure only these contenders, and the suite's reference")
    parser.add_argument("--chart", metavar="FILE", help="draw the bridge suite's results in this file, as SVG")
    parser.add_argument(
        "--layout", action="store_true", help="write crates/towline/layout.txt anew, from a trace of the dist build"
    )
    # For `bench/run`: print which sets of peers to install, and stop.
    parser.add_argument("--print-needs", action="store_true", help=argparse.SUPPRESS)
    return parser


def _describe(name: str) -> str:
    suite = SUITES[name]
    paragraphs = [suite.summary, f"Contenders: {', '.join(suite.contenders)}."]
    text = "\n".join(textwrap.fill(paragraph, 76, break_on_hyphens=False) for paragraph in paragraphs)
    return f"suite {name}:\n{textwrap.indent(text, '  ')}"
