"""What Towline must reach as a bridge."""

from collections.abc import Mapping

from ...gateways import RELAY, SUPERGATEWAY, TOWLINE, Gateway
from ...load import CONCURRENT, LARGE, SINGLE, Case
from ...targets import Target
from .footprint import Footprint
from .throughput import Results, Throughput


def check(results: Results, footprints: Mapping[Gateway, Footprint]) -> list[Target]:
    """Empty if Towline was not measured."""
    if TOWLINE not in footprints:
        return []
    footprint = footprints[TOWLINE]

    def ratio(case: Case, other: Gateway) -> float | None:
        ours, theirs = results[case][TOWLINE], results[case].get(other)
        if isinstance(ours, Throughput) and isinstance(theirs, Throughput):
            return ours.calls_per_s / theirs.calls_per_s
        return None

    return [
        Target(f"{SINGLE.name}: ratio to the relay", "at least", 0.6, ratio(SINGLE, RELAY)),
        Target(f"{CONCURRENT.name}: ratio to the relay", "at least", 1.1, ratio(CONCURRENT, RELAY)),
        Target(f"{CONCURRENT.name}: ratio to supergateway", "over", 15, ratio(CONCURRENT, SUPERGATEWAY)),
        Target(f"{LARGE.name}: ratio to the relay", "at least", 0.7, ratio(LARGE, RELAY)),
        Target("Idle RSS, MiB", "under", 20, footprint.rss_mib),
        Target("First start, ms", "at most", 50, footprint.first_start_ms),
        Target("Later start, ms", "at most", 50, footprint.later_start_ms),
    ]
