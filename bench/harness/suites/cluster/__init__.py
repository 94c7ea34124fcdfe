"""The cluster suite: what several nodes on one PostgreSQL cost a call, an event and a write."""

from ...gateways import TOWLINE
from ...suite import Options, Suite
from ...targets import verdicts
from . import allowed, events, nodes, report, targets, writes


def _run(options: Options) -> list[str]:
    if not options.includes(TOWLINE.name):
        return verdicts([])
    cost, delays, rates = allowed.measure(), events.measure(), writes.measure()
    return [*report.figures(cost, delays, rates), *verdicts(targets.check(cost, delays))]


SUITE = Suite(
    summary=(
        f"{nodes.COUNT} nodes on one PostgreSQL, with fsync on. Counts the statements and hops of allowed stateless "
        f"calls; times {events.DECISIONS} decisions until a subscriber on another node has their event; and measures "
        "writes a second through one node and through all. Then checks Towline's targets. It takes under a minute, "
        "and ignores --rounds and --seconds. TMPDIR should be on a real disk. Under root, PostgreSQL runs as nobody, "
        "who must be able to reach its programs and TMPDIR."
    ),
    contenders={TOWLINE.name: "postgres"},
    run=_run,
)
