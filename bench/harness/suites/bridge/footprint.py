"""Idle memory, and the time until a gateway listens."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from ... import paths, procfs, serving
from ...gateways import Gateway
from ...handshake import idle_session
from ...suite import interleave

STARTS = 5
_SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class Footprint:
    rss_mib: float
    pss_mib: float
    first_start_ms: float
    later_start_ms: float | None
    """On the data that the first start left; `None` for a gateway that keeps none."""


def measure(gateways: Sequence[Gateway]) -> dict[Gateway, Footprint]:
    """Only one gateway runs at a time, so that none shares pages or cores with another."""
    samples: dict[Gateway, list[Footprint]] = {gateway: [] for gateway in gateways}
    for gateway in interleave("start-up and idle memory", gateways, STARTS):
        samples[gateway].append(_sample(gateway))
    return {gateway: _summarize(taken) for gateway, taken in samples.items()}


def _sample(gateway: Gateway) -> Footprint:
    with serving.scratch_folder() as folder:
        with serving.serve(gateway, folder) as first, idle_session(first):
            time.sleep(_SETTLE_SECONDS)
            memory = _own_memory(first)
        later_start_ms = None
        if gateway.keeps_data:
            with serving.serve(gateway, folder) as later, idle_session(later):
                later_start_ms = later.start_ms
    return Footprint(memory.rss_mib, memory.pss_mib, first.start_ms, later_start_ms)


def _own_memory(instance: serving.Instance) -> procfs.Memory:
    pids = instance.tree.pids()
    own = [pid for pid in pids if not procfs.is_running(pid, paths.ECHO)]
    if own == pids:
        raise instance.error("the echo server is not running after a handshake, so the idle memory would be too low")
    return procfs.memory(own)


def _summarize(samples: Sequence[Footprint]) -> Footprint:
    later = [sample.later_start_ms for sample in samples if sample.later_start_ms is not None]
    return Footprint(
        rss_mib=median(sample.rss_mib for sample in samples),
        pss_mib=median(sample.pss_mib for sample in samples),
        first_start_ms=median(sample.first_start_ms for sample in samples),
        later_start_ms=median(later) if later else None,
    )
