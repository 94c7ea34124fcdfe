"""The hardware that the figures belong to."""

import os
import platform
import re
from pathlib import Path


def describe() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cpu = model[1] if model else platform.machine()
    return f"CPU: {cpu}; cores: {len(os.sched_getaffinity(0))}; kernel: Linux {platform.release()}."
