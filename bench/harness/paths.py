"""Where `bench/run` leaves what it builds and installs."""

import os
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_BUILD = _ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "dist"

LAYOUT = _ROOT / "crates/towline/layout.txt"
TOWLINE = _BUILD / "towline"
AGENT = _BUILD / "bench-agent"
CROWD = _BUILD / "bench-crowd"
ECHO = _BUILD / "bench-echo"
LOAD = _BUILD / "bench-load"
RELAY = _BUILD / "bench-relay"
SUBSCRIBERS = _BUILD / "bench-subscribers"
VIEWER = _BUILD / "bench-viewer"
NPM_BIN = _ROOT / "target/tools/bench-npm/node_modules/.bin"
CRATES_BIN = _ROOT / "target/tools/bench-crates/bin"
PYPI_BIN = _ROOT / "target/tools/bench-pypi/bin"
