"""What Towline must reach with many agents and many subscribers."""

from ...targets import Target
from .status import Latency
from .updates import PER_SECOND, Load


def check(latency: Latency, load: Load) -> list[Target]:
    stream = f"{PER_SECOND:,} updates a second"
    return [
        Target("A status change at a subscriber: p99, ms", "under", 10, latency.p99_ms),
        Target(f"{stream}: the daemon's share of one core", "under", 0.25, load.daemon.cores),
        Target(f"{stream}: the daemon's peak RSS, MiB", "under", 100, load.daemon.mib),
    ]
