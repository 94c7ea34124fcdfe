"""What a suite is, and what it is given."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

T = TypeVar("T")

Registry = Literal["npm", "pypi", "crates", "websocketd", "valgrind", "postgres"]


@dataclass(frozen=True)
class Options:
    rounds: int
    seconds: float
    only: frozenset[str]
    chart: Path | None
    """Where the bridge suite draws its results."""

    def includes(self, name: str) -> bool:
        return not self.only or name in self.only


@dataclass(frozen=True)
class Suite:
    summary: str
    """Its paragraph in `--help`."""
    contenders: Mapping[str, Registry | None]
    """The names that `--only` takes, each with the peers or the tool that `bench/run` must install for it."""
    run: Callable[[Options], list[str]]
    """Measures, and returns the report as blocks of Markdown."""

    def needs(self, options: Options) -> set[Registry]:
        return {registry for name, registry in self.contenders.items() if registry and options.includes(name)}


def interleave(label: str, contenders: Sequence[T], rounds: int) -> Iterator[T]:
    """Yields each contender once a round. The order rotates, so that drift and going first favour nobody."""
    for number in range(rounds):
        progress(f"{label}: round {number + 1} of {rounds}")
        first = number % len(contenders)
        yield from contenders[first:]
        yield from contenders[:first]


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
