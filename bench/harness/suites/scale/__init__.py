"""The scale suite: the same requests and upkeep at the usual size and at ten times that."""

from contextlib import ExitStack

from ... import descriptors
from ...gateways import TOWLINE
from ...suite import Options, Suite
from ...targets import verdicts
from . import answering, crowd, history, report, starting, targets, upkeep
from .sizes import SIZES, TENFOLD, compare


def _run(options: Options) -> list[str]:
    if not options.includes(TOWLINE.name):
        return verdicts([])
    descriptors.allow_connections(TENFOLD.connections)
    with ExitStack() as stack:
        histories = [stack.enter_context(history.build(size)) for size in SIZES]
        # The pages must be read before anything adds to the history, and the sweep ends it.
        figures = [*starting.measure(histories), *answering.measure(histories)]
        for measure in (crowd.measure, upkeep.after_start, upkeep.verify, upkeep.sweep):
            figures += compare({each.size: measure(each) for each in histories})
    return [*report.sizes(), *report.figures(figures), *verdicts(targets.check(figures))]


SUITE = Suite(
    summary=(
        f"A daemon with {TENFOLD.runs:,} finished runs, {TENFOLD.approvals:,} approvals, {TENFOLD.audit_rows:,} audit "
        f"rows, {TENFOLD.servers} servers and {TENFOLD.connections:,} idle connections, beside one with a tenth of "
        "each. Measures start-up, memory, lists, look-ups, the console's pages, calls, starting a run, `audit verify` "
        "and the removal of old runs, whatever --rounds and --seconds are. Then checks Towline's targets. It takes "
        f"about three minutes and 1 GB of temporary files, and `ulimit -Hn` must be well over {TENFOLD.connections:,}."
    ),
    contenders={TOWLINE.name: None},
    run=_run,
)
