"""An MCP client over HTTP, with a session or without."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse

from .serving import HOST, Instance

_VERSION = "2025-06-18"
STATELESS_VERSION = "2026-07-28"
_CLIENT = {"name": "bench", "version": "1"}


class Session:
    """One connection, and so one request at a time."""

    def __init__(self, instance: Instance, token: str | None) -> None:
        self.instance = instance
        self._connection = HTTPConnection(HOST, instance.port, timeout=10)
        self._headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def open(self) -> None:
        hello = {"protocolVersion": _VERSION, "capabilities": {}, "clientInfo": _CLIENT}
        self.exchange('"serverInfo"', id=1, method="initialize", params=hello)
        self._headers["MCP-Protocol-Version"] = _VERSION
        self.exchange("", method="notifications/initialized")
        self.exchange('echo"', id=2, method="tools/list", params={})  # with or without a server's prefix

    def go_stateless(self, method: str, tool: str | None = None) -> dict[str, object]:
        """In place of `open`, for requests of one `method` and `tool`. Returns the `_meta` that each must have."""
        self._headers |= {"MCP-Protocol-Version": STATELESS_VERSION, "Mcp-Method": method}
        if tool:
            self._headers["Mcp-Name"] = tool
        meta = {"protocolVersion": STATELESS_VERSION, "clientCapabilities": {}, "clientInfo": _CLIENT}
        return {"_meta": {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}}

    def through(self, node: Instance) -> "Session":
        """The same session, on a new connection to another node."""
        other = Session(node, None)
        other._headers = dict(self._headers)
        return other

    def post(self, **message: object) -> HTTPResponse:
        """Returns once the head of the response is here."""
        # The relay knows a request by its first bytes, so there are no spaces and `id` comes second.
        body = json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()
        with self.doing(message["method"]):
            self._connection.request("POST", self.instance.gateway.path, body, self._headers)
            response = self._connection.getresponse()
        if session := response.getheader("Mcp-Session-Id"):
            self._headers["Mcp-Session-Id"] = session
        return response

    def exchange(self, expected: str, **message: object) -> None:
        """Fails unless the reply contains `expected`."""
        response = self.post(**message)
        with self.doing(message["method"]):
            reply = response.read().decode(errors="replace")
        if response.status not in (200, 202) or expected not in reply:
            raise self.instance.error(f"{message['method']}: HTTP {response.status}: {reply[:200]}")

    @contextmanager
    def doing(self, what: object) -> Iterator[None]:
        """Reports a failure of the connection as the gateway's."""
        try:
            yield
        except (OSError, HTTPException) as error:
            raise self.instance.error(f"{what}: {error!r}") from error

    def close(self) -> None:
        self._connection.close()


@contextmanager
def idle_session(instance: Instance, token: str | None = None) -> Iterator[Session]:
    """Initializes and lists the tools, as a client does on connecting, so a server started on demand is running."""
    with closing(Session(instance, token or instance.token)) as session:
        session.open()
        yield session
