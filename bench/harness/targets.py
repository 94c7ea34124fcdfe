"""A figure that Towline must reach, and whether it did."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .markdown import table

_RELATIONS = {"at least": operator.ge, "over": operator.gt, "at most": operator.le}


@dataclass(frozen=True)
class Target:
    name: str
    relation: Literal["at least", "over", "at most"]
    bound: float
    measured: float | None

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        return "met" if _RELATIONS[self.relation](self.measured, self.bound) else "missed"


def verdicts(targets: Sequence[Target]) -> str:
    rows = []
    for target in targets:
        measured = "" if target.measured is None else f"{target.measured:.3f}"
        rows.append([target.name, f"{target.relation} {target.bound:g}", measured, target.verdict])
    return table(["Towline", "Target", "Measured", "Result"], rows, labels=2)
