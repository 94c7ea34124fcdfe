"""Opens one MCP session and leaves it idle."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException

from .serving import HOST, PATH, Instance

_VERSION = "2025-06-18"


@contextmanager
def idle_session(instance: Instance) -> Iterator[None]:
    """Initializes and lists the tools, as a client does on connecting, so a server started on demand is running."""
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    if instance.token:
        headers["Authorization"] = f"Bearer {instance.token}"

    with closing(HTTPConnection(HOST, instance.port, timeout=10)) as connection:

        def post(expected: str, **message: object) -> None:
            # The relay knows a request by its first bytes, so there are no spaces and `id` comes second.
            body = json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()
            try:
                connection.request("POST", PATH, body, headers)
                response = connection.getresponse()
                reply = response.read().decode(errors="replace")
            except (OSError, HTTPException) as error:
                raise instance.error(f"{message['method']}: {error!r}") from error
            if response.status not in (200, 202) or expected not in reply:
                raise instance.error(f"{message['method']}: HTTP {response.status}: {reply[:200]}")
            if session := response.getheader("Mcp-Session-Id"):
                headers["Mcp-Session-Id"] = session

        hello = {"protocolVersion": _VERSION, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        post('"serverInfo"', id=1, method="initialize", params=hello)
        headers["MCP-Protocol-Version"] = _VERSION
        post("", method="notifications/initialized")
        post('"echo"', id=2, method="tools/list", params={})
        yield
