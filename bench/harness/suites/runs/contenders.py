"""The ways for output to reach the viewer. Each runs its command with `sh -c`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ... import gateways, serving
from ...gateways import Command, Gateway
from ...serving import HOST, Instance
from ...suite import Registry


@dataclass(frozen=True)
class Contender:
    name: str
    dialect: Literal["pipe", "executor", "lines", "binary"]
    """As `bench-viewer` takes it."""
    registry: Registry | None = None


PIPE = Contender("pipe", "pipe")
TOWLINE = Contender("towline", "executor")
LINES = Contender("websocketd-lines", "lines", "websocketd")
BINARY = Contender("websocketd-binary", "binary", "websocketd")

ALL = (PIPE, TOWLINE, LINES, BINARY)


@contextmanager
def towline() -> Iterator[Instance]:
    gateway = Gateway(TOWLINE.name, gateways.towline_serve, token_file="data/admin.token")
    with serving.scratch_folder() as folder, serving.serve(gateway, folder) as instance:
        yield instance


@contextmanager
def serve(contender: Contender, command: str) -> Iterator[Instance | None]:
    """Starts whatever server `contender` needs to run `command`."""

    def websocketd(port: int, _folder: Path) -> Command:
        mode = ["--binary"] if contender is BINARY else []
        return ["websocketd", f"--address={HOST}", f"--port={port}", "--loglevel=error", *mode, "sh", "-c", command]

    if contender is PIPE:
        yield None
    elif contender is TOWLINE:
        with towline() as instance:
            yield instance
    else:
        gateway = Gateway(contender.name, websocketd, contender.registry)
        with serving.scratch_folder() as folder, serving.serve(gateway, folder) as instance:
            yield instance
