"""How soon a decision's event reaches a subscriber, on the node that took it and on another."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse

from ... import machine
from ...api import Api
from ...serving import HOST, Instance
from ...suite import progress
from . import nodes, pending

DECISIONS = 500

_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class Delay:
    p50_ms: float
    p99_ms: float
    longest_ms: float


@dataclass(frozen=True)
class Delays:
    same_node: Delay
    other_node: Delay
    fsync_ms: float


@dataclass(frozen=True)
class _Subscriber:
    node: Instance
    stream: HTTPResponse

    def await_approved(self, approval: str) -> float:
        """When its event was read, by `time.perf_counter`."""
        # Keep-alives would hold off the socket's own timeout for ever.
        deadline = time.perf_counter() + _PATIENCE_SECONDS
        try:
            while (line := self.stream.readline()) and (read_at := time.perf_counter()) < deadline:
                if line.startswith(b"data:") and (event := json.loads(line[5:]))["event"] == "approval-update":
                    data = event["data"]
                    if (data["id"], data["state"]) == (approval, "approved"):
                        return read_at
        except (OSError, HTTPException) as error:
            raise self.node.error(f"waiting for the event of {approval}: {error!r}") from error
        raise self.node.error(f"no event came for the decision on {approval}")


def measure() -> Delays:
    progress(f"events of {DECISIONS} decisions")
    fsync_ms = machine.fsync_ms()
    taken_ms: tuple[list[float], list[float]] = ([], [])
    with nodes.serve(pending.SETTINGS) as cluster:
        decider, other, *_ = cluster.nodes
        approvals = pending.create(cluster, DECISIONS)
        with (
            closing(Api(decider)) as api,
            _subscribe(decider) as near,
            _subscribe(other) as far,
            ThreadPoolExecutor(2) as pool,
        ):
            for approval in approvals:
                arrivals = [pool.submit(subscriber.await_approved, approval) for subscriber in (near, far)]
                sent_at = time.perf_counter()
                pending.approve(api, approval)
                for taken, arrival in zip(taken_ms, arrivals, strict=True):
                    taken.append((arrival.result() - sent_at) * 1000)
    return Delays(_delay(taken_ms[0]), _delay(taken_ms[1]), fsync_ms)


@contextmanager
def _subscribe(node: Instance) -> Iterator[_Subscriber]:
    with closing(HTTPConnection(HOST, node.port, timeout=_PATIENCE_SECONDS)) as connection:
        try:
            connection.request("GET", "/api/v1/events", headers={"Authorization": f"Bearer {node.token}"})
            stream = connection.getresponse()
        except (OSError, HTTPException) as error:
            raise node.error(f"can't subscribe: {error!r}") from error
        if stream.status != 200:
            raise node.error(f"can't subscribe: HTTP {stream.status}")
        yield _Subscriber(node, stream)


def _delay(taken_ms: list[float]) -> Delay:
    ordered = sorted(taken_ms)
    return Delay(ordered[DECISIONS // 2], ordered[DECISIONS * 99 // 100], ordered[-1])
