"""The bridge suite's figures as blocks of Markdown."""

from statistics import median

from ..markdown import table
from ..options import Options
from ..targets import Target, verdicts
from .footprint import STARTS, Footprint
from .throughput import CASES, CONCURRENT, LARGE, SINGLE, Case, Failure, Results, Throughput, ratio


def method(options: Options) -> str:
    return (
        f"Medians of interleaved rounds: {options.rounds} of {options.seconds:g} s for throughput, after a warm-up, "
        f"and {STARTS} for memory and start time. The first table gives throughput as a ratio to the relay's."
    )


def summary(results: Results, footprints: dict[str, Footprint]) -> str:
    rows = []
    for name, footprint in footprints.items():
        row = [name]
        for case in CASES:
            outcome = results[case][name]
            if isinstance(outcome, Failure):
                row.append(outcome.word)
            else:
                row.append(f"{ratio(results[case], name, 'relay'):.2f}")
        rows.append([*row, f"{footprint.rss_mib:.1f}", f"{footprint.start_ms:.1f}"])
    return table(["Gateway", *(case.name for case in CASES), "Idle RSS, MiB", "Start, ms"], rows)


def details(results: Results) -> list[str]:
    rows = []
    notes = []
    for case, outcomes in results.items():
        for name, outcome in outcomes.items():
            if isinstance(outcome, Failure):
                rows.append([case.name, name, outcome.word])
                reason = outcome.reason.replace("`", "'")
                notes.append(f"{name} {outcome.word} {case.name}: `{reason}`")
            else:
                rows.append([case.name, name, *_detail_cells(outcome)])
    header = ["Case", "Gateway", "Calls a second", "Slowest round", "Fastest round", "p50, ms", "p99, ms"]
    return [table(header, rows, labels=2), *notes]


def _detail_cells(throughput: Throughput) -> list[str]:
    rates = throughput.rates
    p50_ms = median(sample.p50_ms for sample in throughput.samples)
    p99_ms = median(sample.p99_ms for sample in throughput.samples)
    return [f"{median(rates):,.0f}", f"{min(rates):,.0f}", f"{max(rates):,.0f}", f"{p50_ms:.3f}", f"{p99_ms:.3f}"]


def targets(results: Results, footprints: dict[str, Footprint]) -> str:
    def ratio_to(case: Case, other: str) -> float | None:
        return ratio(results[case], "towline", other)

    return verdicts(
        [
            Target(f"{SINGLE.name}: ratio to the relay", "at least", 0.6, ratio_to(SINGLE, "relay")),
            Target(f"{CONCURRENT.name}: ratio to the relay", "at least", 1.1, ratio_to(CONCURRENT, "relay")),
            Target(f"{CONCURRENT.name}: ratio to supergateway", "over", 15, ratio_to(CONCURRENT, "supergateway")),
            Target(f"{LARGE.name}: ratio to the relay", "at least", 0.7, ratio_to(LARGE, "relay")),
            Target("Start, ms", "at most", 50, footprints["towline"].start_ms),
        ]
    )


def comparison(other: str, results: Results, footprints: dict[str, Footprint]) -> str:
    """Divides Towline's figures by another build's. The ratios of single rounds show how noisy the machine was."""
    rows = []
    for case, outcomes in results.items():
        ours = outcomes["towline"]
        theirs = outcomes[other]
        if isinstance(ours, Throughput) and isinstance(theirs, Throughput):
            by_round = [our_rate / their_rate for our_rate, their_rate in zip(ours.rates, theirs.rates, strict=True)]
            overall = f"{ratio(outcomes, 'towline', other):.2f}"
            rows.append([f"Calls a second: {case.name}", overall, f"{min(by_round):.2f} to {max(by_round):.2f}"])
    rows.append(["Idle RSS", f"{footprints['towline'].rss_mib / footprints[other].rss_mib:.2f}"])
    rows.append(["Start time", f"{footprints['towline'].start_ms / footprints[other].start_ms:.2f}"])
    return table(["Figure", f"towline / {other}", "Single rounds"], rows)
