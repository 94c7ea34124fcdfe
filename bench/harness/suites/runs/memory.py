"""What a stalled viewer costs the daemon, and what a live run costs in its keeper."""

import hashlib
import subprocess
import time
from dataclasses import dataclass
from statistics import median

from ... import paths, procfs
from ...serving import Instance
from ...suite import progress
from . import contenders, rest

LIVE_RUNS = 200

_LINE = "0123456789" * 9 + "abcdefghi"  # 100 bytes with its newline
_FLOOD_MB = 1000


@dataclass(frozen=True)
class Stall:
    idle_rss_mib: float
    peak_rss_mib: float
    seconds: float


@dataclass(frozen=True)
class Keepers:
    median_mib: float
    largest_mib: float
    daemon_rss_mib: float


def stall() -> Stall:
    """The run is tied to the viewer's connection, so it can only complete if that stays open throughout."""
    progress("1 GB past a stalled viewer")
    flood = f"yes {_LINE} | head -c {_FLOOD_MB * 10**6}"
    with contenders.towline() as daemon:
        pid = daemon.tree.root.pid
        idle_rss_mib = procfs.memory([pid]).rss_mib
        command = [str(paths.VIEWER), "stall", str(daemon.port), flood, daemon.token or ""]
        start = time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as viewer:
            run_id = viewer.stdout.readline().strip() if viewer.stdout else ""
            if not run_id:
                raise daemon.error("the stalled viewer could not start its run")
            run = rest.wait(daemon, run_id)
            seconds = time.perf_counter() - start
            peak_rss_mib = procfs.peak_rss_mib(pid)
        recorded = run["state"], run["stdout"]["bytes"], run["stdout"].get("sha256")
        if recorded != ("completed", _FLOOD_MB * 10**6, _flood_sha256()):
            raise daemon.error(f"the run with the stalled viewer did not record all of its output: {run}")
    return Stall(idle_rss_mib, peak_rss_mib, seconds)


def _flood_sha256() -> str:
    digest, megabyte = hashlib.sha256(), f"{_LINE}\n".encode() * 10**4
    for _ in range(_FLOOD_MB):
        digest.update(megabyte)
    return digest.hexdigest()


def keepers() -> Keepers:
    """On an error the runs are not cancelled, but killed with the rest of the daemon's tree."""
    progress(f"{LIVE_RUNS} live runs")
    with contenders.towline() as daemon:
        runs = [rest.start(daemon, "echo hi; exec sleep 600") for _ in range(LIVE_RUNS)]
        for run in runs:
            # So that each keeper has been through its logging path.
            seen = rest.wait(daemon, run["id"], lambda run: run["stdout"]["bytes"] > 0)
            if rest.has_ended(seen):
                raise daemon.error(f"a run that should be live has ended: {seen}")
        private = [_keeper_mib(daemon, run) for run in runs]
        daemon_rss_mib = procfs.memory([daemon.tree.root.pid]).rss_mib
        for run in runs:
            rest.cancel(daemon, run["id"])
        for run in runs:
            rest.wait(daemon, run["id"])
    return Keepers(median(private), max(private), daemon_rss_mib)


def _keeper_mib(daemon: Instance, run: rest.Run) -> float:
    try:
        keeper = procfs.parent(run["pid"])
        if keeper == daemon.tree.root.pid or not procfs.is_running(keeper, paths.TOWLINE):
            raise daemon.error(f"the parent of run {run['id']} is not a keeper")
        return procfs.private_mib(keeper)
    except OSError as error:
        raise daemon.error(f"can't measure the keeper of run {run['id']}: {error}") from error
