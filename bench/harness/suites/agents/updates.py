"""What a steady stream of updates costs the daemon and its keepers."""

import time
from dataclasses import dataclass

from ... import procfs
from ...suite import progress
from . import fleet, subscribers
from .fleet import AGENTS, NAMES, SECOND, Fleet

PER_SECOND = 1000
SECONDS = 20
WARM_UP_SECONDS = 2

# For all turns to begin before the first update.
_LEAD_SECONDS = 3
# The stream goes on for a second after it has been measured.
_STREAM_SECONDS = WARM_UP_SECONDS + SECONDS + 1


@dataclass(frozen=True)
class Cost:
    cores: float
    mib: float


@dataclass(frozen=True)
class Load:
    daemon: Cost
    keepers: Cost
    updates_per_second: float
    events_each: float
    lag_ms: float
    """The longest from the end of a turn to its event at a subscriber."""


def measure() -> Load:
    progress(f"{PER_SECOND:,} updates a second")
    gap, chunks = SECOND // PER_SECOND, _STREAM_SECONDS * PER_SECOND // AGENTS
    with fleet.serve() as agents, subscribers.connect(agents, AGENTS, _LEAD_SECONDS + _STREAM_SECONDS) as audience:
        start = time.time_ns() + _LEAD_SECONDS * SECOND
        turns = [agents.begin(name, start + number * gap, AGENTS * gap, chunks) for number, name in enumerate(NAMES)]
        fleet.sleep_until(start)
        if any(agent["state"] != "working" for agent in agents.api.call("GET", "/agents")["items"]):
            raise agents.daemon.error(f"not every turn had begun after {_LEAD_SECONDS} s")
        fleet.sleep_until(start + WARM_UP_SECONDS * SECOND)
        try:
            daemon_cores, keeper_cores = _cores(agents)
            keeper_mib = sum(map(procfs.private_mib, agents.keepers))
            deliveries = audience.collect(turns)
            daemon_mib = procfs.peak_rss_mib(agents.daemon.tree.root.pid)
        except OSError as error:
            raise agents.daemon.error(f"can't measure the daemon and its keepers: {error}") from error
    return Load(
        Cost(daemon_cores, daemon_mib),
        Cost(keeper_cores, keeper_mib),
        AGENTS * chunks * SECOND / (deliveries.last_end - start),
        deliveries.events_each,
        deliveries.taken_ms[-1],
    )


def _cores(agents: Fleet) -> tuple[float, float]:
    """The share of one core that the daemon, and all keepers together, take from now on."""

    def read() -> list[float]:
        daemon = procfs.cpu_seconds(agents.daemon.tree.root.pid)
        return [time.perf_counter(), daemon, sum(map(procfs.cpu_seconds, agents.keepers))]

    before = read()
    time.sleep(SECONDS)
    elapsed, daemon, keepers = (late - early for early, late in zip(before, read(), strict=True))
    return daemon / elapsed, keepers / elapsed
