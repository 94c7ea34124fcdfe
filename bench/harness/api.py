"""Towline's REST API, on one connection."""

import json
from http.client import HTTPConnection, HTTPException
from typing import Any

from .serving import HOST, Instance


class Api:
    def __init__(self, daemon: Instance) -> None:
        self.daemon = daemon
        self._connection = HTTPConnection(HOST, daemon.port, timeout=30)
        self._request = ""

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        self.send(method, path, body)
        return self.receive()

    def send(self, method: str, path: str, body: object = None) -> None:
        """`path` is below `/api/v1`. The answer must be received before the next request is sent."""
        path = f"/api/v1{path}"
        self._request = f"{method} {path}"
        headers = {"Authorization": f"Bearer {self.daemon.token}", "Content-Type": "application/json"}
        try:
            self._connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        except (OSError, HTTPException) as error:
            raise self.daemon.error(f"{self._request}: {error!r}") from error

    def receive(self) -> dict[str, Any]:
        try:
            response = self._connection.getresponse()
            reply = response.read().decode(errors="replace")
        except (OSError, HTTPException) as error:
            raise self.daemon.error(f"{self._request}: {error!r}") from error
        if response.status >= 300:
            raise self.daemon.error(f"{self._request}: HTTP {response.status}: {reply[:200]}")
        answer: dict[str, Any] = json.loads(reply or "{}")
        return answer

    def close(self) -> None:
        self._connection.close()
