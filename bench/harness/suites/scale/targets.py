"""What Towline must reach at ten times the usual size."""

from collections.abc import Sequence

from ...targets import Target
from .sizes import Figure, Kind

# The ratios allowed to what should not grow, and to what grows with the job. Both leave room for noise.
_FLAT = 2
_LINEAR = 12

# What each kind is called, its bound in milliseconds at ten times the size, and its ratio to the usual size. The
# slowest of many calls has no ratio, since longer work gives it more chances.
_BOUNDS: dict[Kind, tuple[str, float | None, float | None]] = {
    Kind.START: ("Start-up", 100, _LINEAR),
    Kind.MEMORY: ("Memory", None, 10),
    Kind.PAGE: ("Pages and look-ups", 20, _FLAT),
    Kind.OVERVIEW: ("Answers about every server", 50, _LINEAR),
    Kind.JOB: ("Work on everything", None, _LINEAR),
    Kind.CALL: ("A call", 1, _FLAT),
    Kind.NEW_RUN: ("Starting a run", 25, _FLAT),
    Kind.BUSY_CALL: ("A call while it is busy", 50, None),
    Kind.BUSY_RUN: ("Starting a run while it is busy", 250, None),
}


def check(figures: Sequence[Figure]) -> list[Target]:
    """Each is checked on the worst figure of its kind."""
    targets = []
    for kind, (name, ms, ratio) in _BOUNDS.items():
        alike = [figure for figure in figures if figure.kind is kind]
        if ms is not None:
            targets.append(Target(f"{name}: at ten times, ms", "under", ms, max(each.tenfold for each in alike)))
        if ratio is not None:
            targets.append(Target(f"{name}: ratio to the usual", "at most", ratio, max(each.ratio for each in alike)))
    return targets
