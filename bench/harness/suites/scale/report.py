"""The scale suite's figures as blocks of Markdown."""

from collections.abc import Sequence

from ...markdown import table
from ..endpoint.listing import TOOLS_EACH
from .answering import REPEATS
from .sizes import SIZES, Figure
from .starting import STARTS

_METHOD = f"""\
The daemon writes a few real runs, approvals and audit rows, which are then copied in SQLite with new ids and times
and a valid chain of hashes. The database is on disk and in the page cache. The runs' folders, with hard links to the
real logs, are in `/dev/shm` where there is one, so the sweep's time leaves out the disk's work on them.
All servers but one have {TOOLS_EACH} tools. A \
start is the
median of {STARTS}. A request is the median of {REPEATS}, by a Python client that asks the two daemons in turn, with \
every server
running, and checks each answer. The rest is measured once, on a new start with only the called server running. The
connections are WebSockets with a session each, and the limits on both are raised by 100 to admit the timed client.
Each target is checked on the worst figure of its kind."""


def sizes() -> list[str]:
    header = ["Size", "Finished runs", "Approvals", "Audit rows", "Servers", "Connections"]
    rows = [
        [it.name, *(f"{count:,}" for count in (it.runs, it.approvals, it.audit_rows, it.servers, it.connections))]
        for it in SIZES
    ]
    return [table(header, rows), _METHOD]


def figures(taken: Sequence[Figure]) -> list[str]:
    rows = [
        [it.name[0].upper() + it.name[1:], f"{it.usual:,.2f}", f"{it.tenfold:,.2f}", f"{it.ratio:.1f}"] for it in taken
    ]
    return [table(["Figure", "Usual", "Ten times", "Ratio"], rows)]
