"""A data folder with a long history: the seed's rows and run folders, copied with new ids and times."""

import json
import os
import random
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from ... import serving
from ...suite import progress
from . import seed
from .sizes import Size

OLDEST_DAYS = 20
NEWEST_DAYS = 2

_DAY_MS = 86_400_000
_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
_TIMES = ("created_at", "finished_at", "decided_at", "expires_at")

Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    seq: int
    state: str
    caller: str


@dataclass(frozen=True)
class History:
    size: Size
    folder: Path
    keys: seed.Keys
    runs: list[Item]
    """Oldest first, as are the approvals."""
    approvals: list[Item]

    @property
    def run_folders(self) -> Path:
        return self.folder / "data/runs"


@contextmanager
def build(size: Size) -> Iterator[History]:
    with serving.scratch_folder() as folder, serving.scratch_folder(in_memory=True) as memory:
        yield _build(size, folder, memory)


def _build(size: Size, folder: Path, memory: Path) -> History:
    progress(f"{size.name} size: {size.runs:,} runs, {size.approvals:,} approvals and {size.audit_rows:,} audit rows")
    history = History(size, folder, seed.write(size, folder), [], [])
    ids = random.Random(size.name)
    with closing(sqlite3.connect(seed.database(folder))) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
        runs, approvals, audit, _ = (_take(db, table) for table in ("runs", "approvals", "audit", "events"))
        # Both tables draw their `seq` from the events' counter.
        _insert(db, "runs", runs[0], _copies(runs, range(1, 2 * size.runs, 2), ids, history.runs))
        _insert(
            db,
            "approvals",
            approvals[0],
            _copies(approvals, range(2, 2 * size.approvals + 1, 2), ids, history.approvals),
        )
        db.executemany("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?)", _chain(audit, history))
        db.execute(
            "UPDATE counter SET event_seq = ?, (audit_seq, audit_hash) = (SELECT seq, hash FROM audit WHERE seq = ?)",
            (2 * max(size.runs, size.approvals), size.audit_rows),
        )
        db.commit()
    with seed.database(folder).open("rb") as file:
        os.fsync(file)  # or the daemon's first sync would wait for all of this
    _link_folders(runs, history, memory)
    return history


def _take(db: sqlite3.Connection, table: str) -> list[Row]:
    """Empties the table."""
    cursor = db.execute(f"SELECT * FROM {table} ORDER BY seq")
    rows = [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor]
    db.execute(f"DELETE FROM {table}")
    return rows


def _insert(db: sqlite3.Connection, table: str, like: Row, rows: Iterator[Row]) -> None:
    db.executemany(f"INSERT INTO {table} VALUES ({', '.join(f':{column}' for column in like)})", rows)


def _times(count: int) -> range:
    """In milliseconds, spread evenly over the history."""
    first = int(time.time() * 1000) - OLDEST_DAYS * _DAY_MS
    step = (OLDEST_DAYS - NEWEST_DAYS) * _DAY_MS // count
    return range(first, first + count * step, step)


def _copies(originals: Sequence[Row], seqs: range, ids: random.Random, made: list[Item]) -> Iterator[Row]:
    """Of each original in turn. They are added to `made`."""
    bodies = [json.loads(row["body"]) for row in originals]
    for number, (seq, at) in enumerate(zip(seqs, _times(len(seqs)), strict=True)):
        row, body = originals[number % len(originals)], bodies[number % len(originals)]
        item = Item("".join(ids.choices(_ALPHABET, k=16)), seq, row["state"], body["caller"])
        made.append(item)
        stamp = datetime.fromtimestamp(at / 1000, UTC).isoformat()
        body = body | {"id": item.id} | {name: stamp for name in _TIMES if body.get(name)}
        copy = row | {"id": item.id, "seq": seq, "finished_at": at, "body": json.dumps(body, separators=(",", ":"))}
        if "binding" in row:
            copy["binding"] = sha256(item.id.encode()).hexdigest()
            copy["private"] = row["private"].replace(row["binding"], copy["binding"])
        yield copy


def _chain(originals: Sequence[Row], history: History) -> Iterator[tuple[object, ...]]:
    """Each hash is that of a JSON array of the hash before and the row's fields, as `AuditRow::chained` has it."""
    kinds = [(row["actor"], row["action"], row["detail"]) for row in originals]
    quoted = [[json.dumps(field, ensure_ascii=False) for field in kind] for kind in kinds]
    count, digest = history.size.audit_rows, ""
    for number, at in enumerate(_times(count)):
        subject = history.runs[number * len(history.runs) // count].id
        actor, action, detail = quoted[number % len(kinds)]
        digest = sha256(f'["{digest}",{number + 1},{at},{actor},{action},"{subject}",{detail}]'.encode()).hexdigest()
        actor, action, detail = kinds[number % len(kinds)]
        yield number + 1, at, actor, action, subject, detail, digest


def _link_folders(originals: Sequence[Row], history: History, memory: Path) -> None:
    """Moves the runs' folders into `memory`. Some disks take minutes to make and remove so many."""
    seeds, root = memory / "seeds", memory / "runs"
    shutil.move(history.run_folders, seeds)
    root.mkdir(mode=0o700)
    history.run_folders.symlink_to(root)
    files = [list((seeds / row["id"]).iterdir()) for row in originals]
    for number, run in enumerate(history.runs):
        os.mkdir(f"{root}/{run.id}")
        for file in files[number % len(files)]:
            os.link(file, f"{root}/{run.id}/{file.name}")
