"""The prps suite: how fast plans are scanned, and how soon the daemon tells of an edit."""

from ...gateways import TOWLINE
from ...suite import Options, Suite
from ...targets import verdicts
from . import plans, report, scanning, targets, watching


def _run(options: Options) -> list[str]:
    if not options.includes(TOWLINE.name):
        return verdicts([])
    # The edits come first: the disk may be writing the scan's plans long afterwards, and the daemon waits for it.
    watch, scans = watching.measure(), scanning.measure(options.rounds)
    return [*report.figures(scans, watch, options.rounds), *verdicts(targets.check(scans, watch))]


SUITE = Suite(
    summary=(
        f"Generated plans of {plans.BYTES // 1000} KB. Measures `towline prp scan` on {scanning.FEW:,} and on "
        f"{scanning.MANY:,} of them, with grep as the reference; and, while the daemon watches {watching.PLANS:,}, the "
        "time from an edit to its event at a subscriber, and which files are read for it. Then checks Towline's "
        "targets. It takes about a minute, and ignores --seconds. It needs 250 MB in TMPDIR, which should be on a "
        "real disk."
    ),
    contenders={TOWLINE.name: None},
    run=_run,
)
