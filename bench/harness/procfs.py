"""What /proc says about processes. Any of them may end while it is being read."""

import ctypes
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Memory:
    rss_mib: float
    pss_mib: float


def parent(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])


def descendants(excluding: Collection[int] = ()) -> list[int]:
    """Every process below this one, less those in `excluding` and all below them."""
    children: defaultdict[int, list[int]] = defaultdict(list)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if pid not in excluding:
            with suppress(OSError):
                children[parent(pid)].append(pid)
    found = [os.getpid()]
    for pid in found:
        found.extend(children.pop(pid, []))
    return found[1:]


def is_running(pid: int, program: Path) -> bool:
    try:
        return program.samefile(f"/proc/{pid}/exe")
    except OSError:
        return False


def cpu_seconds(pid: int) -> float:
    """User and system time, of all its threads. Its CPU clock is read, since /proc rounds to ticks of 10 ms."""
    clock = ctypes.c_int()
    if number := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(number, os.strerror(number))
    return time.clock_gettime(clock.value)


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


def peak_rss_mib(pid: int) -> float:
    return _sum_mib(Path(f"/proc/{pid}/status"), "VmHWM:")


def private_mib(pid: int) -> float:
    """The resident pages that no other process maps."""
    return _sum_mib(Path(f"/proc/{pid}/smaps_rollup"), "Private_Clean:", "Private_Dirty:")


def _sum_mib(file: Path, *names: str) -> float:
    kib = [int(line.split()[1]) for line in file.read_text().splitlines() if line.startswith(names)]
    if len(kib) != len(names):
        raise ProcessLookupError(f"{file} lacks {' or '.join(names)}")  # as a zombie's does
    return sum(kib) / 1024
