"""The gateways that can be measured, and the command that puts each in front of the echo server."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import paths
from .suite import Registry

Command = list[str | Path]


@dataclass(frozen=True)
class Gateway:
    name: str
    command: Callable[[int, Path], Command]
    """Takes a port and a scratch folder, in which it may write a config."""
    registry: Registry | None = None
    """Where a peer comes from; `None` for what this repository builds."""
    token_file: str | None = None
    """Where in the scratch folder it writes its bearer key."""
    path: str = "/mcp"
    keeps_data: bool = False
    binds_every_interface: bool = False

    @property
    def is_peer(self) -> bool:
        return self.registry is not None


def _relay(port: int, _folder: Path) -> Command:
    return [paths.RELAY, str(port), paths.ECHO]


def towline_serve(port: int, folder: Path, settings: str = "", *, database: str | None = None) -> Command:
    """The daemon with no MCP server. `settings` is more TOML for its config."""
    config = folder / "towline.toml"
    store = f'database = "{database}"\n' if database else ""
    config.write_text(f"{store}[limits]\nrate = 10000000\n{settings}")  # the limiter runs, but never refuses
    listen = f"127.0.0.1:{port}"
    data = folder / "data"
    data.mkdir(mode=0o700, exist_ok=True)
    return [paths.TOWLINE, "serve", "--listen", listen, "--data-dir", data, "--config", config]


def _towline(port: int, folder: Path) -> Command:
    return [*towline_serve(port, folder), "--", paths.ECHO]


def _supergateway(port: int, _folder: Path) -> Command:
    # It runs the server through a shell; `exec` keeps that shell out of its memory figure.
    server = f"exec {shlex.quote(str(paths.ECHO))}"
    transport = ["--outputTransport", "streamableHttp", "--stateful"]
    return [paths.NPM_BIN / "supergateway", "--stdio", server, *transport, "--logLevel", "none", "--port", str(port)]


def _npm_mcp_proxy(port: int, _folder: Path) -> Command:
    return [paths.NPM_BIN / "mcp-proxy", *_host_and_port(port), "--server", "stream", "--", paths.ECHO]


def _pypi_mcp_proxy(port: int, _folder: Path) -> Command:
    return [paths.PYPI_BIN / "mcp-proxy", *_host_and_port(port), "--log-level", "WARNING", paths.ECHO]


def _crates_mcp_proxy(port: int, folder: Path) -> Command:
    config = folder / "proxy.toml"
    config.write_text(
        f'[proxy]\nname = "bench"\nlisten = {{ host = "127.0.0.1", port = {port} }}\n'
        '[observability]\nlog_level = "warn"\n'
        '[[backends]]\nname = "echo"\ntransport = "stdio"\n'
        f"command = {json.dumps(str(paths.ECHO), ensure_ascii=False)}\n"
    )
    return [paths.CRATES_BIN / "mcp-proxy", "--config", config]


def _host_and_port(port: int) -> Command:
    return ["--host", "127.0.0.1", "--port", str(port)]


RELAY = Gateway("relay", _relay)
TOWLINE = Gateway("towline", _towline, token_file="data/agent.token", keeps_data=True)
CRATES_MCP_PROXY = Gateway("mcp-proxy-rust", _crates_mcp_proxy, "crates", path="/")
SUPERGATEWAY = Gateway("supergateway", _supergateway, "npm", binds_every_interface=True)
NPM_MCP_PROXY = Gateway("mcp-proxy-npm", _npm_mcp_proxy, "npm")
PYPI_MCP_PROXY = Gateway("mcp-proxy-pypi", _pypi_mcp_proxy, "pypi")

ALL = (RELAY, TOWLINE, CRATES_MCP_PROXY, SUPERGATEWAY, NPM_MCP_PROXY, PYPI_MCP_PROXY)
