"""Starts a server, waits until it listens, and stops it again."""

import json
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Literal

from . import namespace, processes
from .errors import BenchError

HOST = "127.0.0.1"

_START_SECONDS = 30
_ANSWER_SECONDS = 120
_POLL_SECONDS = 0.0005
_LOG_TAIL_BYTES = 2000

Command = list[str | Path]
Source = Literal["npm", "pypi", "crates", "websocketd"]


@dataclass(frozen=True)
class Server:
    name: str
    command: Callable[[int, Path], Command]
    """This takes a port and a scratch folder, in which it may write a config."""
    source: Source | None = None
    """This tells `bench/run` how to install a peer. It is `None` for Towline and the relay."""
    token_file: str | None = None
    """The server writes its bearer key to this file in the scratch folder."""
    url_path: str = "/mcp"
    binds_every_interface: bool = False

    @property
    def is_peer(self) -> bool:
        return self.source is not None


@dataclass(frozen=True)
class Instance:
    server: Server
    tree: processes.Tree
    port: int
    token: str | None
    start_ms: float
    """This is the time from the spawn until the port accepted a connection."""
    log: Path

    def api(self, path: str, body: object = None) -> Any:
        """Returns the JSON that a Towline daemon answers at `path` under its API."""
        return json.loads(self.fetch(path, body))

    def fetch(self, path: str, body: object = None) -> bytes:
        """Asks with the admin's key: by POST if there is a `body`, and otherwise by GET."""
        token = (self.log.parent / "data/admin.token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with closing(HTTPConnection(HOST, self.port, timeout=_ANSWER_SECONDS)) as connection:
            if body is None:
                connection.request("GET", f"/api/v1/{path}", headers=headers)
            else:
                connection.request("POST", f"/api/v1/{path}", json.dumps(body), headers)
            response = connection.getresponse()
            if response.status not in (HTTPStatus.OK, HTTPStatus.CREATED):
                raise self.error(f"{path} answered {response.status}: {response.read().decode()}")
            return response.read()

    def error(self, problem: str) -> BenchError:
        return _error(self.server, problem, self.log)


def towline_command(binary: Path, port: int, folder: Path, more_config: str = "") -> Command:
    """Returns the command for a daemon with no MCP server. Its rate limiter runs, but never refuses."""
    config = folder / "towline.toml"
    config.write_text("[limits]\nrate = 10000000\n" + more_config)
    data = folder / "data"
    data.mkdir(mode=0o700)
    return [binary, "serve", "--listen", f"{HOST}:{port}", "--data-dir", data, "--config", config]


def can_serve(server: Server) -> bool:
    return not server.binds_every_interface or namespace.isolated()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="towline-bench-") as folder:
        yield Path(folder)


@contextmanager
def serve(server: Server) -> Iterator[Instance]:
    """Runs `server` for the length of the block, with its files in a new scratch folder."""
    if not can_serve(server):
        raise BenchError(f"{server.name} binds every interface, so it needs a network namespace")
    port = _free_port()
    with scratch_folder() as folder:
        log = folder / "log"
        with processes.spawn(server.command(port, folder), log) as tree:
            if problem := _wait_until(lambda: _accepts(port), tree):
                raise _error(server, f"{problem} before it listened", log)
            start_ms = (time.perf_counter() - tree.spawned_at) * 1000
            token = None
            if server.token_file:
                file = folder / server.token_file
                if problem := _wait_until(lambda: file.exists() and file.stat().st_size > 0, tree):
                    raise _error(server, f"{problem} before it wrote its key", log)
                token = file.read_text().strip()
            yield Instance(server, tree, port, token, start_ms, log)
        if not server.is_peer and tree.root.returncode not in (0, -signal.SIGTERM):
            raise _error(server, f"did not stop cleanly: status {tree.root.returncode}", log)


def _wait_until(done: Callable[[], bool], tree: processes.Tree) -> str | None:
    """Returns what went wrong instead, if anything did."""
    while not done():
        if tree.root.poll() is not None:
            return f"exited with status {tree.root.returncode}"
        if time.perf_counter() - tree.spawned_at > _START_SECONDS:
            return f"{_START_SECONDS} s passed"
        time.sleep(_POLL_SECONDS)
    return None


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return int(listener.getsockname()[1])


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        # With no listener, a socket that happens to be given the same port connects to itself.
        return probe.connect_ex((HOST, port)) == 0 and probe.getsockname()[1] != port


def _error(server: Server, problem: str, log: Path) -> BenchError:
    message = f"{server.name}: {problem}"
    tail = log.read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace").strip()
    if tail:
        message += f"\nIts output ends:\n{tail}"
    return BenchError(message)
