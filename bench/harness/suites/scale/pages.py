"""The lists, look-ups and console pages that are timed, each with what it must answer."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from . import daemon, seed
from .history import History, Item
from .sizes import Kind

_LENGTH = 50
_LONGEST = 500
_PREFIX = 8


@dataclass(frozen=True)
class Page:
    name: str
    path: str
    gist: Callable[[str], object]
    """Takes from an answer what is compared with `expected`."""
    expected: object
    kind: Kind = Kind.PAGE
    token: str | None = None
    """In place of the admin's."""
    is_console: bool = False


def of(history: History) -> list[Page]:
    """They hold only while nothing has been added to the history."""
    return [
        *_runs(history),
        *_lists("approvals", history.approvals, ("approved", "rejected", "expired", "pending")),
        _lookup("approvals", history.approvals),
        *_audit(history.size.audit_rows),
        *_overviews(history),
        *(replace(page, name=f"console: {page.name}", is_console=True) for page in _console(history)),
    ]


def _runs(history: History) -> Iterator[Page]:
    yield from _lists("runs", history.runs, ("completed", "failed", "cancelled", "running"))
    longest = _newest(history.runs, _LONGEST)
    yield Page(f"runs: a page of {_LONGEST}", f"/api/v1/runs?limit={_LONGEST}", _members("id"), longest)
    yield _lookup("runs", history.runs)
    own = [run for run in history.runs if run.caller == "runner"]
    yield Page("runs: an old one's output", f"/api/v1/runs/{own[0].id}/output", str, seed.OUTPUT)
    for page in (*_lists("runs", own, ("completed", "failed", "running")), _lookup("runs", own)):
        yield replace(page, name=f"one key's {page.name}", token=history.keys.runner)


def _lists(name: str, items: Sequence[Item], states: Sequence[str]) -> Iterator[Page]:
    for state in (None, *states):
        matching = [item for item in items if state in (None, item.state)]
        label, path = (f"{name}, {state}", f"/api/v1/{name}?state={state}&") if state else (name, f"/api/v1/{name}?")
        yield Page(
            f"{label}: {'first page' if matching else 'none'}", path.rstrip("?&"), _members("id"), _newest(matching)
        )
        if matching and state in (None, states[0]):
            cursor, deep = _deep(matching)
            yield Page(f"{label}: deep page", path + cursor, _members("id"), deep)


def _lookup(name: str, items: Sequence[Item]) -> Page:
    wanted = items[len(items) // 2].id
    return Page(f"{name}: by a prefix", f"/api/v1/{name}/{wanted[:_PREFIX]}", lambda it: json.loads(it)["id"], wanted)


def _audit(rows: int) -> Iterator[Page]:
    yield Page("audit: first page", "/api/v1/audit", _members("seq"), _before(rows + 1))
    yield Page("audit: deep page", "/api/v1/audit?cursor=100", _members("seq"), _before(100))


def _overviews(history: History) -> Iterator[Page]:
    def in_status(answer: str) -> object:
        status = json.loads(answer)
        return status["status"], [server["name"] for server in status["servers"] if server["state"] == "ready"]

    names = _servers(history)
    healthy = _matches(r'(?m)^towline_server_healthy\{server="(\w+)"\} 1')
    yield Page("servers", "/api/v1/servers", _members("name"), names, Kind.OVERVIEW)
    yield Page("servers: one", f"/api/v1/servers/{names[-1]}", lambda it: json.loads(it)["name"], names[-1])
    yield Page("status", "/api/v1/status", in_status, ("ok", names), Kind.OVERVIEW)
    yield Page("/health", "/health", lambda it: "ok" in it, True, Kind.OVERVIEW)
    yield Page("/metrics", "/metrics", lambda it: sorted(healthy(it)), names, Kind.OVERVIEW)


def _console(history: History) -> Iterator[Page]:
    yield Page("inbox", "/", _matches(r'id="row-(\w+)"'), _newest(history.approvals, 6))
    for name, items in (("runs", history.runs), ("approvals", history.approvals)):
        links = _matches(rf'<a href="/{name}/(\w+)"')
        cursor, deep = _deep(items)
        yield Page(name, f"/{name}", links, _newest(items))
        yield Page(f"{name}, deep page", f"/{name}?{cursor}", links, deep)
    yield Page("one run", f"/runs/{history.runs[0].id}", lambda it: seed.COMMAND in it, True)
    yield Page("one approval", f"/approvals/{history.approvals[0].id}", lambda it: "approved" in it, True)
    entries = _matches(r'id="entry-(\d+)"')
    for name, cursor, before in (("audit", "", history.size.audit_rows + 1), ("audit, deep page", "?cursor=100", 100)):
        yield Page(name, f"/settings/audit{cursor}", entries, list(map(str, _before(before))))
    names = _servers(history)
    yield Page("servers", "/tools", _matches(r'id="server-(\w+)"'), names, Kind.OVERVIEW)
    yield Page("one server's tools", f"/tools/{names[-1]}", lambda it: "search_records_39" in it, True)
    yield Page("settings", "/settings", lambda it: "Sign out" in it, True, Kind.OVERVIEW)


def _servers(history: History) -> list[str]:
    return [daemon.CALLED, *daemon.listed_servers(history.size)]


def _newest(items: Sequence[Item], count: int = _LENGTH) -> list[str]:
    return [item.id for item in islice(reversed(items), count)]


def _deep(items: Sequence[Item]) -> tuple[str, list[str]]:
    """The query for the last page but one, and its ids."""
    return f"cursor={items[2 * _LENGTH].seq}", _newest(items[: 2 * _LENGTH])


def _before(seq: int) -> list[int]:
    return list(range(seq - 1, seq - 1 - _LENGTH, -1))


def _members(name: str) -> Callable[[str], object]:
    return lambda answer: [item[name] for item in json.loads(answer)["items"]]


def _matches(pattern: str) -> Callable[[str], list[str]]:
    return re.compile(pattern).findall
