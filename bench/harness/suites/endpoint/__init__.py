"""The endpoint suite: `/mcp` over a WebSocket, with many servers, and with many clients."""

from ... import load
from ...gateways import TOWLINE
from ...suite import Options, Suite
from ...targets import verdicts
from . import crowd, listing, report, targets, transports


def _run(options: Options) -> list[str]:
    if not options.includes(TOWLINE.name):
        return verdicts([])
    comparisons = {case: transports.measure(case, options) for case in load.CASES}
    lists, memory = listing.measure(), crowd.measure()
    return [
        *report.transports(comparisons, options),
        *report.scale(lists, memory),
        *verdicts(targets.check(comparisons, lists, memory)),
    ]


SUITE = Suite(
    summary=(
        "/mcp in front of stdio echo servers. Measures the bridge suite's three loads over a WebSocket and over HTTP; "
        f"then, once each, the time of tools/list over {listing.SERVERS} servers of {listing.TOOLS_EACH} tools, and "
        f"the daemon's memory with {crowd.SOCKETS:,} idle WebSockets. Then checks Towline's targets. It takes about "
        f"two and a half minutes with the defaults, and `ulimit -Hn` must be well over {crowd.SOCKETS:,}."
    ),
    contenders={TOWLINE.name: None},
    run=_run,
)
