"""Towline's REST API, on one connection."""

import json
import secrets
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

from .serving import HOST, Instance


class Api:
    def __init__(self, daemon: Instance, token: str | None = None) -> None:
        self.daemon = daemon
        self._token = token or daemon.token
        self._connection = HTTPConnection(HOST, daemon.port, timeout=30)
        self._request = ""
        self._browser: dict[str, str] = {}

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        self.send(method, path, body)
        return self.receive()

    def send(self, method: str, path: str, body: object = None) -> None:
        """`path` is below `/api/v1`. The answer must be received before the next request is sent."""
        self._send(method, f"/api/v1{path}", body)

    def receive(self) -> dict[str, Any]:
        answer: dict[str, Any] = json.loads(self._receive() or "{}")
        return answer

    def read(self, path: str, *, as_browser: bool = False) -> str:
        """Gets any path of the daemon. The console needs `pair` first."""
        self._send("GET", path, None, as_browser=as_browser)
        return self._receive()

    def pair(self) -> None:
        """Signs in to the console, as a browser does."""
        link = urlsplit(self.call("POST", "/pairings", {"role": "admin"})["url"])
        secret = secrets.token_hex(32)
        self._connection.request("POST", f"{link.path}?{link.query}", f"secret={secret}")
        response = self._connection.getresponse()
        response.read()
        cookie = response.getheader("Set-Cookie")
        if cookie is None:
            raise self.daemon.error(f"signing in: HTTP {response.status}")
        self._browser = {"Cookie": cookie.split(";")[0], "X-Towline-Secret": secret}

    def _send(self, method: str, path: str, body: object, *, as_browser: bool = False) -> None:
        self._request = f"{method} {path}"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        if as_browser:
            headers = self._browser
        try:
            self._connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        except (OSError, HTTPException) as error:
            raise self.daemon.error(f"{self._request}: {error!r}") from error

    def _receive(self) -> str:
        try:
            response = self._connection.getresponse()
            reply = response.read().decode(errors="replace")
        except (OSError, HTTPException) as error:
            raise self.daemon.error(f"{self._request}: {error!r}") from error
        if response.status >= 300:
            raise self.daemon.error(f"{self._request}: HTTP {response.status}: {reply[:200]}")
        return reply

    def close(self) -> None:
        self._connection.close()
