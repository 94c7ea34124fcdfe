"""The time of each answer, from two daemons that are up together and take turns."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from statistics import median

from ... import procfs
from ...api import Api
from ...handshake import Session, idle_session
from ...serving import Instance
from ...suite import progress
from ..endpoint import listing
from . import daemon, pages, probe
from .history import History
from .pages import Page
from .sizes import TENFOLD, USUAL, Figure, Kind, Reading, Size, compare

REPEATS = 15


@dataclass(frozen=True)
class _Request:
    name: str
    kind: Kind
    time_ms: Callable[[], float]


def measure(histories: Sequence[History]) -> list[Figure]:
    readings: dict[Size, list[Reading]] = {}
    instances: dict[Size, Instance] = {}
    with ExitStack() as stack:
        for history in histories:
            progress(f"starting {history.size.servers} servers")
            instances[history.size] = stack.enter_context(daemon.serve(history.size, history.folder))
            readings[history.size] = _start_servers(instances[history.size], history.size)
        progress("lists and pages")
        requests = {history.size: list(_requests(instances[history.size], history, stack)) for history in histories}
        timed = [_in_turns(*pair) for pair in zip(requests[USUAL], requests[TENFOLD], strict=True)]
        for size, instance in instances.items():
            peak = procfs.peak_rss_mib(instance.tree.root.pid)
            readings[size].append(Reading("The daemon's peak RSS after all requests, MiB", Kind.MEMORY, peak))
    return [*compare(readings), *timed]


def _start_servers(instance: Instance, size: Size) -> list[Reading]:
    began_at = time.perf_counter()
    with idle_session(instance) as session:
        listing.await_servers(session, len(_tools(size)))
    seconds = time.perf_counter() - began_at
    return [
        Reading("Starting every server, until all tools are listed, s", Kind.JOB, seconds),
        Reading(
            "PSS of the daemon, keepers and servers, MiB", Kind.MEMORY, procfs.memory(instance.tree.pids()).pss_mib
        ),
    ]


def _tools(size: Size) -> listing.Tools:
    return listing.expected_tools([daemon.CALLED], []) + listing.expected_tools(daemon.listed_servers(size))


def _requests(instance: Instance, history: History, stack: ExitStack) -> Iterator[_Request]:
    """Starting a run comes last, since it changes the pages."""
    apis = {token: stack.enter_context(closing(Api(instance, token))) for token in (None, history.keys.runner)}
    apis[None].pair()
    for page in pages.of(history):
        yield _Request(page.name, page.kind, partial(_page_ms, apis[page.token], page))
    session = stack.enter_context(idle_session(instance))
    yield _Request("the merged list of tools", Kind.OVERVIEW, partial(_list_ms, session, _tools(history.size)))
    user = stack.enter_context(probe.connect(instance, history))
    yield _Request("a tool call", Kind.CALL, user.call_ms)
    yield _Request("starting a run", Kind.NEW_RUN, user.run_ms)


def _in_turns(usual: _Request, tenfold: _Request) -> Figure:
    _warm_up, *pairs = [(usual.time_ms(), tenfold.time_ms()) for _ in range(1 + REPEATS)]
    return Figure(f"{usual.name}, ms", usual.kind, median(ms for ms, _ in pairs), median(ms for _, ms in pairs))


def _page_ms(api: Api, page: Page) -> float:
    sent_at = time.perf_counter()
    answer = api.read(page.path, as_browser=page.is_console)
    ms = (time.perf_counter() - sent_at) * 1000
    if (gist := page.gist(answer)) != page.expected:
        raise api.daemon.error(f"GET {page.path} gave {gist!r:.200}, not {page.expected!r:.200}")
    return ms


def _list_ms(session: Session, expected: listing.Tools) -> float:
    reply = listing.list_tools(session, "list", {})
    if reply.tools != expected:
        raise session.instance.error(f"the {len(reply.tools)} tools listed are not the servers' {len(expected)}")
    return reply.ms
