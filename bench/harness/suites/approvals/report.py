"""The approvals suite's figures as blocks of Markdown."""

import tempfile

from ...markdown import table
from . import rules
from .holding import DECISIONS, HELD_CALLS, KEYS, Crowd, Latency
from .instructions import PAYLOAD_BYTES, Cost

_LEGEND = f"""\
Instructions are the daemon's alone, in user space, as Cachegrind counts them: a long run less a short one, on one
connection with {PAYLOAD_BYTES} B of text. Of the {rules.COUNT} rules, {len(rules.CONDITIONS)} match the call's action \
and evaluate a condition on its
arguments, which is false. A decision is timed from before it is sent until a Python client has the tool's result.
Each held call has its own session and connection; all are approved afterwards, and every result is checked."""


def figures(cost: Cost, latency: Latency, crowd: Crowd) -> list[str]:
    allowed, decided, held = "An allowed call", f"{DECISIONS} decisions", f"{HELD_CALLS:,} held calls, {KEYS} keys"
    counts = {"no rules": cost.no_rules, f"{rules.COUNT} rules": cost.with_rules}
    rows = [
        *(
            [allowed, f"instructions with {label}, mean of {count.calls:,}", f"{count.per_call:,.0f}"]
            for label, count in counts.items()
        ),
        [decided, "time to the result, p50, ms", f"{latency.p50_ms:.2f}"],
        [decided, "time to the result, p99, ms", f"{latency.p99_ms:.2f}"],
        [decided, "time to the result, longest, ms", f"{latency.longest_ms:.2f}"],
        [held, "the daemon's RSS before, MiB", f"{crowd.idle_rss_mib:.1f}"],
        [held, "the daemon's RSS with all held, MiB", f"{crowd.rss_mib:.1f}"],
    ]
    folder = tempfile.gettempdir()
    fsync = f"A 4 KiB append and its fsync take {latency.fsync_ms:.2f} ms in {folder}, where Towline's data is."
    return [table(["Case", "Figure", "Towline"], rows, labels=2), fsync, _LEGEND]
