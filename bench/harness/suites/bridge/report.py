"""The bridge suite's figures as blocks of Markdown."""

from collections.abc import Mapping, Sequence

from ...gateways import Gateway
from ...load import Failure
from ...markdown import table
from ...suite import Options
from .footprint import STARTS, Footprint
from .throughput import Results, Throughput

_LEGEND = """\
Throughput is a ratio to the relay's in this run. Memory is that of the gateway's own processes, idle after
one handshake, without the echo server. A start lasts from the spawn until the port accepts; a later start
reuses the data folder that the first found empty."""


def method(options: Options, left_out: Sequence[Gateway]) -> list[str]:
    return [
        (
            f"Medians of interleaved rounds: {options.rounds} of {options.seconds:g} s for throughput, "
            f"after a warm-up, and {STARTS} for start-up and memory."
        ),
        *(
            f"{gateway.name} was left out: it binds every interface, and no network namespace could be made."
            for gateway in left_out
        ),
    ]


def summary(results: Results, footprints: Mapping[Gateway, Footprint]) -> list[str]:
    header = ["Gateway", *(case.name for case in results), "RSS, MiB", "PSS, MiB", "Start, ms", "Later start, ms"]
    rows = [
        [
            gateway.name,
            *(_ratio(outcomes[gateway]) for outcomes in results.values()),
            f"{footprint.rss_mib:.1f}",
            f"{footprint.pss_mib:.1f}",
            f"{footprint.first_start_ms:.1f}",
            "" if footprint.later_start_ms is None else f"{footprint.later_start_ms:.1f}",
        ]
        for gateway, footprint in footprints.items()
    ]
    return [table(header, rows), _LEGEND]


def details(results: Results) -> list[str]:
    rows, notes = [], []
    for case, outcomes in results.items():
        for gateway, outcome in outcomes.items():
            if isinstance(outcome, Failure):
                rows.append([case.name, gateway.name, outcome.word])
                reason = outcome.reason.replace("`", "'")
                notes.append(f"- {gateway.name} {outcome.word} {case.name}: `{reason}`")
            else:
                rates = [f"{rate:,.0f}" for rate in (outcome.calls_per_s, outcome.slowest, outcome.fastest)]
                rows.append([case.name, gateway.name, *rates, f"{outcome.p50_ms:.3f}", f"{outcome.p99_ms:.3f}"])
    header = ["Case", "Gateway", "Calls a second", "Slowest round", "Fastest round", "p50, ms", "p99, ms"]
    return [table(header, rows, labels=2), *(["\n".join(notes)] if notes else [])]


def _ratio(outcome: Throughput | Failure) -> str:
    return outcome.word if isinstance(outcome, Failure) else f"{outcome.of_relay:.2f}"
