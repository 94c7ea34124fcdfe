"""A subscriber of `/api/v1/events`, by server-sent events."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path

from ...serving import HOST, Instance

# Longer than the daemon's look at all files, so that a change it did not hear of is a miss and not an error.
_PATIENCE_SECONDS = 45


@dataclass(frozen=True)
class Subscriber:
    daemon: Instance
    stream: HTTPResponse

    def await_update(self, plan: Path, comment: str) -> float:
        """When the update of `plan` that ends with this progress comment was read, by `time.perf_counter`."""
        # Keep-alives would hold off the socket's own timeout for ever.
        deadline = time.perf_counter() + _PATIENCE_SECONDS
        try:
            while (line := self.stream.readline()) and (read_at := time.perf_counter()) < deadline:
                if line.startswith(b"data:") and (event := json.loads(line[5:]))["event"] == "prp-update":
                    data = event["data"]
                    if Path(data["path"]).name != plan.name:
                        raise self.daemon.error(f"an update of {data['path']} came for an edit of {plan.name}")
                    if [entry["comment"] for entry in data["progress"][-1:]] == [comment]:
                        return read_at
        except (OSError, HTTPException) as error:
            raise self.daemon.error(f"waiting for the update of {plan.name}: {error!r}") from error
        raise self.daemon.error(f"no update came for an edit of {plan.name}")


@contextmanager
def connect(daemon: Instance) -> Iterator[Subscriber]:
    with closing(HTTPConnection(HOST, daemon.port, timeout=_PATIENCE_SECONDS)) as connection:
        try:
            connection.request("GET", "/api/v1/events", headers={"Authorization": f"Bearer {daemon.token}"})
            stream = connection.getresponse()
        except (OSError, HTTPException) as error:
            raise daemon.error(f"can't subscribe: {error!r}") from error
        if stream.status != 200:
            raise daemon.error(f"can't subscribe: HTTP {stream.status}")
        yield Subscriber(daemon, stream)
