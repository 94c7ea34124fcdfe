"""Calls a second through one binary, with the activity record on and off."""

from statistics import median

from .. import serving
from ..bridge import gateways, throughput
from ..bridge.throughput import Case, Sample
from ..markdown import table
from ..options import Options
from ..rounds import interleave
from ..serving import Instance
from ..targets import Target, verdicts

_OFF = "[activity]\nenabled = false\n"
_LEAST_SHARE = 0.85


def run(options: Options) -> list[str]:
    """Measures, and returns the report as blocks of Markdown."""
    rows = []
    targets = []
    for case in throughput.CASES:
        on, off, records = _measure(case, options)
        shares = [one / other for one, other in zip(on, off, strict=True)]
        share = median(on) / median(off)
        spread = f"{min(shares):.2f} to {max(shares):.2f}"
        rows.append([case.name, f"{median(off):,.0f}", f"{median(on):,.0f}", f"{share:.2f}", spread, f"{records:,}"])
        targets.append(Target(f"{case.name}: on / off", "at least", _LEAST_SHARE, share))
    return [
        f"Calls a second, as the median of {options.rounds} rounds of {options.seconds:g} s. Every call was recorded.",
        table(["Case", "Record off", "Record on", "On / off", "Single rounds", "Records"], rows),
        verdicts(targets),
    ]


def _measure(case: Case, options: Options) -> tuple[list[float], list[float], int]:
    """Returns the rate of each round with the record on, the same with it off, and how many records were written."""
    rates: dict[str, list[float]] = {"on": [], "off": []}
    calls = 0
    with (
        serving.serve(gateways.towline("on", options.towline)) as on,
        serving.serve(gateways.towline("off", options.towline, _OFF)) as off,
    ):
        for instance in interleave(f"{case.name}, with a warm-up", [on, off], options.rounds + 1):
            sample = throughput.one_round(case, instance, options.seconds)
            if not isinstance(sample, Sample):
                raise instance.error(sample.reason)
            rates[instance.server.name].append(sample.calls_per_s)
            if instance is on:
                calls += sample.calls
                # This also writes what is queued, so that the other daemon's round does not pay for that.
                _check_records(on, calls)
        _check_records(off, 0)
    return rates["on"][1:], rates["off"][1:], calls


def _check_records(instance: Instance, calls: int) -> None:
    newest = instance.api("activity?limit=1")["items"]
    records = newest[0]["seq"] if newest else 0
    missing = instance.api("status")["activity"]["missing"]
    if records != calls or missing > 0:
        raise instance.error(f"it has {records} records and lacks {missing}, where {calls} were expected")
