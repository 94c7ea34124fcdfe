"""The two sizes, and a figure that is taken at both."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto


@dataclass(frozen=True)
class Size:
    name: str
    runs: int
    approvals: int
    audit_rows: int
    servers: int
    connections: int


USUAL = Size("usual", 10_000, 10_000, 100_000, 50, 1_000)
TENFOLD = Size("ten times", 100_000, 100_000, 1_000_000, 500, 10_000)
SIZES = (USUAL, TENFOLD)


class Kind(Enum):
    """Figures of one kind share their targets."""

    START = auto()
    MEMORY = auto()
    PAGE = auto()
    """An answer whose length does not depend on the size."""
    OVERVIEW = auto()
    """An answer that covers every server."""
    JOB = auto()
    """Work on everything that there is."""
    CALL = auto()
    NEW_RUN = auto()
    BUSY_CALL = auto()
    BUSY_RUN = auto()


@dataclass(frozen=True)
class Reading:
    name: str
    """With its unit."""
    kind: Kind
    value: float


@dataclass(frozen=True)
class Figure:
    name: str
    kind: Kind
    usual: float
    tenfold: float

    @property
    def ratio(self) -> float:
        return self.tenfold / self.usual


def compare(readings: Mapping[Size, Iterable[Reading]]) -> list[Figure]:
    """Each size has the same readings, in the same order."""
    pairs = zip(readings[USUAL], readings[TENFOLD], strict=True)
    return [Figure(usual.name, usual.kind, usual.value, tenfold.value) for usual, tenfold in pairs]
