"""The order in which contenders are measured."""

import sys
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def interleave(label: str, contenders: Sequence[T], rounds: int) -> Iterator[T]:
    """Yields each contender once a round. The order rotates, so that drift and going first favour nobody."""
    for number in range(rounds):
        print(f"{label}: round {number + 1} of {rounds}", file=sys.stderr)
        first = number % len(contenders)
        yield from contenders[first:]
        yield from contenders[:first]
