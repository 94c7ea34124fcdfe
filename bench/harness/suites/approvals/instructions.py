"""The instructions that the daemon spends on an allowed call. Unlike its time, they hardly vary between runs."""

import re
from dataclasses import dataclass

from ... import load, serving
from ...handshake import idle_session
from ...suite import progress
from . import daemon, rules

PAYLOAD_BYTES = 64

_SHORT_SECONDS = 0.3
_LONG_SECONDS = 3
# With its simulations off, Cachegrind only counts. It does not follow the daemon's children.
_CACHEGRIND = ("valgrind", "--quiet", "--tool=cachegrind", "--cache-sim=no", "--branch-sim=no")


@dataclass(frozen=True)
class Count:
    instructions: int
    calls: int

    @property
    def per_call(self) -> float:
        return self.instructions / self.calls


@dataclass(frozen=True)
class Cost:
    no_rules: Count
    with_rules: Count

    @property
    def extra_percent(self) -> float:
        return (self.with_rules.per_call / self.no_rules.per_call - 1) * 100


def measure() -> Cost:
    _check_policy()
    return Cost(_marginal("no rules", ""), _marginal(f"{rules.COUNT} rules", rules.policy()))


def _check_policy() -> None:
    """A policy that was never consulted would be cheap too."""
    with daemon.serve(rules.policy(), key="agent") as instance, idle_session(instance) as session:
        params = {"name": "echo", "arguments": {"text": rules.LAST_RULE_DENIES}}
        session.exchange('"isError":true', id="denied", method="tools/call", params=params)


def _marginal(label: str, settings: str) -> Count:
    """A long life of the daemon less a short one, so that its start, the handshake and its end cancel."""
    progress(f"instructions with {label}")
    short = _count(settings, _SHORT_SECONDS, at_least=1)
    long = _count(settings, _LONG_SECONDS, at_least=2 * short.calls)
    return Count(long.instructions - short.instructions, long.calls - short.calls)


def _count(settings: str, seconds: float, at_least: int) -> Count:
    with serving.scratch_folder() as folder:
        valgrind = [*_CACHEGRIND, f"--cachegrind-out-file={folder}/%p"]
        with daemon.serve(settings, key="agent", under=valgrind) as instance:
            sample = load.run(instance, 1, PAYLOAD_BYTES, seconds)
            if isinstance(sample, load.Failure):
                raise instance.error(f"under valgrind: {sample.reason}")
            if sample.calls < at_least:
                raise instance.error(f"only {sample.calls} calls in {seconds:g} s under valgrind; is the machine busy?")
        # Valgrind writes its counts as the daemon exits.
        counts = (folder / str(instance.tree.root.pid)).read_bytes()
    return Count(int(re.findall(rb"^summary: (\d+)", counts, re.MULTILINE)[0]), sample.calls)
