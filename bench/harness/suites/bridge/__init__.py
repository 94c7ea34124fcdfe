"""The bridge suite: Streamable HTTP in front of one stdio MCP server."""

from ... import gateways, load, serving
from ...suite import Options, Suite
from ...targets import verdicts
from . import chart, footprint, report, targets, throughput


def _run(options: Options) -> list[str]:
    chosen = [gateway for gateway in gateways.ALL if gateway is gateways.RELAY or options.includes(gateway.name)]
    measured = [gateway for gateway in chosen if serving.can_serve(gateway)]
    footprints = footprint.measure(measured)
    results = {case: throughput.measure(case, measured, options) for case in load.CASES}
    if options.chart:
        chart.write(options.chart, results, footprints)
    return [
        *report.method(options, left_out=[gateway for gateway in chosen if gateway not in measured]),
        *report.summary(results, footprints),
        *report.details(results),
        *verdicts(targets.check(results, footprints)),
    ]


SUITE = Suite(
    summary=(
        "Streamable HTTP in front of a stdio echo server. Measures throughput and latency on 1 connection with 64 B, "
        "32 connections with 64 B and 1 connection with 1 MB, after one round of warm-up; and idle memory and the time "
        f"until the port accepts, over {footprint.STARTS} starts. Then checks Towline's targets. The reference is a "
        "relay that copies bytes and checks nothing. Towline runs with keys, metrics and a raised rate limit."
    ),
    contenders={gateway.name: gateway.registry for gateway in gateways.ALL},
    run=_run,
)
