"""Work that goes through the whole history: what follows a start, checking the audit log, and removing old runs."""

import json
import os
import subprocess
import time

from ... import paths, processes, procfs
from ...suite import progress
from . import daemon, probe
from .history import NEWEST_DAYS, History
from .sizes import Kind, Reading

# The daemon first looks for old runs a second after its start.
_EARLY_SECONDS = 2
_PATIENCE_SECONDS = 20
_POLL_SECONDS = 0.001


def after_start(history: History) -> list[Reading]:
    with daemon.serve(history.size, history.folder) as instance, probe.connect(instance, history) as user:
        until = time.monotonic() + _EARLY_SECONDS
        return user.during(f"the first {_EARLY_SECONDS} s", lambda: time.monotonic() > until)


def verify(history: History) -> list[Reading]:
    progress(f"verifying {history.size.audit_rows:,} audit rows")
    command = [str(paths.TOWLINE), "audit", "verify", "--json", "--data-dir", str(history.folder / "data")]
    with daemon.serve(history.size, history.folder) as instance, probe.connect(instance, history) as user:
        began_at = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=processes.environment()
        ) as cli:
            try:
                waits = user.during("`audit verify`", lambda: cli.poll() is not None)
                seconds = time.perf_counter() - began_at
                output = cli.communicate()[0].decode(errors="replace")
            finally:
                cli.kill()
        check = json.loads(output) if cli.returncode == 0 else {}
        if not check.get("valid") or check["entries"] < history.size.audit_rows:
            raise instance.error(f"audit verify: {output.strip()}")
        peak_mib = procfs.peak_rss_mib(instance.tree.root.pid)
    return [
        Reading("`audit verify`, s", Kind.JOB, seconds),
        Reading("The daemon's peak RSS by then, MiB", Kind.MEMORY, peak_mib),
        *waits,
    ]


def sweep(history: History) -> list[Reading]:
    """Removes every run of the history, and must keep those that this suite has started since."""
    progress(f"removing {history.size.runs:,} runs")
    recent = set(os.listdir(history.run_folders)) - {run.id for run in history.runs}
    settings = f'keep_runs_for = "{NEWEST_DAYS - 1}d"'
    old_runs = f"/runs?limit=1&cursor={history.runs[-1].seq + 1}"
    with daemon.serve(history.size, history.folder, settings) as instance, probe.connect(instance, history) as user:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (history.run_folders / history.runs[0].id).exists():
            if time.monotonic() > deadline:
                raise instance.error(f"the oldest run is still there after {_PATIENCE_SECONDS} s")
            time.sleep(_POLL_SECONDS)
        began_at = time.perf_counter()
        waits = user.during("the sweep", lambda: not user.api.call("GET", old_runs)["items"])
        seconds = time.perf_counter() - began_at
        if wrong := set(os.listdir(history.run_folders)) ^ {*recent, *user.started}:
            raise instance.error(f"the sweep wrongly kept or removed {len(wrong)} folders, such as {min(wrong)}")
    return [Reading("The sweep that removes every old run, s", Kind.JOB, seconds), *waits]
