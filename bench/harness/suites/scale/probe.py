"""Times what users do, a tool call and starting a run, while the daemon is busy with something else."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from ...api import Api
from ...handshake import Session, idle_session
from ...serving import Instance
from ..runs import rest
from . import daemon, seed
from .history import History
from .sizes import Kind, Reading

_PATIENCE_SECONDS = 90
_PAUSE_SECONDS = 0.005
_CALLS_PER_RUN = 40


class Probe:
    def __init__(self, api: Api, session: Session) -> None:
        self.api = api
        self._session = session
        self.started: list[str] = []
        """The ids of its runs."""

    def call_ms(self) -> float:
        text = str(time.perf_counter_ns())
        params = {"name": daemon.TOOL, "arguments": {"text": text}}
        sent_at = time.perf_counter()
        self._session.exchange(f'"text":"{text}"', id=text, method="tools/call", params=params)
        return (time.perf_counter() - sent_at) * 1000

    def run_ms(self) -> float:
        """Until the run is recorded and its command has started."""
        sent_at = time.perf_counter()
        self.started.append(self.api.call("POST", "/runs", {"command": seed.COMMAND})["id"])
        return (time.perf_counter() - sent_at) * 1000

    def during(self, work: str, is_over: Callable[[], bool]) -> list[Reading]:
        """The longest wait for each, since a pause of the daemon holds up only one of a closed loop's calls."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        calls, runs = [self.call_ms()], [self.run_ms()]
        while not is_over():
            if time.monotonic() > deadline:
                raise self.api.daemon.error(f"{work} took over {_PATIENCE_SECONDS} s")
            time.sleep(_PAUSE_SECONDS)
            calls.append(self.call_ms())
            if len(calls) % _CALLS_PER_RUN == 0:
                runs.append(self.run_ms())
        return [
            Reading(f"The slowest call during {work}, ms", Kind.BUSY_CALL, max(calls)),
            Reading(f"The slowest start of a run during {work}, ms", Kind.BUSY_RUN, max(runs)),
        ]

    def check_runs(self) -> None:
        for run in self.started:
            rest.wait(self.api.daemon, run)
            if (output := self.api.read(f"/api/v1/runs/{run}/output")) != seed.OUTPUT:
                raise self.api.daemon.error(f"the run {run} printed {output[:200]!r}")


@contextmanager
def connect(instance: Instance, history: History) -> Iterator[Probe]:
    """At the end of the block, its runs have ended and their output has been checked."""
    with closing(Api(instance)) as api, idle_session(instance, history.keys.caller) as session:
        probe = Probe(api, session)
        yield probe
        probe.check_runs()
