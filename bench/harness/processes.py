"""Starts long-lived processes, and sees that nothing they started is left behind."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from . import procfs

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 10


def take_charge() -> None:
    """Adopts orphans, so that even a child in its own session can be found, and makes signals unwind the stack."""
    libc = ctypes.CDLL(None, use_errno=True)
    unused = ctypes.c_ulong(0)
    if libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), unused, unused, unused) != 0:
        raise OSError(ctypes.get_errno(), "can't become a child subreaper")
    for number in _STOP_SIGNALS:
        # A signal that is ignored, as SIGHUP is under nohup, stays ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)


def _environment() -> dict[str, str]:
    """The caller's own Towline settings must not reach the one that is measured."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TOWLINE_")}


@dataclass(frozen=True)
class Tree:
    root: subprocess.Popen[bytes]
    spawned_at: float
    """This is a reading of `time.perf_counter`."""
    older_pids: frozenset[int]

    def pids(self) -> list[int]:
        """Lists the root and its descendants, orphans included. It is right only while no later tree is alive."""
        return procfs.descendants(excluding=self.older_pids)


@contextmanager
def spawn(command: Sequence[str | Path], log: Path) -> Iterator[Tree]:
    """Runs `command` for the length of the block, then sends it SIGTERM and kills what remains of its tree."""
    # Processes that are already here are not this tree's: earlier trees, or the `tee` of `bench/run > >(tee log)`.
    older_pids = frozenset(procfs.descendants())
    root = None
    try:
        with log.open("wb") as output:
            spawned_at = time.perf_counter()
            # Standard input is a pipe that stays open, because supergateway exits at its end.
            root = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=_environment())
        yield Tree(root, spawned_at, older_pids)
    finally:
        with _uninterrupted():
            if root:
                _stop(root)
            _kill_all_but(older_pids)


def _stop(root: subprocess.Popen[bytes]) -> None:
    root.terminate()
    try:
        root.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        root.kill()
        root.wait()
    if root.stdin:
        root.stdin.close()


def _kill_all_but(older_pids: frozenset[int]) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    while (pids := procfs.descendants(excluding=older_pids)) and time.monotonic() < deadline:
        for pid in pids:
            # Only our own unreaped children are signalled, as their ids can't have been reused. The rest become
            # our children when their parents die.
            with suppress(ChildProcessError):
                if os.waitpid(pid, os.WNOHANG)[0] == 0:
                    os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _unwind(number: int, _frame: FrameType | None) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for each in _STOP_SIGNALS:
        signal.signal(each, lambda *_: None)
    raise SystemExit(128 + number)
