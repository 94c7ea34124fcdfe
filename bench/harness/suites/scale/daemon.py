"""The daemon that this suite measures."""

from contextlib import AbstractContextManager
from pathlib import Path

from ... import gateways, serving
from ...gateways import Gateway
from ...serving import Instance
from ..endpoint import listing
from ..endpoint.daemon import echo_servers
from .sizes import TENFOLD, Size

CALLED = "called"
"""The one server that gets calls. It has the tool `echo` alone."""
TOOL = f"{CALLED}__echo"

# The default limits are exactly the crowd, which would leave no room for the client that is timed.
_ROOM = f"connections = {TENFOLD.connections + 100}\nsessions = {TENFOLD.connections + 100}\n"


def listed_servers(size: Size) -> list[str]:
    """All but `CALLED`."""
    return [f"server{number:03}" for number in range(1, size.servers)]


def serve(size: Size, folder: Path, settings: str = "") -> AbstractContextManager[Instance]:
    """With its admin token. `settings` is more TOML for its config, and begins inside `[limits]`."""
    servers = echo_servers([CALLED]) + echo_servers(listed_servers(size), listing.ARGUMENTS)
    gateway = Gateway(
        f"{gateways.TOWLINE.name}, {size.name} size",
        lambda port, folder: gateways.towline_serve(port, folder, f"{_ROOM}{settings}\n{servers}"),
        token_file="data/admin.token",
    )
    return serving.serve(gateway, folder)
