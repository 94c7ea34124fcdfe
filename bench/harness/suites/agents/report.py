"""The agents suite's figures as blocks of Markdown."""

import textwrap

from ...markdown import table
from .fleet import AGENTS, CHUNK_BYTES
from .status import TURNS, TURNS_PER_SECOND, Latency
from .subscribers import COUNT
from .updates import PER_SECOND, SECONDS, WARM_UP_SECONDS, Cost, Load

_SETUP = (
    f"Each measurement has a new daemon on SQLite, with {AGENTS} scripted ACP agents and {COUNT} subscribers of "
    "`/api/v1/events`. A subscriber is a WebSocket without compression, read by its own thread of one client on the "
    "same machine. Each must see every turn begin and end, in order for each agent, and every reply must be whole."
)

_LATENCY = (
    f"The agents are sent {TURNS_PER_SECOND} messages a second in all, {TURNS} altogether, and each turn lasts a "
    "random 0.5 to 1.5 s. An agent reads the realtime clock and then, in one write, sends that time as its reply and "
    "ends its turn. The time runs until a subscriber has read the `agent-status` event that says `idle`, so it "
    "includes the keeper, the daemon's synced commit and the wait of the client's thread for a core. Percentiles are "
    f"over all {TURNS * COUNT:,} deliveries, with no warm-up."
)

_LOAD = (
    f"Every agent is in one long turn, and writes {PER_SECOND // AGENTS} `session/update` lines a second, each with "
    f"{CHUNK_BYTES} bytes of its reply. They are spread evenly, so no two are due together. Subscribers get the "
    f"agents' status, not the updates. CPU is user and system time over {SECONDS} s, after {WARM_UP_SECONDS} s to warm "
    "up. The daemon's memory is its peak RSS from its start until the replies have been read back; the keepers' is "
    f"their private pages after the {SECONDS} s. The agents and the client are not counted. All turns end at nearly "
    "the same time, and the wait for their events would show a daemon that had fallen behind."
)


def figures(latency: Latency, load: Load) -> list[str]:
    times = [
        ["p50, ms", f"{latency.p50_ms:.2f}"],
        ["p99, ms", f"{latency.p99_ms:.2f}"],
        ["longest, ms", f"{latency.longest_ms:.2f}"],
        ["events of any kind for each turn", f"{latency.events_per_turn:.1f}"],
        ["a page's fsync on this disk, ms", f"{latency.fsync_ms:.2f}"],
    ]
    both = Cost(load.daemon.cores + load.keepers.cores, load.daemon.mib + load.keepers.mib)
    costs = [
        [name, f"{cost.cores:.3f}", f"{cost.mib:.1f}"]
        for name, cost in (("the daemon", load.daemon), (f"its {AGENTS} keepers", load.keepers), ("the sum", both))
    ]
    stream = [
        ["updates written a second", f"{load.updates_per_second:,.0f}"],
        ["events at each subscriber, in all", f"{load.events_each:,.0f}"],
        ["longest from a turn's end to a subscriber, ms", f"{load.lag_ms:.1f}"],
    ]
    return [
        textwrap.fill(_SETUP, 120),
        table(["From the end of a turn to a subscriber", "Towline"], times),
        textwrap.fill(_LATENCY, 120),
        table([f"{PER_SECOND:,} updates a second", "Share of one core", "Memory, MiB"], costs),
        table(["Under that load", "Towline"], stream),
        textwrap.fill(_LOAD, 120),
    ]
