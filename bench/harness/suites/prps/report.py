"""The prps suite's figures as blocks of Markdown."""

import textwrap

from ...markdown import table
from .plans import BYTES, SIGNALS
from .scanning import FEW, MANY, PATTERN, Scans
from .watching import EDITS, PAUSE_SECONDS, PLANS, Watch

_SCANS = (
    f"A plan has {BYTES:,} bytes and {SIGNALS} signals, with checklists, prose and a code fence. Times run from spawn "
    "to exit, with the plans in the page cache and the output in a file. The scan prints its table and uses up to "
    f"eight cores. The floor, `grep -rE '{PATTERN}'` in the C locale, uses one and parses nothing. The lines that each "
    f"prints are counted every time, and the signals of the {FEW:,} plans once, by `--json`."
)

_EDITS = (
    f"The daemon watches {PLANS:,} plans. Each edit adds a progress line to another of them, and is timed from before "
    "its first write until a Python client has read the `prp-update` with that line, by server-sent events. The kinds "
    f"alternate, with no warm-up, and a pause of {PAUSE_SECONDS[0]} to {PAUSE_SECONDS[1]} s follows each. A read is a "
    "file of the folder that was opened to read, as inotify reports, during the edit or its pause. Listing the folder "
    "and looking at files' metadata are not reads."
)


def figures(scans: Scans, watch: Watch, rounds: int) -> list[str]:
    times = [
        [f"{count:,} plans", f"{it.towline:.3f}", f"{it.grep:.3f}", f"{it.towline / it.grep:.2f}"]
        for count, it in ((FEW, scans.few), (MANY, scans.many))
    ]
    kinds = watch.edits.values()
    edits = [
        ["to a subscriber, p50, ms", *(f"{it.p50_ms:.1f}" for it in kinds)],
        ["to a subscriber, longest, ms", *(f"{it.longest_ms:.1f}" for it in kinds)],
        ["reads of the edited file, mean", *(f"{it.own_reads:.1f}" for it in kinds)],
        ["reads of other files, in all", *(f"{it.other_reads:,}" for it in kinds)],
    ]
    return [
        table([f"Scan, median of {rounds}", "Towline, s", "grep, s", "Ratio"], times),
        textwrap.fill(_SCANS, 120),
        table([f"{EDITS} edits of each kind", *watch.edits], edits),
        textwrap.fill(f"{_EDITS} A page's fsync takes {watch.fsync_ms:.2f} ms on this disk.", 120),
    ]
