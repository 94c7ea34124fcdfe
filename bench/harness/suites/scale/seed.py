"""Has the real daemon write one run and one approval of each kind, for `history` to multiply."""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ...api import Api
from ...handshake import Session, idle_session
from ...serving import Instance
from ..approvals import calls
from ..runs import rest
from . import daemon
from .sizes import Size

COMMAND = "seq 100"
OUTPUT = "".join(f"{number}\n" for number in range(1, 101))
"""Of every run that completed."""


_SETTINGS = f'[approvals]\nhold = "1ms"\nexpire = "2s"\n[[rules]]\non = "tool:{daemon.CALLED}/echo"\nthen = "ask"\n'
_PATIENCE_SECONDS = 20
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Keys:
    caller: str
    """The token of a key that may call one server."""
    runner: str
    """The token of a key that sees only its own runs, all of which completed."""


def database(folder: Path) -> Path:
    return folder / "data/towline.db"


def write(size: Size, folder: Path) -> Keys:
    with daemon.serve(size, folder, _SETTINGS) as instance, closing(Api(instance)) as api:
        keys = Keys(
            caller=api.call("POST", "/keys", {"name": "caller", "servers": [daemon.CALLED]})["token"],
            runner=api.call("POST", "/keys", {"name": "runner", "scopes": ["run"]})["token"],
        )
        with idle_session(instance, keys.caller) as session:
            _approvals(api, session)
        _runs(api, keys)
        _await_settling(instance, folder)
    return keys


def _runs(api: Api, keys: Keys) -> None:
    with closing(Api(api.daemon, keys.runner)) as runner:
        started = [("completed", each.call("POST", "/runs", {"command": COMMAND})) for each in (runner, api)]
    started.append(("failed", api.call("POST", "/runs", {"command": "sleep 60", "timeout": 0.1})))
    started.append(("cancelled", unwanted := rest.start(api.daemon, "sleep 60")))
    rest.cancel(api.daemon, unwanted["id"])
    for state, run in started:
        if (ended := rest.wait(api.daemon, run["id"]))["state"] != state:
            raise api.daemon.error(f"this run should be {state}: {ended}")


def _approvals(api: Api, session: Session) -> None:
    def call(text: str, expected: str) -> None:
        session.exchange(
            expected, id=text, method="tools/call", params={"name": daemon.TOOL, "arguments": {"text": text}}
        )

    for status, answer in (("approved", '"text":"approved"'), ("rejected", "rejected")):
        call(status, "pending")
        [approval] = calls.pending(api)
        api.call("POST", f"/approvals/{approval['id']}/decision", {"status": status})
        call(status, answer)
    call("left to expire", "pending")


def _await_settling(instance: Instance, folder: Path) -> None:
    """An approval keeps its result for a while, and the API does not show when that is over."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with closing(sqlite3.connect(database(folder))) as db:
        while db.execute("SELECT id FROM approvals WHERE due_at IS NOT NULL").fetchall():
            if time.monotonic() > deadline:
                raise instance.error(f"approvals are not settled after {_PATIENCE_SECONDS} s")
            time.sleep(_POLL_SECONDS)
