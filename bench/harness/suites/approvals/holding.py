"""How soon a decision reaches a held call, and what many held calls cost in memory."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

from ... import descriptors, machine, procfs
from ...api import Api
from ...handshake import idle_session
from ...suite import progress
from . import calls, daemon, rules
from .calls import HeldCall

DECISIONS = 500
HELD_CALLS = 1000
KEYS = 10

# No call may be answered "pending" while it is being measured.
_SETTINGS = f'[approvals]\nhold = "10m"\n{rules.ask_always()}'


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p99_ms: float
    longest_ms: float
    fsync_ms: float


@dataclass(frozen=True)
class Crowd:
    idle_rss_mib: float
    rss_mib: float


def latency() -> Latency:
    progress(f"{DECISIONS} decisions")
    fsync_ms = machine.fsync_ms()
    taken_ms = []
    with (
        daemon.serve(_SETTINGS, key="admin") as instance,
        closing(Api(instance)) as api,
        idle_session(instance, calls.new_key(api, "caller")) as session,
    ):
        for number in range(DECISIONS):
            call = HeldCall(session, _text(number))
            [approval] = calls.await_pending(api, [call])
            taken_ms.append(calls.release(api, approval, call) * 1000)
    taken_ms.sort()
    return Latency(taken_ms[DECISIONS // 2], taken_ms[DECISIONS * 99 // 100], taken_ms[-1], fsync_ms)


def crowd() -> Crowd:
    progress(f"{HELD_CALLS:,} held calls")
    descriptors.allow_connections(HELD_CALLS)
    with daemon.serve(_SETTINGS, key="admin") as instance, ExitStack() as stack:
        pid = instance.tree.root.pid
        with closing(Api(instance)) as api:
            tokens = [calls.new_key(api, f"k{number}") for number in range(KEYS)]
        idle_rss_mib = procfs.memory([pid]).rss_mib
        held = [
            HeldCall(stack.enter_context(idle_session(instance, tokens[number % KEYS])), _text(number))
            for number in range(HELD_CALLS)
        ]
        with closing(Api(instance)) as api:
            approvals = calls.await_pending(api, held)
            rss_mib = procfs.memory([pid]).rss_mib
            # Only a call that was still waiting can get its result.
            for approval, call in zip(approvals, held, strict=True):
                calls.release(api, approval, call)
    return Crowd(idle_rss_mib, rss_mib)


def _text(number: int) -> str:
    return f"{number}-".ljust(64, "x")
