"""The bridge suite: Streamable HTTP in front of one stdio MCP server."""

from .. import serving
from ..options import Options
from ..serving import Server
from . import chart, footprint, gateways, report, throughput

NAMES = ["relay", "towline", *(peer.name for peer in gateways.PEERS)]


def chosen(options: Options) -> list[Server]:
    servers = [gateways.RELAY]
    if options.includes("towline"):
        servers.append(gateways.towline("towline", options.towline))
    for name, binary in options.other_builds.items():
        servers.append(gateways.towline(name, binary))
    servers.extend(peer for peer in gateways.PEERS if options.includes(peer.name))
    return servers


def run(options: Options) -> list[str]:
    """Measures, and returns the report as blocks of Markdown."""
    blocks = [report.method(options)]
    servers = []
    for server in chosen(options):
        if serving.can_serve(server):
            servers.append(server)
        else:
            blocks.append(f"{server.name} was left out: it binds every interface, and there is no network namespace.")

    footprints = footprint.measure(servers)
    results = {case: throughput.measure(case, servers, options) for case in throughput.CASES}
    if options.chart:
        chart.write(options.chart, results, footprints)

    blocks.append(report.summary(results, footprints))
    blocks.extend(report.details(results))
    if options.includes("towline"):
        blocks.append(report.targets(results, footprints))
        for name in options.other_builds:
            blocks.append(report.comparison(name, results, footprints))
    return blocks
