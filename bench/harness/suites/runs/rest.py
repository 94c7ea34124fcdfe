"""Towline's REST calls for runs."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from ...api import Api
from ...serving import Instance

Run = dict[str, Any]

_PATIENCE_SECONDS = 300
_POLL_SECONDS = 0.02
_FINAL_STATES = ("completed", "failed", "cancelled")


def start(daemon: Instance, command: str) -> Run:
    return _call(daemon, "POST", "", {"command": command})


def cancel(daemon: Instance, run_id: str) -> None:
    _call(daemon, "POST", f"/{run_id}/cancel")


def has_ended(run: Run) -> bool:
    return run["state"] in _FINAL_STATES


def wait(daemon: Instance, run_id: str, done: Callable[[Run], bool] = has_ended) -> Run:
    """The run, once `done` holds or it has ended."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (done(run := _call(daemon, "GET", f"/{run_id}")) or has_ended(run)):
        if time.monotonic() > deadline:
            raise daemon.error(f"gave up waiting for a run after {_PATIENCE_SECONDS} s: {run}")
        time.sleep(_POLL_SECONDS)
    return run


def _call(daemon: Instance, method: str, path: str, body: object = None) -> Run:
    with closing(Api(daemon)) as api:
        return api.call(method, f"/runs{path}", body)
