"""The time that a filtered page of the activity record takes, among very many records."""

import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from .. import paths, serving
from ..errors import BenchError
from ..markdown import table
from ..options import Options
from ..serving import Command, Instance, Server
from ..targets import Target, verdicts

_PAGE = 50
_MOST_MS = 50
_MOST_MIB = 1024
_DATABASE = "data/towline.db"

# `bench-fill` makes the records that these are about.
_FILTERS = {
    "none": {},
    "a common key and action": {"caller": "dev-3", "action": "tool:git/*"},
    "failed: 1 in 50": {"outcome": "failed"},
    "a common text": {"text": "invoice"},
    "denied: 1 in 10,000": {"outcome": "denied"},
    "a key of one record, the oldest": {"caller": "rare"},
    "an action of one record, the oldest": {"action": "run:*"},
    "a text of one record, the oldest": {"text": "needle-in-haystack"},
    "an absent text that no index rules out": {"text": "deadbeefdeadbeef"},
}


@dataclass(frozen=True)
class Search:
    """This follows cursors until it has a full page of items, or the record ends."""

    items: int
    requests_ms: list[float]


def run(options: Options) -> list[str]:
    """Measures, and returns the report as blocks of Markdown."""
    server = Server("towline", partial(_filled_daemon, options), token_file="data/admin.token")
    rows = []
    slowest = 0.0
    with serving.serve(server) as instance:
        mebibytes = sum(file.stat().st_size for file in instance.log.parent.glob(f"{_DATABASE}*")) / 2**20
        newest = instance.api("activity?limit=1")["items"][0]["seq"]
        if newest != options.records:
            raise instance.error(f"it has {newest} records, and not {options.records}")
        _wait_until_idle(instance)
        for name, query in _FILTERS.items():
            print(f"search: {name}", file=sys.stderr)
            searches = [_search(instance, query) for _ in range(options.rounds)]
            each_ms = [median(times) for times in zip(*(search.requests_ms for search in searches), strict=True)]
            slowest = max(slowest, *each_ms)
            figures = [f"{max(each_ms):.1f}", str(len(each_ms)), f"{sum(each_ms):,.0f}", str(searches[0].items)]
            rows.append([name, *figures])
    targets = [
        Target("The slowest page, ms", "at most", _MOST_MS, slowest),
        Target("The database, MiB", "at most", _MOST_MIB, mebibytes),
    ]
    return [
        f"{options.records:,} records in SQLite. Each request's time is the median of {options.rounds} rounds.",
        table(["Filter", "Slowest page, ms", "Pages", "All pages, ms", "Items"], rows),
        verdicts(targets),
    ]


def _filled_daemon(options: Options, port: int, folder: Path) -> Command:
    command = serving.towline_command(options.towline, port, folder)
    print(f"search: making {options.records:,} records", file=sys.stderr)
    if subprocess.run([paths.FILL, folder / _DATABASE, str(options.records)], check=False).returncode != 0:
        raise BenchError("could not fill the database")
    return command


def _wait_until_idle(instance: Instance) -> None:
    """A daemon that starts reads its whole database once, to check it for damage."""
    counters = Path(f"/proc/{instance.tree.root.pid}/io")
    before = None
    while (read := counters.read_text().splitlines()[0]) != before:
        before = read
        time.sleep(0.5)


def _search(instance: Instance, query: dict[str, str]) -> Search:
    items = 0
    times = []
    cursor: dict[str, str] = {}
    while True:
        began = time.perf_counter()
        page = instance.api(f"activity?{urlencode({**query, **cursor, 'limit': _PAGE - items})}")
        times.append((time.perf_counter() - began) * 1000)
        items += len(page["items"])
        if page["next"] is None or items >= _PAGE:
            return Search(items, times)
        cursor = {"cursor": page["next"]}
