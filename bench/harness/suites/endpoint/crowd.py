"""What many idle WebSockets cost in memory."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ... import descriptors, paths, procfs
from ...handshake import idle_session
from ...serving import Instance
from ...suite import progress
from . import daemon

SOCKETS = 5000
# Longer than `limits.ping`, so that every socket has been pinged.
IDLE_SECONDS = 22


@dataclass(frozen=True)
class Crowd:
    idle_rss_mib: float
    rss_mib: float

    @property
    def kib_each(self) -> float:
        return (self.rss_mib - self.idle_rss_mib) * 1024 / SOCKETS


def measure() -> Crowd:
    progress(f"{SOCKETS:,} idle WebSockets")
    descriptors.allow_connections(SOCKETS)
    with daemon.serve(["echo"]) as instance:
        pid = instance.tree.root.pid
        with idle_session(instance):
            idle_rss_mib = procfs.memory([pid]).rss_mib
        with idle_sockets(instance, instance.token or "", SOCKETS, IDLE_SECONDS):
            rss_mib = procfs.memory([pid]).rss_mib
    return Crowd(idle_rss_mib, rss_mib)


@contextmanager
def idle_sockets(instance: Instance, token: str, count: int, idle_seconds: float) -> Iterator[None]:
    """Each makes a call before the block and one after. The block must be short, as they answer no pings during it."""
    command = [str(paths.CROWD), str(instance.port), str(count), str(idle_seconds), token]
    pipe = subprocess.PIPE
    # `bench-crowd` bounds its own life, and so these waits.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as client:
        try:
            opened = client.stdout.readline() if client.stdout else ""
            if opened:
                yield
            answered, complaint = client.communicate()
        finally:
            client.kill()
    if client.returncode != 0 or not opened == answered == f"{count}\n":
        raise instance.error(f"idle WebSockets: {complaint.strip() or f'status {client.returncode}'}")
