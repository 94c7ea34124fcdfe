"""What Towline must reach as the one endpoint."""

from collections.abc import Mapping

from ...load import Case
from ...targets import Target
from .crowd import SOCKETS, Crowd
from .listing import TOOLS, Timing
from .transports import Comparison


def check(comparisons: Mapping[Case, Comparison], lists: Mapping[str, Timing], crowd: Crowd) -> list[Target]:
    return [
        *(
            Target(f"{case.name}: WebSocket's ratio to HTTP", "at least", 1, each.ratio)
            for case, each in comparisons.items()
        ),
        *(
            Target(f"A list of {TOOLS:,} tools, {client}: p50, ms", "under", 5, timing.p50_ms)
            for client, timing in lists.items()
        ),
        Target(f"{SOCKETS:,} idle WebSockets: the daemon's RSS, MiB", "at most", 100, crowd.rss_mib),
    ]
