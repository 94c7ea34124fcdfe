"""What Towline must reach as a gate."""

from ...targets import Target
from . import rules
from .holding import HELD_CALLS, Crowd, Latency
from .instructions import Cost


def check(cost: Cost, latency: Latency, crowd: Crowd) -> list[Target]:
    return [
        Target(f"{rules.COUNT} rules: more instructions for an allowed call, %", "at most", 25, cost.extra_percent),
        Target("From a decision to the result: p99, ms", "under", 20, latency.p99_ms),
        Target(f"{HELD_CALLS:,} held calls: the daemon's RSS, MiB", "at most", 100, crowd.rss_mib),
    ]
