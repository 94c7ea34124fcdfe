"""The approvals suite: what the gate costs a call that it allows, and one that it holds."""

from ...gateways import TOWLINE
from ...suite import Options, Suite
from ...targets import verdicts
from . import holding, instructions, report, rules, targets


def _run(options: Options) -> list[str]:
    if not options.includes(TOWLINE.name):
        return verdicts([])
    cost, latency, crowd = instructions.measure(), holding.latency(), holding.crowd()
    return [*report.figures(cost, latency, crowd), *verdicts(targets.check(cost, latency, crowd))]


SUITE = Suite(
    summary=(
        "The gate in front of a stdio echo server. Measures the daemon's instructions for an allowed call, with "
        f"{rules.COUNT} rules and with none, under valgrind; the time from a decision to the waiting caller's result, "
        f"over {holding.DECISIONS} decisions; and the daemon's memory with {holding.HELD_CALLS:,} held calls. Then "
        "checks Towline's targets. It takes under a minute, and ignores --rounds and --seconds. TMPDIR should be on "
        "a real disk."
    ),
    contenders={TOWLINE.name: "valgrind"},
    run=_run,
)
