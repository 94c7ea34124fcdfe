"""The subscribers of `/api/v1/events`, and what they must have seen."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from operator import itemgetter

from ... import paths
from .fleet import Fleet, Turn

COUNT = 100

_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Deliveries:
    taken_ms: list[float]
    """From the end of each turn to its event at each subscriber, shortest first."""
    events_each: float
    """The mean number of events of any kind that a subscriber got."""
    last_end: int


@dataclass(frozen=True)
class Subscribers:
    fleet: Fleet
    client: subprocess.Popen[str]

    def collect(self, turns: Sequence[Turn]) -> Deliveries:
        """Waits for `turns` to end. Every subscriber must have seen each begin and end, and no other change."""
        daemon = self.fleet.daemon
        output, complaint = self.client.communicate()
        reports = [json.loads(line) for line in output.splitlines()] if self.client.returncode == 0 else []
        if len(reports) != COUNT:
            raise daemon.error(f"subscribers: {complaint.strip() or f'status {self.client.returncode}'}")
        ends = {turn.message: self.fleet.ended_at(turn) for turn in turns}
        # The sort is stable, so each agent's changes stay in their order.
        by_agent = itemgetter(0)
        due = sorted(([it.agent, state, it.message] for it in turns for state in ("working", "idle")), key=by_agent)
        taken_ms = []
        for report in reports:
            changes = sorted(report["changes"], key=by_agent)
            for change, wanted in zip_longest((change[:3] for change in changes), due):
                if change != wanted:
                    raise daemon.error(f"a subscriber saw the change {change} in place of {wanted}")
            taken_ms += [(at - ends[message]) / 1e6 for _, state, message, at in changes if state == "idle"]
        if min(taken_ms) <= 0:
            raise daemon.error("an event came before its cause, so the clock has been set back")
        return Deliveries(sorted(taken_ms), sum(report["events"] for report in reports) / COUNT, max(ends.values()))


@contextmanager
def connect(fleet: Fleet, turns: int, seconds: float) -> Iterator[Subscribers]:
    """They expect `turns` turns, which should all have ended in about `seconds`."""
    daemon, pipe = fleet.daemon, subprocess.PIPE
    arguments = [paths.SUBSCRIBERS, daemon.port, COUNT, turns, seconds + _PATIENCE_SECONDS, daemon.token or ""]
    # `bench-subscribers` bounds its own life, and so every wait for it.
    with subprocess.Popen(list(map(str, arguments)), stdout=pipe, stderr=pipe, text=True) as client:
        try:
            if not client.stdout or client.stdout.readline() != f"{COUNT}\n":
                raise daemon.error(f"the subscribers could not connect: {client.communicate()[1].strip()}")
            yield Subscribers(fleet, client)
        finally:
            client.kill()
