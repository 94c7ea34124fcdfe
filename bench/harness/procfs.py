"""What /proc says about processes. Any of them may end while it is being read."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path


def descendants(excluding: Collection[int] = ()) -> list[int]:
    """Lists every process below this one, less those in `excluding` and all below them."""
    children: defaultdict[int, list[int]] = defaultdict(list)
    for name in os.listdir("/proc"):
        if name.isdigit() and int(name) not in excluding:
            with suppress(OSError):
                children[_parent(int(name))].append(int(name))
    found = []
    waiting = children.pop(os.getpid(), [])
    while waiting:
        pid = waiting.pop()
        found.append(pid)
        waiting.extend(children.pop(pid, []))
    return found


def _parent(pid: int) -> int:
    # The program's name is in parentheses and may hold spaces. The state and the parent come after it.
    after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
    return int(after_name.split()[1])


def is_running(pid: int, program: Path) -> bool:
    try:
        return program.samefile(f"/proc/{pid}/exe")
    except OSError:
        return False


def rss_mib(pids: Iterable[int]) -> float:
    """Adds up resident memory. A shared page counts in full for each process."""
    kib = 0
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
                if line.startswith("Rss:"):
                    kib += int(line.split()[1])
    return kib / 1024
