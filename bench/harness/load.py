"""Runs `bench-load` against a gateway."""

import json
import subprocess
from dataclasses import dataclass

from . import paths
from .serving import HOST, PATH, Instance

# `bench-load` ends itself 60 s after its time is up; this is for when even that fails.
_GRACE_SECONDS = 70


@dataclass(frozen=True)
class Sample:
    calls: int
    calls_per_s: float
    p50_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Failure:
    reason: str
    refused: bool
    """It answered no call correctly, rather than only some."""


def run(instance: Instance, connections: int, payload_bytes: int, seconds: float) -> Sample | Failure:
    url = f"http://{HOST}:{instance.port}{PATH}"
    command = [str(paths.LOAD), url, str(connections), str(seconds), str(payload_bytes)]
    if instance.token:
        command.append(instance.token)
    limit = seconds + _GRACE_SECONDS
    try:
        done = subprocess.run(command, check=False, capture_output=True, errors="replace", timeout=limit)
    except subprocess.TimeoutExpired:
        return Failure("the load client did not finish", refused=False)
    result = json.loads(done.stdout or "{}")
    if done.returncode == 0 and result["calls"] > 0:
        return Sample(result["calls"], result["calls_per_s"], result["p50_us"] / 1000, result["p99_us"] / 1000)
    complaints = (line for line in done.stderr.splitlines() if line not in ("start", "stop"))
    reason = next(complaints, f"the load client made no call or was killed (status {done.returncode})")
    return Failure(reason, refused=result.get("calls") == 0)
