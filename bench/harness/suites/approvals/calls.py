"""The two ends of an approval: a call that is held, and the approver who releases it."""

import json
import time
from typing import Any
from urllib.parse import urlencode

from ...api import Api
from ...handshake import Session

_PATIENCE_SECONDS = 20
_POLL_SECONDS = 0.001


class HeldCall:
    """A call of `echo` whose event stream has opened. Its text is its id too, and must be unique."""

    def __init__(self, session: Session, text: str) -> None:
        self.text = text
        self._session = session
        self._stream = session.post(id=text, method="tools/call", params={"name": "echo", "arguments": {"text": text}})
        if self._stream.headers.get_content_type() != "text/event-stream":
            with session.doing("tools/call"):
                reply = self._stream.read(200).decode(errors="replace")
            raise session.instance.error(f"a call was not held: HTTP {self._stream.status}: {reply}")

    def await_result(self) -> float:
        """Checks the result, and returns when it arrived, by `time.perf_counter`."""
        with self._session.doing("a held call"):
            data = self._next_data()
            arrived_at = time.perf_counter()
            self._stream.read()  # so that the connection can be used again
        reply = json.loads(data)
        if (reply.get("id"), reply.get("result")) != (self.text, {"content": [{"type": "text", "text": self.text}]}):
            raise self._session.instance.error(f"an approved call was answered with {reply}")
        return arrived_at

    def _next_data(self) -> bytes:
        # Keep-alive comments put off the socket's own time-out for ever.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline and (line := self._stream.readline()):
            if line.startswith(b"data:") and (data := line.removeprefix(b"data:").strip()):
                return data
        raise self._session.instance.error("an approved call was not answered")


def new_key(api: Api, name: str) -> str:
    return str(api.call("POST", "/keys", {"name": name})["token"])


def await_pending(api: Api, calls: list[HeldCall]) -> list[str]:
    """The ids of the approvals of `calls`, in their order, once all are pending."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        ids = {approval["arguments"]["text"]: approval["id"] for approval in pending(api)}
        if all(call.text in ids for call in calls):
            return [ids[call.text] for call in calls]
        if time.monotonic() > deadline:
            raise api.daemon.error(f"{len(calls)} calls are held, but {len(ids)} approvals are pending")
        time.sleep(_POLL_SECONDS)


def release(api: Api, approval: str, call: HeldCall) -> float:
    """Approves, and returns the seconds until the caller had its result."""
    sent_at = time.perf_counter()
    api.send("POST", f"/approvals/{approval}/decision", {"status": "approved"})
    try:
        return call.await_result() - sent_at
    finally:
        api.receive()  # a refused decision is the better explanation of a missing result


def pending(api: Api) -> list[dict[str, Any]]:
    path = "/approvals?state=pending&limit=500"
    page = api.call("GET", path)
    items = list(page["items"])
    while page.get("next"):
        page = api.call("GET", f"{path}&{urlencode({'cursor': page['next']})}")
        items += page["items"]
    return items
