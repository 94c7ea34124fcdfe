"""Calls a second and their latency."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median

from ... import load, serving
from ...gateways import RELAY, Gateway
from ...load import Case, Failure, Sample
from ...suite import Options, interleave


@dataclass(frozen=True)
class Throughput:
    """Medians over the rounds, and the rates of the slowest and fastest round."""

    calls_per_s: float
    of_relay: float
    p50_ms: float
    p99_ms: float
    slowest: float
    fastest: float


Results = dict[Case, dict[Gateway, Throughput | Failure]]


def measure(case: Case, gateways: Sequence[Gateway], options: Options) -> dict[Gateway, Throughput | Failure]:
    """Each gateway is started afresh for the case and stays up through its rounds, so a JIT compiler stays warm."""
    samples: dict[Gateway, list[Sample]] = {gateway: [] for gateway in gateways}
    failures: dict[Gateway, Failure] = {}
    with ExitStack() as stack:
        instances = [
            stack.enter_context(serving.serve(gateway, stack.enter_context(serving.scratch_folder())))
            for gateway in gateways
        ]
        for label, rounds in ((f"{case.name}, warm-up", 1), (case.name, options.rounds)):
            for instance in interleave(label, instances, rounds):
                gateway = instance.gateway
                if gateway in failures:
                    continue
                outcome = load.run(instance, case.connections, case.payload_bytes, options.seconds)
                if isinstance(outcome, Sample):
                    samples[gateway].append(outcome)
                elif gateway.is_peer:
                    failures[gateway] = Failure(outcome.reason, refused=outcome.refused and not samples[gateway])
                else:
                    raise instance.error(f"{case.name}: {outcome.reason}")
    timed = {gateway: taken[1:] for gateway, taken in samples.items()}  # less the warm-up
    return {gateway: failures.get(gateway) or _summarize(timed[gateway], timed[RELAY]) for gateway in gateways}


def _summarize(samples: Sequence[Sample], relay: Sequence[Sample]) -> Throughput:
    rates = [sample.calls_per_s for sample in samples]
    return Throughput(
        calls_per_s=median(rates),
        of_relay=median(rates) / median(sample.calls_per_s for sample in relay),
        p50_ms=median(sample.p50_ms for sample in samples),
        p99_ms=median(sample.p99_ms for sample in samples),
        slowest=min(rates),
        fastest=max(rates),
    )
