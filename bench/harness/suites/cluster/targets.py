"""What Towline must reach with several nodes."""

from ...targets import Target
from .allowed import SESSION_CALLS, Cost
from .events import Delays


def check(cost: Cost, delays: Delays) -> list[Target]:
    return [
        Target("Stateless calls: kinds of statement that idle nodes don't make", "at most", 0, len(cost.new_kinds)),
        Target("Stateless calls: statements a call, beyond the idle rate", "under", 0.01, cost.extra_per_call),
        Target("Stateless calls: hops", "at most", 0, cost.hops),
        Target("A session through another node: hops a call", "at least", 1, cost.session_hops / SESSION_CALLS),
        Target("An event on another node: p99, ms", "under", 50, delays.other_node.p99_ms),
    ]
