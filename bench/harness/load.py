"""Runs `bench-load` against a gateway."""

import json
import os
import subprocess
from dataclasses import dataclass
from typing import Literal

from . import paths
from .serving import HOST, Instance

# `bench-load` ends itself 60 s after its time is up; this is for when even that fails.
_GRACE_SECONDS = 70
# glibc gives large buffers back after a call, or not, by accidents of their order. At 1 MB, the page faults that follow
# are most of the client's work.
_KEEP_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(16 << 20)}

Scheme = Literal["http", "ws"]


@dataclass(frozen=True)
class Case:
    name: str
    connections: int
    payload_bytes: int


SINGLE = Case("1 connection, 64 B", 1, 64)
CONCURRENT = Case("32 connections, 64 B", 32, 64)
LARGE = Case("1 connection, 1 MB", 1, 1_000_000)
CASES = (SINGLE, CONCURRENT, LARGE)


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

    @property
    def word(self) -> str:
        return "refuses" if self.refused else "fails"


def run(
    instance: Instance,
    connections: int,
    payload_bytes: int,
    seconds: float,
    scheme: Scheme = "http",
    *,
    keep_heap: bool = False,
) -> Sample | Failure:
    url = f"{scheme}://{HOST}:{instance.port}{instance.gateway.path}"
    command = [str(paths.LOAD), url, str(connections), str(seconds), str(payload_bytes)]
    if instance.token:
        command.append(instance.token)
    limit = seconds + _GRACE_SECONDS
    environment = {**os.environ, **_KEEP_HEAP} if keep_heap else None
    try:
        done = subprocess.run(
            command, check=False, capture_output=True, errors="replace", timeout=limit, env=environment
        )
    except subprocess.TimeoutExpired:
        return Failure("the load client did not finish", refused=False)
    result = json.loads(done.stdout or "{}")
    if done.returncode == 0 and result["calls"] > 0:
        return Sample(result["calls"], result["calls_per_s"], result["p50_us"] / 1000, result["p99_us"] / 1000)
    complaints = (line for line in done.stderr.splitlines() if line not in ("start", "stop"))
    reason = next(complaints, f"the load client made no call or was killed (status {done.returncode})")
    return Failure(reason, refused=result.get("calls") == 0)
