"""How soon an edit of a plan reaches a subscriber, and what the daemon reads for it."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from ... import gateways, machine, serving
from ...gateways import Command, Gateway
from ...serving import Instance
from ...suite import progress
from . import plans, readers, subscriber

PLANS = 1000
EDITS = 50
"""Of each kind."""
# Long enough for the daemon to read the plan again for routing, and for the edits to span its look at all files.
PAUSE_SECONDS = (0.3, 0.4)


@dataclass(frozen=True)
class Edits:
    p50_ms: float
    longest_ms: float
    own_reads: float
    """The mean number of times that the edited file was read."""
    other_reads: int
    """Of any other file in the folder, over all these edits."""


@dataclass(frozen=True)
class Watch:
    edits: dict[str, Edits]
    fsync_ms: float


@dataclass(frozen=True)
class _Sample:
    ms: float
    own_reads: int
    other_reads: int


def _append(plan: Path, _old: bytes, line: bytes) -> None:
    with plan.open("ab") as file:
        file.write(line)


def _rename(plan: Path, old: bytes, line: bytes) -> None:
    draft = plan.with_suffix(".md.tmp")
    draft.write_bytes(old + line)
    draft.replace(plan)


_SAVES = {"Append": _append, "Save by rename": _rename}


def measure() -> Watch:
    fsync_ms, chance = machine.fsync_ms(), random.Random(0)
    samples: dict[str, list[_Sample]] = {kind: [] for kind in _SAVES}
    with serving.scratch_folder() as scratch:
        folder = scratch / "plans"
        chosen = chance.sample(plans.write(folder, PLANS), EDITS * len(_SAVES))
        # Read beforehand, so that every read that is seen is the daemon's.
        contents = [plan.read_bytes() for plan in chosen]
        progress(f"{len(chosen)} edits")
        with _serve(scratch, folder) as daemon, subscriber.connect(daemon) as events, readers.watch(folder) as reads:
            for plan, old, kind in zip(chosen, contents, [*_SAVES] * EDITS, strict=True):
                comment = f"Edited {plan.stem}"
                line = plans.entry("dp", comment).encode()
                start = time.perf_counter()
                _SAVES[kind](plan, old, line)
                taken_ms = (events.await_update(plan, comment) - start) * 1000
                time.sleep(chance.uniform(*PAUSE_SECONDS))
                read = reads.take()
                if not read:
                    raise daemon.error(f"inotify saw no read for the update of {plan.name}, so it can't count them")
                samples[kind].append(_Sample(taken_ms, read[plan.name], read.total() - read[plan.name]))
    return Watch({kind: _summary(taken) for kind, taken in samples.items()}, fsync_ms)


@contextmanager
def _serve(scratch: Path, watched: Path) -> Iterator[Instance]:
    settings = f"[prps]\ndirs = [{json.dumps(str(watched), ensure_ascii=False)}]\n"

    def command(port: int, folder: Path) -> Command:
        return gateways.towline_serve(port, folder, settings)

    with serving.serve(Gateway(gateways.TOWLINE.name, command, token_file="data/admin.token"), scratch) as daemon:
        yield daemon


def _summary(samples: list[_Sample]) -> Edits:
    times = [it.ms for it in samples]
    return Edits(median(times), max(times), mean(it.own_reads for it in samples), sum(it.other_reads for it in samples))
