"""The daemon with its scripted agents, and their turns. Times are in nanoseconds, by the realtime clock."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ... import gateways, paths, procfs, serving
from ...api import Api
from ...gateways import Command, Gateway
from ...serving import Instance

AGENTS = 50
NAMES = [f"a{number}" for number in range(AGENTS)]
CHUNK_BYTES = 64
SECOND = 10**9


@dataclass(frozen=True)
class Turn:
    agent: str
    message: str
    start: int
    chunks: int


@dataclass(frozen=True)
class Fleet:
    daemon: Instance
    api: Api
    keepers: list[int]

    def begin(self, agent: str, start: int, interval: int = 0, chunks: int = 0) -> Turn:
        """Sends the prompt that `bench-agent` takes. A turn with no chunks ends at `start`."""
        [message] = self.api.call("POST", "/messages", {"to": agent, "text": f"{start} {interval} {chunks}"})["items"]
        return Turn(agent, message["id"], start, chunks)

    def ended_at(self, turn: Turn) -> int:
        """When the agent ended `turn`, as its reply says. The reply must be whole."""
        message = self.api.call("GET", f"/messages/{turn.message}")
        reply = message["reply"] or ""
        chunks = "".join(f"{turn.start}:{number}".ljust(CHUNK_BYTES, ".") for number in range(turn.chunks))
        stamp = reply[len(chunks) :]
        is_whole = reply.startswith(chunks) and stamp.isdigit() and len(stamp) == len(str(turn.start))
        if message["state"] != "done" or not is_whole:
            raise self.daemon.error(
                f"a turn of {turn.agent} is not done with its whole reply: it is {message['state']}, for the reason "
                f"{message['reason']!r}, and its reply of {len(reply):,} bytes ends {reply[-100:]!r}"
            )
        return int(stamp)


@contextmanager
def serve() -> Iterator[Fleet]:
    """Every agent is idle, with a session. They outlive the daemon, and are killed with the rest of its tree."""
    program = json.dumps(str(paths.AGENT), ensure_ascii=False)
    settings = "".join(f"[agents.{name}]\ncommand = {program}\n" for name in NAMES)

    def command(port: int, folder: Path) -> Command:
        return gateways.towline_serve(port, folder, settings)

    gateway = Gateway(gateways.TOWLINE.name, command, token_file="data/admin.token")
    with serving.scratch_folder() as folder, serving.serve(gateway, folder) as daemon, closing(Api(daemon)) as api:
        yield Fleet(daemon, api, [_start(api, name) for name in NAMES])


def sleep_until(moment: int) -> None:
    time.sleep(max(0, moment - time.time_ns()) / SECOND)


def _start(api: Api, name: str) -> int:
    """Returns the pid of its keeper."""
    agent = api.call("POST", f"/agents/{name}/start")
    if agent["state"] != "idle":
        raise api.daemon.error(f"an agent did not start: {agent}")
    keeper = procfs.parent(agent["pid"])
    if keeper == api.daemon.tree.root.pid or not procfs.is_running(keeper, paths.TOWLINE):
        raise api.daemon.error(f"the parent of agent {name} is not a keeper")
    return keeper
