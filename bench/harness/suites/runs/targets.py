"""What Towline must reach as a runner."""

from collections.abc import Mapping

from ...targets import Target
from .contenders import BINARY, LINES, TOWLINE, Contender
from .memory import LIVE_RUNS, Keepers, Stall
from .speed import Speeds, Spread


def check(speeds: Speeds, stall: Stall, keepers: Keepers) -> list[Target]:
    return [
        Target("First output: ratio to websocketd's faster mode", "at most", 5, _first_ratio(speeds.first_ms)),
        Target(f"Rate: ratio to {LINES.name}", "at least", 100, _ratio(speeds.mb_per_s, LINES)),
        Target(f"Rate: ratio to {BINARY.name}", "at least", 0.5, _ratio(speeds.mb_per_s, BINARY)),
        Target("Stalled viewer: the daemon's peak RSS, MiB", "under", 50, stall.peak_rss_mib),
        Target(f"{LIVE_RUNS} live runs: the largest keeper, MiB", "under", 1, keepers.largest_mib),
    ]


def _first_ratio(first_ms: Mapping[Contender, Spread]) -> float | None:
    return max((ratio for peer in (LINES, BINARY) if (ratio := _ratio(first_ms, peer))), default=None)


def _ratio(figures: Mapping[Contender, Spread], peer: Contender) -> float | None:
    return figures[TOWLINE].median / figures[peer].median if peer in figures else None
