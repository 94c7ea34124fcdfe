"""The daemon with named servers, which it merges at `/mcp`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ... import gateways, paths, serving
from ...serving import Instance


def echo_servers(names: Sequence[str], arguments: Sequence[str] = ()) -> str:
    """As TOML."""
    server = f"command = {json.dumps(str(paths.ECHO), ensure_ascii=False)}\nargs = {json.dumps(arguments)}\n"
    return "".join(f"[servers.{name}]\n{server}" for name in names)


@contextmanager
def serve(names: Sequence[str], arguments: Sequence[str] = ()) -> Iterator[Instance]:
    """Each of `names` is an echo server that is started with `arguments`."""
    settings = echo_servers(names, arguments)
    gateway = replace(gateways.TOWLINE, command=lambda port, folder: gateways.towline_serve(port, folder, settings))
    with serving.scratch_folder() as folder, serving.serve(gateway, folder) as instance:
        yield instance
