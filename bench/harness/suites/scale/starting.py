"""The time until the daemon is ready, and its memory then."""

import time
from collections.abc import Sequence
from contextlib import closing
from statistics import median

from ... import procfs
from ...api import Api
from ...suite import interleave
from . import daemon
from .history import History
from .sizes import Figure, Kind, Reading, Size, compare

STARTS = 7


def measure(histories: Sequence[History]) -> list[Figure]:
    samples: dict[Size, list[tuple[float, float]]] = {history.size: [] for history in histories}
    for history in interleave("start-up", histories, STARTS):
        with daemon.serve(history.size, history.folder) as instance, closing(Api(instance)) as api:
            api.read("/readyz")
            ready_ms = (time.perf_counter() - instance.tree.spawned_at) * 1000
            samples[history.size].append((ready_ms, procfs.memory([instance.tree.root.pid]).rss_mib))
    return compare(
        {
            size: [
                Reading("From the spawn until ready, ms", Kind.START, median(ms for ms, _ in taken)),
                Reading("The daemon's RSS when ready, MiB", Kind.MEMORY, median(mib for _, mib in taken)),
            ]
            for size, taken in samples.items()
        }
    )
