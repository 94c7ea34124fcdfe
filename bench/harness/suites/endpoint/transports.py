"""The same calls over HTTP and over a WebSocket."""

from dataclasses import dataclass
from statistics import median

from ... import gateways, load, serving
from ...load import Case, Failure, Sample, Scheme
from ...suite import Options, interleave


@dataclass(frozen=True)
class Comparison:
    """A sample for each round."""

    http: list[Sample]
    websocket: list[Sample]

    @property
    def ratio(self) -> float:
        return median(each.calls_per_s for each in self.websocket) / median(each.calls_per_s for each in self.http)


def measure(case: Case, options: Options) -> Comparison:
    """One daemon, as the bridge suite starts it, serves both transports through all rounds of the case."""
    samples: dict[Scheme, list[Sample]] = {"http": [], "ws": []}
    with serving.scratch_folder() as folder, serving.serve(gateways.TOWLINE, folder) as instance:
        for label, rounds in ((f"{case.name}, warm-up", 1), (case.name, options.rounds)):
            for scheme in interleave(label, list(samples), rounds):
                outcome = load.run(
                    instance, case.connections, case.payload_bytes, options.seconds, scheme, keep_heap=True
                )
                if isinstance(outcome, Failure):
                    raise instance.error(f"{case.name}, {scheme}: {outcome.reason}")
                samples[scheme].append(outcome)
    return Comparison(samples["http"][1:], samples["ws"][1:])  # less the warm-up
