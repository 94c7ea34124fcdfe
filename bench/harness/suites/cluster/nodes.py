"""The nodes that this suite measures, each in front of an echo server of its own."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from ... import gateways, paths, serving
from ...api import Api
from ...gateways import Command, Gateway
from ...handshake import Session
from ...serving import HOST, Instance
from ..approvals.calls import new_key
from . import postgres
from .postgres import Postgres

COUNT = 3

_HOPS = "towline_hops_total"


@dataclass(frozen=True)
class Cluster:
    database: Postgres
    nodes: list[Instance]
    """Each has its admin token."""
    caller: str
    """The token of a key for tool calls."""

    def hops(self) -> int:
        """So far, of all nodes together."""
        return sum(map(_hops, self.nodes))


@contextmanager
def serve(settings: str, *, log_statements: bool = False) -> Iterator[Cluster]:
    """On a new database. `settings` is more TOML for each node's config, and begins inside `[limits]`."""
    with postgres.serve(log_statements=log_statements) as database, ExitStack() as stack:

        def command(port: int, folder: Path) -> Command:
            return [*gateways.towline_serve(port, folder, settings, database=database.url), "--", paths.ECHO]

        def start(number: int) -> Instance:
            gateway = Gateway(f"{gateways.TOWLINE.name} node {number}", command, token_file="data/admin.token")
            return stack.enter_context(serving.serve(gateway, stack.enter_context(serving.scratch_folder())))

        # The key is made first, so that the other nodes know it from their start.
        first = start(1)
        with closing(Api(first)) as api:
            caller = new_key(api, "caller")
        yield Cluster(database, [first, *map(start, range(2, COUNT + 1))], caller)


class Caller:
    """Calls `echo` on one connection, statelessly unless it is given an open session."""

    def __init__(self, session: Session, *, stateless: bool = True) -> None:
        self._session = session
        self._params = session.go_stateless("tools/call", "echo") if stateless else {}

    def call(self, text: str, expected: str) -> None:
        params = {**self._params, "name": "echo", "arguments": {"text": text}}
        self._session.exchange(expected, id=text, method="tools/call", params=params)

    def echo(self, text: str) -> None:
        self.call(text, f'"text":"{text}"')


def _hops(node: Instance) -> int:
    with closing(HTTPConnection(HOST, node.port, timeout=10)) as connection:
        try:
            connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {node.token}"})
            response = connection.getresponse()
            lines = response.read().decode().splitlines()
        except (OSError, HTTPException) as error:
            raise node.error(f"GET /metrics: {error!r}") from error
    samples = [float(line.split()[-1]) for line in lines if line.startswith((f"{_HOPS} ", f"{_HOPS}{{"))]
    if not samples:
        raise node.error(f"GET /metrics: HTTP {response.status}, with no {_HOPS}")
    return round(sum(samples))
