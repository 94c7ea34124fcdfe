"""The runs suite: how soon a command's output reaches a WebSocket client, and how fast."""

import json
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Literal

from . import machine, paths, serving
from .errors import BenchError
from .markdown import table
from .options import Options
from .rounds import interleave
from .serving import HOST, Command, Instance, Server, Source
from .targets import Target, verdicts

_GRACE_SECONDS = 600


@dataclass(frozen=True)
class Runner:
    name: str
    dialect: Literal["pipe", "executor", "lines", "binary"]
    """This is the first argument of `bench-viewer`."""
    source: Source | None = None


PIPE = Runner("pipe", "pipe")
TOWLINE = Runner("towline", "executor")
LINES = Runner("websocketd-lines", "lines", "websocketd")
BINARY = Runner("websocketd-binary", "binary", "websocketd")
_RUNNERS = (PIPE, TOWLINE, LINES, BINARY)
NAMES = [runner.name for runner in _RUNNERS]


@dataclass(frozen=True)
class Case:
    command: str
    figure: Literal["first_ms", "mb_per_s"]
    """This names a field of the lines that `bench-viewer` prints."""
    repeats: int
    """A round ends after this many runs, or when its seconds are up."""
    warm_up: bool


FIRST_OUTPUT = Case("echo hi", "first_ms", repeats=200, warm_up=True)
STREAMING = Case("seq 1 2000000", "mb_per_s", repeats=5, warm_up=False)

# Each runner has one figure for each round: the median of that round's runs.
Figures = dict[Runner, list[float]]


def chosen(options: Options) -> list[Runner]:
    return [runner for runner in _RUNNERS if runner is PIPE or options.includes(runner.name)]


def run(options: Options) -> list[str]:
    """Measures, and returns the report as blocks of Markdown."""
    # This comes first, since the disk may still be writing the streaming case's logs long afterwards.
    fsync_ms = machine.fsync_ms()
    first_ms = _measure(FIRST_OUTPUT, options)
    mb_per_s = _measure(STREAMING, options)

    header = ["Runner", f"First output of `{FIRST_OUTPUT.command}`, ms", "Rounds"]
    header += [f"`{STREAMING.command}`, MB/s", "Rounds"]
    rows = [[runner.name, *_cells(first_ms[runner]), *_cells(mb_per_s[runner])] for runner in first_ms]
    report = [
        f"Medians of {options.rounds} interleaved rounds, each of which starts no run after {options.seconds:g} s.",
        table(header, rows),
        f"A 4 KiB append and its fsync take {fsync_ms:.2f} ms in {tempfile.gettempdir()}, where Towline's data is.",
    ]
    if TOWLINE in first_ms:
        report.append(verdicts(_targets(first_ms, mb_per_s)))
    return report


def _measure(case: Case, options: Options) -> Figures:
    runners = chosen(options)
    figures: Figures = {runner: [] for runner in runners}
    with ExitStack() as stack:
        instances = {}
        for runner in runners:
            if runner is not PIPE:
                instances[runner] = stack.enter_context(serving.serve(_server(runner, case, options)))
        if case.warm_up:
            for runner in interleave(f"{case.command}, warm-up", runners, 1):
                _round(case, runner, instances.get(runner), options.seconds)
        for runner in interleave(case.command, runners, options.rounds):
            figures[runner].append(_round(case, runner, instances.get(runner), options.seconds))
    return figures


def _server(runner: Runner, case: Case, options: Options) -> Server:
    if runner is TOWLINE:
        return Server(runner.name, partial(serving.towline_command, options.towline), token_file="data/admin.token")
    return Server(runner.name, partial(_websocketd, runner, case), runner.source)


def _websocketd(runner: Runner, case: Case, port: int, _folder: Path) -> Command:
    mode = ["--binary"] if runner is BINARY else []
    return ["websocketd", f"--address={HOST}", f"--port={port}", "--loglevel=error", *mode, "sh", "-c", case.command]


def _round(case: Case, runner: Runner, instance: Instance | None, seconds: float) -> float:
    port = instance.port if instance else 0
    command = [str(paths.VIEWER), runner.dialect, str(port), case.command, str(case.repeats), str(seconds)]
    if instance and instance.token:
        command.append(instance.token)
    timeout = seconds + _GRACE_SECONDS
    try:
        done = subprocess.run(command, check=False, capture_output=True, errors="replace", timeout=timeout)
    except subprocess.TimeoutExpired:
        reason = "the viewer did not finish"
    else:
        if done.returncode == 0:
            return median(float(json.loads(line)[case.figure]) for line in done.stdout.splitlines())
        reason = done.stderr.strip() or f"the viewer ended with status {done.returncode}"
    if instance:
        raise instance.error(f"{case.command}: {reason}")
    raise BenchError(f"{runner.name}: {case.command}: {reason}")


def _cells(rounds: list[float]) -> list[str]:
    return [f"{median(rounds):.2f}", f"{min(rounds):.2f} to {max(rounds):.2f}"]


def _targets(first_ms: Figures, mb_per_s: Figures) -> list[Target]:
    return [
        Target(f"First output: ratio to {LINES.name}", "at most", 5, _ratio(first_ms, LINES)),
        Target(f"First output: ratio to {BINARY.name}", "at most", 5, _ratio(first_ms, BINARY)),
        Target(f"Speed: ratio to {LINES.name}", "at least", 100, _ratio(mb_per_s, LINES)),
        Target(f"Speed: ratio to {BINARY.name}", "at least", 0.5, _ratio(mb_per_s, BINARY)),
    ]


def _ratio(figures: Figures, peer: Runner) -> float | None:
    if peer not in figures:
        return None
    return median(figures[TOWLINE]) / median(figures[peer])
