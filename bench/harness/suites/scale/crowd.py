"""A call's latency, and the daemon's memory, while many connections are open and idle."""

import time
from contextlib import closing
from dataclasses import replace

from ... import load, procfs
from ...api import Api
from ...load import SINGLE, Failure
from ...suite import progress
from ..endpoint.crowd import idle_sockets
from . import daemon
from .history import History
from .sizes import Kind, Reading

_SECONDS = 2


def measure(history: History) -> list[Reading]:
    count, token = history.size.connections, history.keys.caller
    progress(f"{count:,} idle WebSockets")
    with daemon.serve(history.size, history.folder) as instance, closing(Api(instance)) as api:
        began_at = time.perf_counter()
        with idle_sockets(instance, token, count, idle_seconds=0):
            seconds = time.perf_counter() - began_at
            if (status := api.call("GET", "/status"))["connections"] < count:
                raise instance.error(f"{count} sockets were opened, but it counts {status['connections']}")
            rss_mib = procfs.memory([instance.tree.root.pid]).rss_mib
            calls = load.run(replace(instance, token=token), SINGLE.connections, SINGLE.payload_bytes, _SECONDS)
            if isinstance(calls, Failure):
                raise instance.error(f"beside {count} idle sockets: {calls.reason}")
    return [
        Reading("Opening every connection, each with a list and a call, s", Kind.JOB, seconds),
        Reading("The daemon's RSS with all of them open, MiB", Kind.MEMORY, rss_mib),
        Reading("A call beside them, p50, ms", Kind.CALL, calls.p50_ms),
        Reading("A call beside them, p99, ms", Kind.BUSY_CALL, calls.p99_ms),
    ]
