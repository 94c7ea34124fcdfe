"""Where `bench/run` leaves what it builds and installs."""

import os
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_RELEASE = _ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"

LAYOUT = _ROOT / "crates/towline/layout.txt"
TOWLINE = _RELEASE / "towline"
AGENT = _RELEASE / "bench-agent"
CROWD = _RELEASE / "bench-crowd"
ECHO = _RELEASE / "bench-echo"
LOAD = _RELEASE / "bench-load"
RELAY = _RELEASE / "bench-relay"
SUBSCRIBERS = _RELEASE / "bench-subscribers"
VIEWER = _RELEASE / "bench-viewer"
NPM_BIN = _ROOT / "target/tools/bench-npm/node_modules/.bin"
CRATES_BIN = _ROOT / "target/tools/bench-crates/bin"
PYPI_BIN = _ROOT / "target/tools/bench-pypi/bin"
