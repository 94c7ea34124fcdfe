"""Starts a gateway, waits until it listens, and stops it again."""

import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import namespace, processes
from .errors import BenchError
from .gateways import Gateway

HOST = "127.0.0.1"

_MEMORY = "/dev/shm"
_START_SECONDS = 30
_POLL_SECONDS = 0.0005
_LOG_TAIL_BYTES = 2000


@dataclass(frozen=True)
class Instance:
    gateway: Gateway
    tree: processes.Tree
    port: int
    token: str | None
    start_ms: float
    """From the spawn until the port accepted a connection."""
    log: Path

    def error(self, problem: str) -> BenchError:
        return _error(self.gateway, problem, self.log)


def can_serve(gateway: Gateway) -> bool:
    return not gateway.binds_every_interface or namespace.isolated()


@contextmanager
def scratch_folder(*, in_memory: bool = False) -> Iterator[Path]:
    parent = _MEMORY if in_memory and os.access(_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="towline-bench-", dir=parent) as folder:
        yield Path(folder)


@contextmanager
def serve(gateway: Gateway, folder: Path) -> Iterator[Instance]:
    """Runs `gateway` for the length of the block, with its files in `folder`."""
    if not can_serve(gateway):
        raise BenchError(f"{gateway.name} binds every interface, so it needs a network namespace")
    port = free_port()
    log = folder / "log"
    with processes.spawn(gateway.command(port, folder), log) as tree:

        def wait_until(done: Callable[[], bool], goal: str) -> None:
            while not done():
                if tree.root.poll() is not None:
                    raise _error(gateway, f"exited with status {tree.root.returncode} before it {goal}", log)
                if time.perf_counter() - tree.spawned_at > _START_SECONDS:
                    raise _error(gateway, f"{_START_SECONDS} s passed before it {goal}", log)
                time.sleep(_POLL_SECONDS)

        wait_until(lambda: _accepts(port), "listened")
        start_ms = (time.perf_counter() - tree.spawned_at) * 1000
        token = None
        if gateway.token_file:
            file = folder / gateway.token_file
            wait_until(lambda: file.exists() and file.stat().st_size > 0, "wrote its key")
            token = file.read_text().strip()
        yield Instance(gateway, tree, port, token, start_ms, log)
    if not gateway.is_peer and tree.root.returncode not in (0, -signal.SIGTERM):
        raise _error(gateway, f"did not stop cleanly: status {tree.root.returncode}", log)


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return int(listener.getsockname()[1])


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        # With no listener, a socket that happens to be given the same port connects to itself.
        return probe.connect_ex((HOST, port)) == 0 and probe.getsockname()[1] != port


def _error(gateway: Gateway, problem: str, log: Path) -> BenchError:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        tail = file.read(_LOG_TAIL_BYTES).decode(errors="replace").strip()
    return BenchError(f"{gateway.name}: {problem}" + (f"\nIts output ends:\n{tail}" if tail else ""))
