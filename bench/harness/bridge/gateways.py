"""The gateways that can be measured, and the command that puts each in front of the echo server."""

import json
import shlex
from functools import partial
from pathlib import Path

from .. import paths
from ..serving import HOST, Command, Server, towline_command


def towline(name: str, binary: Path, more_config: str = "") -> Server:
    return Server(name, partial(_towline, binary, more_config), token_file="data/agent.token")


def _towline(binary: Path, more_config: str, port: int, folder: Path) -> Command:
    return [*towline_command(binary, port, folder, more_config), "--", paths.ECHO]


def _relay(port: int, _folder: Path) -> Command:
    return [paths.RELAY, str(port), paths.ECHO]


def _supergateway(port: int, _folder: Path) -> Command:
    # It runs the server through a shell; `exec` keeps that shell out of its memory figure.
    server = f"exec {shlex.quote(str(paths.ECHO))}"
    transport = ["--outputTransport", "streamableHttp", "--stateful"]
    return [paths.NPM_BIN / "supergateway", "--stdio", server, *transport, "--logLevel", "none", "--port", str(port)]


def _npm_mcp_proxy(port: int, _folder: Path) -> Command:
    return [paths.NPM_BIN / "mcp-proxy", "--host", HOST, "--port", str(port), "--server", "stream", "--", paths.ECHO]


def _pypi_mcp_proxy(port: int, _folder: Path) -> Command:
    return [paths.PYPI_BIN / "mcp-proxy", "--host", HOST, "--port", str(port), "--log-level", "WARNING", paths.ECHO]


def _crates_mcp_proxy(port: int, folder: Path) -> Command:
    config = folder / "proxy.toml"
    config.write_text(
        f'[proxy]\nname = "bench"\nlisten = {{ host = "{HOST}", port = {port} }}\n'
        '[observability]\nlog_level = "warn"\n'
        '[[backends]]\nname = "echo"\ntransport = "stdio"\n'
        f"command = {json.dumps(str(paths.ECHO), ensure_ascii=False)}\n"
    )
    return [paths.CRATES_BIN / "mcp-proxy", "--config", config]


RELAY = Server("relay", _relay)
PEERS = (
    Server("mcp-proxy-rust", _crates_mcp_proxy, "crates", url_path="/"),
    Server("supergateway", _supergateway, "npm", binds_every_interface=True),
    Server("mcp-proxy-npm", _npm_mcp_proxy, "npm"),
    Server("mcp-proxy-pypi", _pypi_mcp_proxy, "pypi"),
)
