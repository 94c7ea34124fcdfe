"""The tasks suite: a checkout of a large repository, a large diff, and many idle tasks."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from . import procfs, serving
from .markdown import table
from .options import Options
from .rounds import interleave
from .serving import Instance, Server
from .targets import Target, verdicts

_FILES = 50_000
_CHANGED = 5_000
_IDLE = 1_000
_FILES_IN_A_FOLDER = 100
_LINES_IN_A_FILE = 30

# This agent takes as little time as an agent can. It answers each request, and changes no file.
_AGENT = r"""
while read -r line; do
    id=${line#*\"id\":}
    case $line in
    *'"initialize"'*) result='{"protocolVersion":1}' ;;
    *'"session/new"'*) result='{"sessionId":"s"}' ;;
    *) result='{"stopReason":"end_turn"}' ;;
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":$result}"
done
"""


def run(options: Options) -> list[str]:
    """Measures, and returns the report as blocks of Markdown."""
    # The config would take these for its own variables.
    script = json.dumps(_AGENT.replace("${", "$${"))
    config = f'tasks = 32\n[agents.dev]\ncommand = "sh"\nargs = ["-c", {script}]\n'
    command = partial(serving.towline_command, options.towline, more_config=config)
    server = Server("towline", command, token_file="data/admin.token")
    with serving.scratch_folder() as folder, serving.serve(server) as instance:
        large = _make_repository(folder / "large", _FILES)
        checkout = _measure_checkouts(instance, large, options.rounds)
        diff = _measure_diff(instance, large, options.rounds)
        processes, grown_mib, list_ms = _measure_idle(instance, _make_repository(folder / "small", 10))

    rows = [[name, f"{median(times):.2f}", f"{min(times):.2f} to {max(times):.2f}"] for name, times in checkout.items()]
    rows += [[name, f"{median(times):.2f}", f"{min(times):.2f} to {max(times):.2f}"] for name, times in diff.items()]
    ratio = median(checkout["A task's checkout"]) / median(checkout["git worktree add"])
    targets = [
        Target(f"A checkout of {_FILES:,} files: ratio to git worktree add", "at most", 1.5, ratio),
        Target(f"The slower way to open {_CHANGED:,} changed files, s", "at most", 1, max(map(median, diff.values()))),
        Target(f"Processes of {_IDLE:,} idle tasks", "at most", 0, processes),
    ]
    return [
        f"Medians of {options.rounds} rounds, in a repository of {_FILES:,} files.",
        table(["Step", "Seconds", "Rounds"], rows),
        f"With {_IDLE:,} idle tasks, the daemon grew by {grown_mib:.1f} MiB, and a page of them took {list_ms:.1f} ms.",
        verdicts(targets),
    ]


def _git(folder: Path, *arguments: str | Path) -> None:
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "maintenance.auto=false"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def _file(folder: Path, number: int) -> Path:
    return folder / f"folder-{number // _FILES_IN_A_FOLDER}" / f"file-{number}.txt"


def _make_repository(folder: Path, files: int) -> Path:
    print(f"tasks: making a repository of {files:,} files", file=sys.stderr)
    for number in range(files):
        _file(folder, number).parent.mkdir(parents=True, exist_ok=True)
        _file(folder, number).write_text("".join(f"line {line} of {number}\n" for line in range(_LINES_IN_A_FILE)))
    _git(folder, "init", "--initial-branch=main")
    _git(folder, "add", ".")
    _git(folder, "commit", "--message=Begin")
    # The objects of a clone are packed.
    _git(folder, "repack", "-ad")
    return folder


def _timed(step: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = step()
    return time.perf_counter() - began, result


def _start(instance: Instance, repository: Path) -> Any:
    return instance.api("tasks", {"text": "Do nothing", "repo": str(repository)})


def _await_ready(instance: Instance, task_id: str) -> None:
    task = instance.api(f"tasks/{task_id}?wait=60")
    if task["state"] != "ready":
        raise instance.error(f"a task is {task['state']}: {task['error']}")


def _measure_checkouts(instance: Instance, repository: Path, rounds: int) -> dict[str, list[float]]:
    """Nothing is removed between rounds, since some file systems make files slowly after many have gone."""
    times: dict[str, list[float]] = {"git worktree add": [], "A task's checkout": []}
    for name in interleave("tasks: checkout", list(times), rounds):
        os.sync()
        if name == "git worktree add":
            folder = repository.parent / f"worktree-{len(times[name])}"
            seconds, _ = _timed(partial(_git, repository, "worktree", "add", "--detach", folder))
        else:
            seconds, task = _timed(partial(_start, instance, repository))
            _await_ready(instance, task["id"])
        times[name].append(seconds)
    return times


def _measure_diff(instance: Instance, repository: Path, rounds: int) -> dict[str, list[float]]:
    task = _start(instance, repository)
    path = f"tasks/{task['id']}"
    _await_ready(instance, task["id"])
    for number in range(0, _FILES, _FILES // _CHANGED):
        with _file(Path(task["folder"]), number).open("a") as file:
            file.write("one more line\n")
    instance.api(f"{path}/check", {})
    _await_ready(instance, task["id"])
    os.sync()

    times: dict[str, list[float]] = {"The whole diff": [], "The list of changed files": []}
    for name in interleave("tasks: diff", list(times), rounds):
        if name == "The whole diff":
            seconds, diff = _timed(partial(instance.fetch, f"{path}/diff"))
            files = diff.count(b"\n+one more line\n")
        else:
            seconds, review = _timed(partial(instance.api, f"{path}/review"))
            files = len(review["files"])
        if files != _CHANGED:
            raise instance.error(f"{name} has {files} files, and not {_CHANGED}")
        times[name].append(seconds)
    return times


def _measure_idle(instance: Instance, repository: Path) -> tuple[int, float, float]:
    """Returns the processes besides the daemon, the MiB by which that has grown, and the ms for a page of tasks."""
    print(f"tasks: taking {_IDLE:,} tasks through a turn", file=sys.stderr)
    daemon = instance.tree.root.pid
    before = procfs.rss_mib([daemon])
    ids = [_start(instance, repository)["id"] for _ in range(_IDLE)]
    for task_id in ids:
        _await_ready(instance, task_id)
    seconds, _ = _timed(partial(instance.api, "tasks"))
    others = [pid for pid in instance.tree.pids() if pid != daemon]
    return len(others), procfs.rss_mib([daemon]) - before, seconds * 1000
