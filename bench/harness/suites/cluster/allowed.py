"""Whether an allowed stateless call makes a query or a hop.

Idle nodes query too, to renew leases and to poll, so spells of calls are compared with idle spells around them.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from ...errors import BenchError
from ...handshake import Session, idle_session
from ...suite import progress
from . import nodes
from .nodes import Caller, Cluster
from .postgres import Postgres

SESSION_CALLS = 100

_SPELLS = 2
_BUSY_SECONDS = 2
_IDLE_SECONDS = 3
# For the statements of starting up to end.
_SETTLE_SECONDS = 1


@dataclass
class Spells:
    seconds: float = 0
    statements: Counter[str] = field(default_factory=Counter)

    @property
    def per_s(self) -> float:
        return self.statements.total() / self.seconds

    @contextmanager
    def record(self, database: Postgres) -> Iterator[None]:
        with database.statements(self.statements):
            start = time.perf_counter()
            yield
            self.seconds += time.perf_counter() - start


@dataclass(frozen=True)
class Cost:
    idle: Spells
    busy: Spells
    calls: int
    hops: int
    session_hops: int
    """Of `SESSION_CALLS` calls in a session, through a node that does not own it."""

    @property
    def new_kinds(self) -> dict[str, int]:
        return {kind: count for kind, count in self.busy.statements.items() if kind not in self.idle.statements}

    @property
    def extra_per_call(self) -> float:
        """Shows a query that idle nodes make too. The phase of their timers can make it negative."""
        return (self.busy.per_s - self.idle.per_s) * self.busy.seconds / self.calls


def measure() -> Cost:
    progress("statements and hops of allowed calls")
    idle, busy, calls = Spells(), Spells(), 0
    with nodes.serve("", log_statements=True) as cluster, ExitStack() as stack:
        callers = [Caller(stack.enter_context(closing(Session(node, cluster.caller)))) for node in cluster.nodes]
        hops_before = cluster.hops()
        for caller in callers:
            caller.echo("start")
        time.sleep(_SETTLE_SECONDS)
        with idle.record(cluster.database):
            time.sleep(_IDLE_SECONDS)
        for _ in range(_SPELLS):
            with busy.record(cluster.database):
                deadline = time.perf_counter() + _BUSY_SECONDS
                while time.perf_counter() < deadline:
                    callers[calls % len(callers)].echo(f"call-{calls}")
                    calls += 1
            with idle.record(cluster.database):
                time.sleep(_IDLE_SECONDS)
        if not idle.statements:
            raise BenchError("PostgreSQL's log shows not even a lease being renewed, so it would show no query")
        hops = cluster.hops() - hops_before
        return Cost(idle, busy, calls, hops, _session_hops(cluster))


def _session_hops(cluster: Cluster) -> int:
    """Shows that the counter counts."""
    owner, other, *_ = cluster.nodes
    with idle_session(owner, cluster.caller) as session, closing(session.through(other)) as elsewhere:
        caller = Caller(elsewhere, stateless=False)
        before = cluster.hops()
        for number in range(SESSION_CALLS):
            caller.echo(f"session-{number}")
        return cluster.hops() - before
