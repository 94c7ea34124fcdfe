"""What /proc says about processes. Any of them may end while it is being read."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Memory:
    rss_mib: float
    pss_mib: float


def descendants(excluding: Collection[int] = ()) -> list[int]:
    """Every process below this one, less those in `excluding` and all below them."""
    children: defaultdict[int, list[int]] = defaultdict(list)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if pid not in excluding:
            with suppress(OSError):
                _state, parent, *_ = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                children[int(parent)].append(pid)
    found = [os.getpid()]
    for pid in found:
        found.extend(children.pop(pid, []))
    return found[1:]


def is_running(pid: int, program: Path) -> bool:
    try:
        return program.samefile(f"/proc/{pid}/exe")
    except OSError:
        return False


def memory(pids: Iterable[int]) -> Memory:
    """The sums over `pids`. RSS counts a shared page in full for each process; PSS divides it among its users."""
    kib = {"Rss:": 0, "Pss:": 0}
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
                name, amount, *_ = line.split()
                if name in kib:
                    kib[name] += int(amount)
    return Memory(kib["Rss:"] / 1024, kib["Pss:"] / 1024)
