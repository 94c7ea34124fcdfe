"""The agents suite: how soon many subscribers learn of an agent's status, and what agents' updates cost."""

from ...gateways import TOWLINE
from ...suite import Options, Suite
from ...targets import verdicts
from . import fleet, report, status, subscribers, targets, updates


def _run(options: Options) -> list[str]:
    if not options.includes(TOWLINE.name):
        return verdicts([])
    latency, load = status.measure(), updates.measure()
    return [*report.figures(latency, load), *verdicts(targets.check(latency, load))]


SUITE = Suite(
    summary=(
        f"{fleet.AGENTS} scripted ACP agents, and {subscribers.COUNT} WebSocket subscribers of /api/v1/events. "
        f"Measures the time from the end of a turn to its event at each subscriber, over {status.TURNS} turns; and the "
        f"CPU and memory of the daemon and its keepers while the agents send {updates.PER_SECOND:,} updates a second. "
        "Then checks Towline's targets. It takes a minute and a half, and ignores --rounds and --seconds. TMPDIR "
        "should be on a real disk."
    ),
    contenders={TOWLINE.name: None},
    run=_run,
)
