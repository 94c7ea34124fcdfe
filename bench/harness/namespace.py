"""Moves the harness into a network namespace that has only loopback."""

import fcntl
import os
import socket
import struct
import subprocess
import sys

_OUTER = "TOWLINE_BENCH_OUTER_NAMESPACE"
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def isolated() -> bool:
    """Whether `enter` has moved this process."""
    return _OUTER in os.environ and os.environ[_OUTER] != _current()


def enter() -> None:
    """Starts this program again inside a new namespace. Returns once there, or if none can be made."""
    if isolated():
        _raise_loopback()
        return
    unshare = ["unshare", "--net"]
    if os.geteuid() != 0:
        unshare += ["--user", "--map-root-user"]
    unshare.append("--")
    # There is no way back after `exec`, so a child tries every step first.
    rehearsal = [*unshare, sys.executable, "-P", "-m", __name__]
    try:
        trial = subprocess.run(rehearsal, check=False, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    else:
        if trial.returncode == 0:
            command = [*unshare, sys.executable, *sys.orig_argv[1:]]
            os.execvpe(command[0], command, {**os.environ, _OUTER: _current()})
        problem = trial.stderr.strip().rpartition("\n")[2]
    print(f"bench: running without a network namespace: {problem}", file=sys.stderr)


def _current() -> str:
    return os.readlink("/proc/self/ns/net")


def _raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


if __name__ == "__main__":
    _raise_loopback()
