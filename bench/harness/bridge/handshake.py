"""What an MCP client does on connecting."""

import json
from http.client import HTTPConnection, HTTPException

from ..serving import HOST, Instance

_VERSION = "2025-06-18"


class Session:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._connection = HTTPConnection(HOST, instance.port, timeout=10)
        self._headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        if instance.token:
            self._headers["Authorization"] = f"Bearer {instance.token}"

    def open(self) -> None:
        """Initializes and lists the tools, so that a server which starts on demand is running."""
        hello = {"protocolVersion": _VERSION, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        self._exchange({"id": 1, "method": "initialize", "params": hello}, expected='"serverInfo"')
        self._headers["MCP-Protocol-Version"] = _VERSION
        self._exchange({"method": "notifications/initialized"})
        # A gateway may put a prefix before the tool's name.
        self._exchange({"id": 2, "method": "tools/list", "params": {}}, expected='echo"')

    def close(self) -> None:
        self._connection.close()

    def _exchange(self, message: dict[str, object], expected: str = "") -> None:
        # The relay knows a request by its first bytes, so there are no spaces and `id` comes second.
        body = json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()
        try:
            self._connection.request("POST", self._instance.server.url_path, body, self._headers)
            response = self._connection.getresponse()
            reply = response.read().decode(errors="replace")
        except (OSError, HTTPException) as error:
            raise self._instance.error(f"{message['method']}: {error!r}") from error
        if response.status not in (200, 202) or expected not in reply:
            raise self._instance.error(f"{message['method']}: HTTP {response.status}: {reply[:200]}")
        if session_id := response.getheader("Mcp-Session-Id"):
            self._headers["Mcp-Session-Id"] = session_id
