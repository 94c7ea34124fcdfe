"""The endpoint suite's figures as blocks of Markdown."""

from collections.abc import Mapping, Sequence
from statistics import median

from ...load import Case, Sample
from ...markdown import table
from ...suite import Options
from .crowd import IDLE_SECONDS, SOCKETS, Crowd
from .listing import LISTS, SERVERS, TOOLS, TOOLS_EACH, WARM_UP, Timing
from .transports import Comparison

_TRANSPORTS = """\
One closed-loop client calls the same daemon over both transports, with a session on each connection, and builds and
checks every message with the same code. A WebSocket has the subprotocol `mcp` and no compression. Its frames are
masked, with a fixed key that is not zero. Unlike in the bridge suite, the client keeps the memory that it frees, so
that page faults favour neither transport. A ratio is that of the medians."""

_LISTS = f"""\
A list is of {SERVERS} servers with {TOOLS_EACH} tools each, merged at `/mcp`. A Python client times {LISTS} on one \
kept connection, after
{WARM_UP} to warm up, from before it sends until it has the last byte. After each, it compares all {TOOLS:,} \
definitions with the
servers' own."""

_CROWD = f"""\
Each idle WebSocket negotiates permessage-deflate from a browser's offer, initializes, lists the tools and makes one
call. It sends stored blocks, which the daemon must inflate; the replies are too short to be compressed. Memory is the
daemon's alone, without the kernel's socket buffers, after all have been idle for {IDLE_SECONDS} s but for pings and \
pongs. Then
every socket makes another call, which is checked."""


def transports(comparisons: Mapping[Case, Comparison], options: Options) -> list[str]:
    rows = []
    for case, comparison in comparisons.items():
        rows.append([case.name, "HTTP", *_cells(comparison.http)])
        rows.append([case.name, "WebSocket", *_cells(comparison.websocket), f"{comparison.ratio:.2f}"])
    header = ["Case", "Transport", "Calls a second", "Slowest round", "Fastest round", "p50, ms", "p99, ms", "Ratio"]
    method = f"Medians of interleaved rounds: {options.rounds} of {options.seconds:g} s, after a warm-up."
    return [method, table(header, rows, labels=2), _TRANSPORTS]


def scale(lists: Mapping[str, Timing], crowd: Crowd) -> list[str]:
    timings = [
        [client, f"{timing.p50_ms:.2f}", f"{timing.p99_ms:.2f}", f"{timing.reply_bytes:,}"]
        for client, timing in lists.items()
    ]
    memory = [
        ["the daemon's RSS before, MiB", f"{crowd.idle_rss_mib:.1f}"],
        ["the daemon's RSS with all open, MiB", f"{crowd.rss_mib:.1f}"],
        ["for each socket, KiB", f"{crowd.kib_each:.1f}"],
    ]
    return [
        table([f"A list of {TOOLS:,} tools", "p50, ms", "p99, ms", "Reply, bytes"], timings),
        _LISTS,
        table([f"{SOCKETS:,} idle WebSockets", "Towline"], memory),
        _CROWD,
    ]


def _cells(samples: Sequence[Sample]) -> list[str]:
    rates = [sample.calls_per_s for sample in samples]
    return [
        *(f"{rate:,.0f}" for rate in (median(rates), min(rates), max(rates))),
        f"{median(sample.p50_ms for sample in samples):.3f}",
        f"{median(sample.p99_ms for sample in samples):.3f}",
    ]
