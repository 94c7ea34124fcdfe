"""Calls a second and their latency, as `bench-load` measures them."""

import json
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median

from .. import paths, serving
from ..options import Options
from ..rounds import interleave
from ..serving import HOST, Instance, Server

# `bench-load` ends itself 60 s after its time is up. This is for when even that fails.
_GRACE_SECONDS = 70


@dataclass(frozen=True)
class Case:
    name: str
    connections: int
    payload_bytes: int


SINGLE = Case("1 connection, 64 B", 1, 64)
CONCURRENT = Case("32 connections, 64 B", 32, 64)
LARGE = Case("1 connection, 1 MB", 1, 1_000_000)
CASES = (SINGLE, CONCURRENT, LARGE)


@dataclass(frozen=True)
class Sample:
    calls: int
    calls_per_s: float
    p50_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Throughput:
    """This holds one sample for each round, in order."""

    samples: list[Sample]

    @property
    def rates(self) -> list[float]:
        return [sample.calls_per_s for sample in self.samples]


@dataclass(frozen=True)
class Failure:
    reason: str
    refused: bool
    """This is true if the gateway answered no call correctly, rather than only some."""

    @property
    def word(self) -> str:
        return "refuses" if self.refused else "fails"


# The keys are the gateways' names.
Outcomes = dict[str, Throughput | Failure]
Results = dict[Case, Outcomes]


def ratio(outcomes: Outcomes, name: str, other: str) -> float | None:
    """Divides one gateway's median rate by another's, if both were measured."""
    ours = outcomes.get(name)
    theirs = outcomes.get(other)
    if isinstance(ours, Throughput) and isinstance(theirs, Throughput):
        return median(ours.rates) / median(theirs.rates)
    return None


def measure(case: Case, servers: list[Server], options: Options) -> Outcomes:
    """Each gateway is started afresh for the case and stays up through its rounds, so a JIT compiler stays warm."""
    outcomes: Outcomes = {}
    with ExitStack() as stack:
        instances = [stack.enter_context(serving.serve(server)) for server in servers]
        for instance in interleave(f"{case.name}, warm-up", instances, 1):
            sample = one_round(case, instance, options.seconds)
            outcomes[instance.server.name] = sample if isinstance(sample, Failure) else Throughput([])
        for instance in interleave(case.name, instances, options.rounds):
            so_far = outcomes[instance.server.name]
            if isinstance(so_far, Failure):
                continue
            sample = one_round(case, instance, options.seconds)
            if isinstance(sample, Failure):
                outcomes[instance.server.name] = Failure(sample.reason, refused=False)
            else:
                so_far.samples.append(sample)
    return outcomes


def one_round(case: Case, instance: Instance, seconds: float) -> Sample | Failure:
    """A peer may fail a case. A failure of Towline or the relay ends the run."""
    sample = _load(case, instance, seconds)
    if isinstance(sample, Failure) and not instance.server.is_peer:
        raise instance.error(f"{case.name}: {sample.reason}")
    return sample


def _load(case: Case, instance: Instance, seconds: float) -> Sample | Failure:
    url = f"http://{HOST}:{instance.port}{instance.server.url_path}"
    command = [str(paths.LOAD), url, str(case.connections), str(seconds), str(case.payload_bytes)]
    if instance.token:
        command.append(instance.token)
    timeout = seconds + _GRACE_SECONDS
    try:
        done = subprocess.run(command, check=False, capture_output=True, errors="replace", timeout=timeout)
    except subprocess.TimeoutExpired:
        return Failure("the load client did not finish", refused=False)
    result = json.loads(done.stdout or "{}")
    if done.returncode == 0 and result["calls"] > 0:
        return Sample(result["calls"], result["calls_per_s"], result["p50_us"] / 1000, result["p99_us"] / 1000)
    first_complaint = done.stderr.partition("\n")[0]
    reason = first_complaint or f"the load client made no call or was killed (status {done.returncode})"
    return Failure(reason, refused=result.get("calls") == 0)
