"""How many writes a second the nodes commit together."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from ...api import Api
from ...suite import interleave
from . import nodes, pending
from .nodes import Cluster

CONNECTIONS = 12
DECISIONS = 480

_BATCH = 120


@dataclass(frozen=True)
class Rates:
    one_node: float
    all_nodes: float


def measure() -> Rates:
    with nodes.serve(pending.SETTINGS) as cluster:
        _seconds(cluster, nodes.COUNT)  # each node opens its connections to the database
        seconds = {1: 0.0, nodes.COUNT: 0.0}
        for count in interleave("writes", list(seconds), DECISIONS // _BATCH):
            seconds[count] += _seconds(cluster, count)
    return Rates(DECISIONS / seconds[1], DECISIONS / seconds[nodes.COUNT])


def _seconds(cluster: Cluster, count: int) -> float:
    """For one batch of decisions, through `count` nodes."""
    approvals = pending.create(cluster, _BATCH)

    def decide(connection: int) -> None:
        with closing(Api(cluster.nodes[connection % count])) as api:
            for approval in approvals[connection::CONNECTIONS]:
                pending.approve(api, approval)

    start = time.perf_counter()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(decide, range(CONNECTIONS)))
    return time.perf_counter() - start
