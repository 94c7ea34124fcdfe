"""Writes `crates/towline/layout.txt`: the functions that a daemon which only bridges runs, for the linker to gather."""

import re
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from . import load, paths, serving
from .api import Api
from .gateways import TOWLINE
from .handshake import idle_session

# A name without its hash stands for every instance of a generic function. Where that would bring more unused code than
# this, the hashes stay. They hold for one compiler and one Cargo.lock, so the plain names follow as a fallback.
_SPARSE_BYTES = 2 << 10
# The daemon's own timers have all fired by then.
_TIMERS_SECONDS = 1.5
_CALLGRIND = ("valgrind", "--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no")


def write() -> None:
    sizes = _sizes()
    keeper, daemon = _trace(_start)
    groups = {
        "A keeper": keeper,
        "A call": _trace(_call, "--instr-atstart=no")[1],
        "The daemon's start": daemon,
        "The first request to any other route": _trace(_probe)[1],
    }
    used = set[str]().union(*groups.values()) & sizes.keys()
    unused: Counter[str] = Counter()
    for symbol in sizes.keys() - used:
        unused[_pattern(symbol)] += sizes[symbol]

    def name(symbol: str) -> str:
        return symbol if unused[_pattern(symbol)] > _SPARSE_BYTES else _pattern(symbol)

    named = {title: set(map(name, symbols & used)) for title, symbols in groups.items()}
    lines, placed = ["# Written by `bench/run --layout`, and read by build.rs."], set[str]()
    for title, names in (*named.items(), ("Fallbacks", set(map(_pattern, used)))):
        lines += ["", f"# {title}", *sorted(names - placed)]
        placed |= names
    paths.LAYOUT.write_text("\n".join(lines) + "\n")


def _start(instance: serving.Instance) -> None:
    with idle_session(instance) as session:
        session.exchange("hello", id=3, method="tools/call", params={"name": "echo", "arguments": {"text": "hello"}})
        time.sleep(_TIMERS_SECONDS)


def _probe(instance: serving.Instance) -> None:
    with closing(Api(instance)) as api:
        api.read("/readyz")
        api.read("/health")


def _call(instance: serving.Instance) -> None:
    with idle_session(instance):
        subprocess.run(
            ["callgrind_control", "--instr=on", str(instance.tree.root.pid)], check=True, capture_output=True
        )
        sample = load.run(instance, 4, 64, 0.5)
        if isinstance(sample, load.Failure):
            raise instance.error(f"under valgrind: {sample.reason}")


def _trace(work: Callable[[serving.Instance], None], *options: str) -> tuple[set[str], set[str]]:
    """The symbols that the keeper and the daemon run, from a first start through `work` to their end."""
    with serving.scratch_folder() as folder:
        children = ["--trace-children=yes", f"--trace-children-skip={paths.ECHO}"]
        valgrind = [*_CALLGRIND, *children, *options, f"--callgrind-out-file={folder}/%p.trace"]
        gateway = replace(TOWLINE, command=lambda port, place: [*valgrind, *TOWLINE.command(port, place)])
        with serving.serve(gateway, folder) as instance:
            work(instance)
        own = folder / f"{instance.tree.root.pid}.trace"
        return _symbols(set(folder.glob("*.trace")) - {own}), _symbols([own])


def _symbols(traces: Iterable[Path]) -> set[str]:
    return {name for trace in traces for name in re.findall(r"^fn=([^'\n]+)", trace.read_text(), re.MULTILINE)}


def _sizes() -> dict[str, int]:
    table = subprocess.run(["nm", "--print-size", paths.TOWLINE], check=True, capture_output=True, text=True).stdout
    return {name: int(size, 16) for size, name in re.findall(r"^\w+ (\w+) [tTW] (\S+)$", table, re.MULTILINE)}


def _pattern(symbol: str) -> str:
    """Without the hashes, which change with every build and compiler."""
    if symbol.startswith("_ZN"):
        return re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol)
    if symbol.startswith("_R"):
        return re.sub(r"Cs[0-9A-Za-z]{10,11}_", "Cs*_", symbol.partition(".")[0]) + "*"
    return symbol
