"""The cluster suite's figures as blocks of Markdown."""

import tempfile

from ...handshake import STATELESS_VERSION
from ...markdown import table
from . import events, nodes, writes
from .allowed import SESSION_CALLS, Cost
from .events import Delays
from .writes import Rates

_LEGEND = f"""\
Statements are those that PostgreSQL logs, of all {nodes.COUNT} nodes; two are of one kind if only their values differ.
Stateless calls, in revision {STATELESS_VERSION}, go to each node in turn, in spells between idle ones. An event is
timed from before its decision is sent until a Python subscriber has read it. A write is a decision, with its event and
its audit entry; {writes.CONNECTIONS} connections send them, and every node reads every event."""


def figures(cost: Cost, delays: Delays, rates: Rates) -> list[str]:
    idle = f"Idle, {cost.idle.seconds:.0f} s"
    busy = f"{cost.calls:,} stateless calls, {cost.busy.seconds:.0f} s"
    decided = f"{writes.DECISIONS} writes"
    rows = [
        [idle, "statements a second", f"{cost.idle.per_s:.1f}"],
        [idle, "kinds of statement", str(len(cost.idle.statements))],
        [busy, "statements a second", f"{cost.busy.per_s:.1f}"],
        [busy, "kinds of statement", str(len(cost.busy.statements))],
        [busy, "hops", str(cost.hops)],
        [f"{SESSION_CALLS} calls in another node's session", "hops", str(cost.session_hops)],
        [decided, "a second, through one node", f"{rates.one_node:,.0f}"],
        [decided, f"a second, through {nodes.COUNT} nodes", f"{rates.all_nodes:,.0f}"],
    ]
    delay_rows = [
        [place, *(f"{ms:.2f}" for ms in (delay.p50_ms, delay.p99_ms, delay.longest_ms))]
        for place, delay in {"on the same node": delays.same_node, "on another node": delays.other_node}.items()
    ]
    folder = tempfile.gettempdir()
    return [
        table(["Case", "Figure", "Towline"], rows, labels=2),
        *(f"Only during calls, {count:,} times: `{kind}`" for kind, count in cost.new_kinds.items()),
        table([f"Events of {events.DECISIONS} decisions", "p50, ms", "p99, ms", "Longest, ms"], delay_rows),
        f"A 4 KiB append and its fsync take {delays.fsync_ms:.2f} ms in {folder}, where PostgreSQL's data is.",
        _LEGEND,
    ]
