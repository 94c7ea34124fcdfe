"""Which files of a folder are read, as inotify tells. It does not say by whom, so the harness must only write there."""

import ctypes
import os
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ...errors import BenchError

_IN_CLOSE_NOWRITE = 0x10
_IN_OPEN = 0x20
_HEADER = struct.Struct("iIII")


@dataclass(frozen=True)
class Readers:
    descriptor: int

    def take(self) -> Counter[str]:
        """How often each file was opened to read since the last call. The kernel keeps only the first thousands."""
        names: Counter[str] = Counter()
        with suppress(BlockingIOError):
            while events := os.read(self.descriptor, 1 << 16):
                at = 0
                while at < len(events):
                    _, mask, _, length = _HEADER.unpack_from(events, at)
                    at += _HEADER.size + length
                    # The folder's own events have no name.
                    if mask & _IN_CLOSE_NOWRITE and length:
                        names[os.fsdecode(events[at - length : at].rstrip(b"\0"))] += 1
        return names


@contextmanager
def watch(folder: Path) -> Iterator[Readers]:
    libc = ctypes.CDLL(None, use_errno=True)

    def checked(result: int) -> int:
        if result < 0:
            raise BenchError(f"can't watch {folder} with inotify: {os.strerror(ctypes.get_errno())}")
        return result

    descriptor = checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
    try:
        # Equal events in a row are merged, so the opens are there to keep the closes apart.
        checked(libc.inotify_add_watch(descriptor, bytes(folder), _IN_OPEN | _IN_CLOSE_NOWRITE))
        yield Readers(descriptor)
    finally:
        os.close(descriptor)
