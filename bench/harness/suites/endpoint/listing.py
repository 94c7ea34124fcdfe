"""The time of `tools/list` over many servers."""

import json
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from ... import paths
from ...handshake import STATELESS_VERSION, Session, idle_session
from ...suite import progress
from . import daemon

SERVERS = 50
TOOLS_EACH = 40
TOOLS = SERVERS * TOOLS_EACH
WARM_UP = 20
LISTS = 500

_NAMES = [f"server{number:02}" for number in range(SERVERS)]
ARGUMENTS = ["--tools", str(TOOLS_EACH)]
_MOST_TOOLS = 100_000
_START_SECONDS = 60
_POLL_SECONDS = 0.1

Tools = list[dict[str, Any]]


@dataclass(frozen=True)
class Timing:
    p50_ms: float
    p99_ms: float
    reply_bytes: int


@dataclass(frozen=True)
class Reply:
    ms: float
    size: int
    tools: Tools
    """Sorted by name."""


def measure() -> dict[str, Timing]:
    """By the kind of client."""
    progress(f"lists of {TOOLS:,} tools")
    expected = expected_tools(_NAMES)
    with daemon.serve(_NAMES, ARGUMENTS) as instance:
        with idle_session(instance) as session:
            await_servers(session, TOOLS)
            legacy = _time(session, {}, expected)
        with closing(Session(instance, instance.token)) as client:
            stateless = _time(client, client.go_stateless("tools/list"), expected)
    return {"legacy session": legacy, f"stateless {STATELESS_VERSION}": stateless}


def expected_tools(servers: Sequence[str], arguments: Sequence[str] = ARGUMENTS) -> Tools:
    """What the echo server lists when it is asked directly, under each server's prefix."""
    request = b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}\n'
    done = subprocess.run([str(paths.ECHO), *arguments], input=request, capture_output=True, check=True, timeout=10)
    tools = json.loads(done.stdout)["result"]["tools"]
    return _sorted([{**tool, "name": f"{server}__{tool['name']}"} for server in servers for tool in tools])


def await_servers(session: Session, tools: int) -> None:
    """A list goes without a server that is slow to start."""
    deadline = time.monotonic() + _START_SECONDS
    while (count := len(list_tools(session, "start", {}).tools)) < tools:
        if time.monotonic() > deadline:
            raise session.instance.error(f"only {count} of {tools} tools are listed after {_START_SECONDS} s")
        time.sleep(_POLL_SECONDS)


def _time(session: Session, params: Mapping[str, object], expected: Tools) -> Timing:
    taken_ms = []
    for number in range(WARM_UP + LISTS):
        reply = list_tools(session, f"list-{number}", params)
        if reply.tools != expected:
            raise session.instance.error(f"the {len(reply.tools)} tools listed are not the servers' {len(expected)}")
        taken_ms.append(reply.ms)
    taken_ms = sorted(taken_ms[WARM_UP:])
    return Timing(taken_ms[LISTS // 2], taken_ms[LISTS * 99 // 100], reply.size)


def list_tools(session: Session, request_id: str, params: Mapping[str, object]) -> Reply:
    """All its pages together."""
    ms, size, result = _page(session, request_id, params)
    tools = result["tools"]
    while cursor := result.get("nextCursor"):
        if len(tools) > _MOST_TOOLS or not result["tools"]:
            raise session.instance.error("tools/list: the pages do not end")
        page_ms, page_size, result = _page(session, request_id, {**params, "cursor": cursor})
        ms, size, tools = ms + page_ms, size + page_size, tools + result["tools"]
    return Reply(ms, size, _sorted(tools))


def _page(session: Session, request_id: str, params: Mapping[str, object]) -> tuple[float, int, dict[str, Any]]:
    """Its milliseconds, its bytes and its result."""
    sent_at = time.perf_counter()
    response = session.post(id=request_id, method="tools/list", params=params)
    with session.doing("tools/list"):
        body = response.read()
    ms = (time.perf_counter() - sent_at) * 1000
    if response.will_close:
        raise session.instance.error("tools/list: the connection was not kept")
    reply = json.loads(body) if response.headers.get_content_type() == "application/json" else {}
    if response.status != 200 or reply.get("id") != request_id or "result" not in reply:
        raise session.instance.error(f"tools/list: HTTP {response.status}: {body[:200].decode(errors='replace')}")
    return ms, len(body), reply["result"]


def _sorted(tools: Tools) -> Tools:
    return sorted(tools, key=lambda tool: tool["name"])
