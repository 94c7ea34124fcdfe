"""What the command line asked for."""

from dataclasses import dataclass
from pathlib import Path

from . import paths


@dataclass(frozen=True)
class Options:
    suites: list[str]
    rounds: int
    seconds: float
    records: int
    only: list[str]
    given_binary: Path | None
    other_builds: dict[str, Path]
    chart: Path | None
    print_needs: bool

    @property
    def towline(self) -> Path:
        return self.given_binary or paths.TOWLINE

    def includes(self, name: str) -> bool:
        return not self.only or name in self.only
