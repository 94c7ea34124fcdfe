"""A new PostgreSQL server on loopback. The harness starts it, so that it is in the same network namespace."""

import errno
import os
import pwd
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ... import processes, serving
from ...errors import BenchError
from ...serving import HOST

_START_SECONDS = 30
_POLL_SECONDS = 0.02
# The simple protocol logs "statement" and the extended one "execute". A tab continues an entry.
_STATEMENT = re.compile(r"^LOG:  (?:statement|execute [^:]*): (.*(?:\n\t.*)*)", re.MULTILINE)
_LITERAL = re.compile(r"'[^']*'|(?<![$\w])\d+")


@dataclass(frozen=True)
class Postgres:
    url: str
    log: Path

    @contextmanager
    def statements(self, counts: Counter[str]) -> Iterator[None]:
        """Adds those logged during the block to `counts`, by kind: their text without its literals."""
        with self.log.open(errors="replace") as log:
            log.seek(0, os.SEEK_END)
            yield
            counts.update(_LITERAL.sub("?", " ".join(text.split())) for text in _STATEMENT.findall(log.read()))


@contextmanager
def serve(*, log_statements: bool) -> Iterator[Postgres]:
    if "POSTGRES_BIN" not in os.environ:
        raise BenchError("POSTGRES_BIN must name the folder of PostgreSQL's programs; bench/run sets it")
    programs = Path(os.environ["POSTGRES_BIN"])
    port = serving.free_port()
    settings = {
        "listen_addresses": HOST,
        "port": port,
        "unix_socket_directories": "",
        "fsync": "on",
        "synchronous_commit": "on",
        "log_line_prefix": "",
        "log_parameter_max_length": 0,
        "log_statement": "all" if log_statements else "none",
    }
    with serving.scratch_folder() as folder:
        as_owner = [*_hand_over(folder), "env", f"--chdir={folder}"]
        log = folder / "log"
        initdb = ["--username=towline", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        with processes.spawn([*as_owner, programs / "initdb", "-D", "data", *initdb], log) as tree:
            try:
                if tree.root.wait(_START_SECONDS) != 0:
                    raise _error("initdb failed", log)
            except subprocess.TimeoutExpired:
                raise _error("initdb did not finish", log) from None
        options = [f"--{name}={value}" for name, value in settings.items()]
        with processes.spawn([*as_owner, programs / "postgres", "-D", "data", *options], log) as tree:
            while b"ready to accept connections" not in log.read_bytes():
                if tree.root.poll() is not None or time.perf_counter() - tree.spawned_at > _START_SECONDS:
                    raise _error("it did not start", log)
                time.sleep(_POLL_SECONDS)
            yield Postgres(f"postgres://towline@{HOST}:{port}/postgres", log)


def _hand_over(folder: Path) -> list[str]:
    """PostgreSQL refuses to run as root. Gives `folder` to another user, and returns what runs a command as them."""
    if os.geteuid() != 0:
        return []
    nobody = pwd.getpwnam("nobody")
    try:
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        # An ordinary user who is root only in the harness's namespace, where no other user exists.
        return ["unshare", "--user", "--"]
    return ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups", "--"]


def _error(problem: str, log: Path) -> BenchError:
    return BenchError(f"PostgreSQL: {problem}\n{log.read_text(errors='replace').strip()}")
