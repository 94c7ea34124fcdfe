"""The runs suite's figures as blocks of Markdown."""

import tempfile

from ...markdown import table
from ...suite import Options
from .memory import LIVE_RUNS, Keepers, Stall
from .speed import BULK, FIRST, Speeds, Spread

_SPEED_LEGEND = """\
One client times them all, and each runs the command with `sh -c`. The clock starts before the TCP connect, or
for the pipe before the spawn. websocketd starts the command on connect; Towline is sent `execute`, with a key,
straight after the handshake, and records the run. First output is the first message that holds any. The rate is
the command's own bytes (1 MB is 1,000,000) over the time to Towline's final status, websocketd's close or the
pipe's end. Output is decoded, and compared byte for byte, after the clock stops."""

_MEMORY_LEGEND = """\
Each was measured once, on a new daemon. The viewer reads as far as the status `RUNNING` and then nothing; the
run's length and SHA-256 are checked. Each live run has printed a line and sleeps. Private memory is
`Private_Clean` plus `Private_Dirty` of `smaps_rollup`."""


def speeds(figures: Speeds, options: Options) -> list[str]:
    method = (
        f"Medians of interleaved rounds: {options.rounds}, each the median of up to {FIRST.repeats} runs of "
        f"`{FIRST.command}` (after a warm-up round) or {BULK.repeats} of `{BULK.command}`, "
        f"starting none after {options.seconds:g} s."
    )
    header = ["Runner", f"First output of `{FIRST.command}`, ms", "Rounds", f"`{BULK.command}`, MB/s", "Rounds"]
    rows = [
        [contender.name, *_cells(first_ms), *_cells(figures.mb_per_s[contender])]
        for contender, first_ms in figures.first_ms.items()
    ]
    folder = tempfile.gettempdir()
    fsync = f"A 4 KiB append and its fsync take {figures.fsync_ms:.2f} ms in {folder}, where Towline's data is."
    return [method, table(header, rows), fsync, _SPEED_LEGEND]


def footprint(stall: Stall, keepers: Keepers) -> list[str]:
    flood, live = "1 GB past a stalled viewer", f"{LIVE_RUNS} live runs"
    rows = [
        [flood, "the daemon's RSS before, MiB", f"{stall.idle_rss_mib:.1f}"],
        [flood, "the daemon's peak RSS, MiB", f"{stall.peak_rss_mib:.1f}"],
        [flood, "time until the run completed, s", f"{stall.seconds:.1f}"],
        [live, "a keeper's private memory, median, MiB", f"{keepers.median_mib:.2f}"],
        [live, "a keeper's private memory, largest, MiB", f"{keepers.largest_mib:.2f}"],
        [live, "the daemon's RSS, MiB", f"{keepers.daemon_rss_mib:.1f}"],
    ]
    return [table(["Case", "Figure", "Towline"], rows, labels=2), _MEMORY_LEGEND]


def _cells(spread: Spread) -> list[str]:
    return [f"{spread.median:.2f}", f"{spread.lowest:.2f} to {spread.highest:.2f}"]
