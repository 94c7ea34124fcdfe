"""The daemon that this suite measures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ... import gateways, paths, serving
from ...gateways import Command, Gateway
from ...serving import Instance

ACTION = "tool:default/echo"


@contextmanager
def serve(settings: str, *, key: str, under: Sequence[str] = ()) -> Iterator[Instance]:
    """Towline in front of the echo server, with `settings` in its config. The instance's token is that of `key`."""

    def command(port: int, folder: Path) -> Command:
        return [*under, *gateways.towline_serve(port, folder, settings), "--", paths.ECHO]

    gateway = Gateway(gateways.TOWLINE.name, command, token_file=f"data/{key}.token")
    with serving.scratch_folder() as folder, serving.serve(gateway, folder) as instance:
        yield instance
