"""The hardware that the figures belong to."""

import os
import platform
import re
import time
from pathlib import Path
from statistics import median

from . import serving

_FSYNCS = 100


def describe() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cpu = model[1] if model else platform.machine()
    return f"CPU: {cpu}; cores: {len(os.sched_getaffinity(0))}; kernel: Linux {platform.release()}."


def fsync_ms() -> float:
    """Measures the median time to append a page and sync it, on the disk that has Towline's data."""
    taken = []
    with serving.scratch_folder() as folder, (folder / "probe").open("wb", buffering=0) as file:
        for _ in range(_FSYNCS):
            start = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file)
            taken.append((time.perf_counter() - start) * 1000)
    return median(taken)
