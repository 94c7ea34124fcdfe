"""How soon output arrives, and how fast."""

import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median

from ... import machine, paths
from ...errors import BenchError
from ...serving import Instance
from ...suite import Options, interleave
from . import contenders
from .contenders import Contender

_GRACE_SECONDS = 600


@dataclass(frozen=True)
class Case:
    command: str
    repeats: int
    """The most runs in a round, which also ends when its seconds are up."""
    warm_up: bool
    figure: Callable[[Mapping[str, float]], float]
    """From one line of `bench-viewer time`."""


FIRST = Case("echo hi", 200, warm_up=True, figure=lambda run: run["first_s"] * 1000)
BULK = Case("seq 1 2000000", 5, warm_up=False, figure=lambda run: run["bytes"] / run["end_s"] / 1e6)


@dataclass(frozen=True)
class Spread:
    """Over the rounds, each of which is the median of its runs."""

    median: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class Speeds:
    first_ms: dict[Contender, Spread]
    mb_per_s: dict[Contender, Spread]
    fsync_ms: float


def measure(chosen: Sequence[Contender], options: Options) -> Speeds:
    # Before the bulk case, whose logs the disk may still be writing long afterwards.
    fsync_ms = machine.fsync_ms()
    return Speeds(_measure(FIRST, chosen, options), _measure(BULK, chosen, options), fsync_ms)


def _measure(case: Case, chosen: Sequence[Contender], options: Options) -> dict[Contender, Spread]:
    rounds: dict[Contender, list[float]] = {contender: [] for contender in chosen}
    with ExitStack() as stack:
        servers = {contender: stack.enter_context(contenders.serve(contender, case.command)) for contender in chosen}
        if case.warm_up:
            for contender in interleave(f"{case.command}, warm-up", chosen, 1):
                _round(case, contender, servers[contender], options.seconds)
        for contender in interleave(case.command, chosen, options.rounds):
            rounds[contender].append(_round(case, contender, servers[contender], options.seconds))
    return {contender: Spread(median(taken), min(taken), max(taken)) for contender, taken in rounds.items()}


def _round(case: Case, contender: Contender, server: Instance | None, seconds: float) -> float:
    port = server.port if server else 0
    command = [str(paths.VIEWER), "time", contender.dialect, str(port), case.command, str(case.repeats), str(seconds)]
    if server and server.token:
        command.append(server.token)
    limit = seconds + _GRACE_SECONDS
    try:
        done = subprocess.run(command, check=False, capture_output=True, errors="replace", timeout=limit)
    except subprocess.TimeoutExpired:
        reason = "the viewer did not finish"
    else:
        if done.returncode == 0:
            return median(case.figure(json.loads(line)) for line in done.stdout.splitlines())
        reason = done.stderr.strip() or f"the viewer ended with status {done.returncode}"
    problem = f"{case.command}: {reason}"
    raise server.error(problem) if server else BenchError(f"{contender.name}: {problem}")
