"""Idle memory, and the time until a gateway listens."""

import time
from contextlib import closing
from dataclasses import dataclass
from statistics import median

from .. import paths, procfs, serving
from ..rounds import interleave
from ..serving import Server
from .handshake import Session

STARTS = 5
_SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class Footprint:
    rss_mib: float
    start_ms: float


def measure(servers: list[Server]) -> dict[str, Footprint]:
    """Only one gateway runs at a time, so that none shares pages or cores with another."""
    samples: dict[str, list[Footprint]] = {server.name: [] for server in servers}
    for server in interleave("start and idle memory", servers, STARTS):
        samples[server.name].append(_sample(server))
    return {name: _median(taken) for name, taken in samples.items()}


def _sample(server: Server) -> Footprint:
    with serving.serve(server) as instance, closing(Session(instance)) as session:
        session.open()
        time.sleep(_SETTLE_SECONDS)
        pids = instance.tree.pids()
        own_pids = [pid for pid in pids if not procfs.is_running(pid, paths.ECHO)]
        if own_pids == pids:
            raise instance.error("the echo server is not running after a handshake, so the memory would be too low")
        return Footprint(procfs.rss_mib(own_pids), instance.start_ms)


def _median(samples: list[Footprint]) -> Footprint:
    return Footprint(
        rss_mib=median(sample.rss_mib for sample in samples),
        start_ms=median(sample.start_ms for sample in samples),
    )
