"""Generates plans, the same ones each time."""

import random
from pathlib import Path

from ...suite import progress

BYTES = 15_000

_FILES, _ITEMS, _ENTRIES = 8, 8, 24
_CHECKLISTS = ("dor", "dod", "pre-release", "post-release")
_SIGNALS_IN_CHECKLIST = 2
SIGNALS = _FILES // 2 + len(_CHECKLISTS) * _SIGNALS_IN_CHECKLIST + _ENTRIES
"""In each plan, on a line each."""
MATCHING_LINES = SIGNALS + 1
"""The code fence has one more, which only looks like a signal."""

_CODES = ("bb", "br", "tr", "tg", "cf", "cp", "rr", "rc", "dp", "tw", "no", "cq", "ip", "rv", "aa", "PR")
_ROLES = ("developer", "tester", "analyst", "orchestrator")
_TEXT = (
    "the a of to and in for with when each every must should before after menu order cache request queue session "
    "schema migration client server parser token retry timeout index locale render validate store deploy review "
    "reads returns fails keeps slow empty stale concurrent café — `Config::load` `--dry-run` **never** (optional)"
)
_WORDS = _TEXT.split()
_FENCE = """\
```rust
fn price(rows: &[Row], id: usize) -> Result<Money, Error> {
    let row = &rows[id];
    row.price.checked_add(row.tax).ok_or(Error::Overflow)
}
```"""


def write(folder: Path, count: int) -> list[Path]:
    """Makes `folder`, with `count` plans in it."""
    progress(f"writing {count:,} plans")
    folder.mkdir()
    chance = random.Random(0)
    # Choosing whole phrases is several times faster than choosing each word.
    phrases = [" ".join(chance.choices(_WORDS, k=chance.randint(6, 14))).capitalize() for _ in range(5000)]
    files = [folder / f"PRP-{number:05}.md" for number in range(1, count + 1)]
    for file in files:
        file.write_bytes(_plan(file.stem, chance, phrases))
    return files


def entry(code: str, comment: str, role: str = _ROLES[0], minute: int = 59) -> str:
    """A line of the progress section, which comes last in a plan."""
    return f"[{code}] {comment} | {role} | 2026-01-02T10:{minute:02}:00Z\n"


def _plan(name: str, chance: random.Random, phrases: list[str]) -> bytes:
    def phrase(*, signal: bool = False) -> str:
        return chance.choice(phrases) + (f" [{chance.choice(_CODES)}]" if signal else "")

    lines = [f"# {name}: {phrase()}", "", f"> {phrase()}.", "", "## files"]
    lines += [f"- `src/part_{at}.rs` | {phrase(signal=at < _FILES // 2)}" for at in range(_FILES)]
    for title in _CHECKLISTS:
        lines += ["", f"## {title}"]
        lines += [f"- [{chance.choice(' x')}] {phrase(signal=at < _SIGNALS_IN_CHECKLIST)}" for at in range(_ITEMS)]
    lines += ["", "## design", "", _FENCE, "", ""]
    entries = (entry(chance.choice(_CODES), phrase(), chance.choice(_ROLES), at) for at in range(_ENTRIES))
    head, tail = "\n".join(lines).encode(), f"\n\n## progress\n{''.join(entries)}".encode()

    room, prose = BYTES - len(head) - len(tail), bytearray()
    while len(prose) < room:
        prose += f"### {phrase()}\n\n".encode()
        for _ in range(3):
            prose += f"{phrase()}. See [the notes](notes.md).\n".encode()
            prose += "".join(f"{phrase()}. {phrase()}.\n" for _ in range(3)).encode() + b"\n"
    # Cut between lines, so that no character or code span is left open.
    return head + prose[: prose.rindex(b"\n", 0, room)].ljust(room) + tail
