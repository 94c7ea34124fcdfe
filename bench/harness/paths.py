"""Where `bench/run` leaves what it builds and installs."""

import os
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_TARGET = _ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
_PROFILE = os.environ.get("BENCH_PROFILE") or "dist"
_BUILD = _TARGET / ("debug" if _PROFILE == "dev" else _PROFILE)

TOWLINE = _BUILD / "towline"
ECHO = _BUILD / "bench-echo"
FILL = _BUILD / "bench-fill"
LOAD = _BUILD / "bench-load"
RELAY = _BUILD / "bench-relay"
VIEWER = _BUILD / "bench-viewer"
NPM_BIN = _ROOT / "target/tools/bench-npm/node_modules/.bin"
CRATES_BIN = _ROOT / "target/tools/bench-crates/bin"
PYPI_BIN = _ROOT / "target/tools/bench-pypi/bin"
