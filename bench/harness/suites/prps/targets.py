"""What Towline must reach with many plans."""

from ...targets import Target
from .scanning import FEW, MANY, Scans
from .watching import Watch


def check(scans: Scans, watch: Watch) -> list[Target]:
    targets = [
        Target(f"A scan of {FEW:,} plans, s", "under", 0.25, scans.few.towline),
        Target(f"A scan of {MANY:,} plans: ratio to that", "at most", 12, scans.many.towline / scans.few.towline),
    ]
    for kind, edits in watch.edits.items():
        targets += [
            Target(f"{kind}: to a subscriber, p50, ms", "under", 100, edits.p50_ms),
            Target(f"{kind}: to a subscriber, longest, ms", "under", 100, edits.longest_ms),
            Target(f"{kind}: reads of other files", "at most", 0, edits.other_reads),
        ]
    return targets
