"""The bridge suite's figures as an SVG: a row for each gateway, and a column of bars for each figure."""

import sys
from html import escape
from pathlib import Path

from .footprint import Footprint
from .throughput import CASES, Failure, Results, ratio

_MARGIN = 20
_NAMES_WIDTH = 122
_COLUMN_WIDTH = 160
_LONGEST_BAR = 110
_BAR_HEIGHT = 14
_ROW_HEIGHT = 26
_FIRST_ROW = 80
_MEMORY_COLUMN = len(CASES)
_LABELS = {"relay": "bare relay", "towline": "Towline"}

# It has a background of its own, since a page's theme need not be the one that the browser reports.
_STYLE = """\
svg { font: 13px system-ui, sans-serif; fill: #1f2328 }
.card { fill: #fff; stroke: #d1d9e0 } .note { fill: #59636e } .bar { fill: #9aa4af } .ours .bar { fill: #0969da }
.head, .ours { font-weight: 600 }
@media (prefers-color-scheme: dark) {
  svg { fill: #f0f6fc }
  .card { fill: #0d1117; stroke: #3d444d } .note { fill: #9198a1 } .bar { fill: #656c76 } .ours .bar { fill: #4493f8 }
}"""


def write(file: Path, results: Results, footprints: dict[str, Footprint]) -> None:
    """A failure is only reported, so that the run's figures are still printed."""
    try:
        file.write_text("\n".join(_draw(results, footprints)) + "\n")
    except OSError as error:
        print(f"bench: the chart was not written: {error}", file=sys.stderr)


def _draw(results: Results, footprints: dict[str, Footprint]) -> list[str]:
    largest_ratio = max(ratio(results[case], name, "relay") or 0 for case in CASES for name in footprints)
    largest_mib = max(footprint.rss_mib for footprint in footprints.values())
    lines = _frame(len(footprints))
    for row, (name, footprint) in enumerate(footprints.items()):
        y = _FIRST_ROW + _ROW_HEIGHT * row
        lines.append('<g class="ours">' if name == "towline" else "<g>")
        lines.append(_text(_MARGIN, y, _LABELS.get(name, name)))
        for column, case in enumerate(CASES):
            outcome = results[case][name]
            if isinstance(outcome, Failure):
                lines.append(_text(_left(column), y, outcome.word, "note"))
            elif of_relay := ratio(results[case], name, "relay"):
                lines.append(_bar(_left(column), y, of_relay / largest_ratio, f"{of_relay:.2f}"))
        lines.append(_bar(_left(_MEMORY_COLUMN), y, footprint.rss_mib / largest_mib, f"{footprint.rss_mib:.0f}"))
        lines.append("</g>")
    lines.append("</svg>")
    return lines


def _frame(rows: int) -> list[str]:
    """Opens the picture, and draws its background and headings."""
    width = _left(_MEMORY_COLUMN + 1) + _MARGIN
    height = _FIRST_ROW + _ROW_HEIGHT * (rows - 1) + _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        "<title>Throughput and idle memory of MCP bridges, beside a bare relay</title>",
        f"<style>\n{_STYLE}\n</style>",
        f'<rect class="card" x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="6"/>',
        _text(_left(0), 30, "Calls a second, as a ratio to a bare relay's (more is better)", "head"),
        _text(_left(_MEMORY_COLUMN), 30, "Idle memory", "head"),
    ]
    for column, case in enumerate(CASES):
        lines.append(_text(_left(column), 52, case.name, "note"))
    lines.append(_text(_left(_MEMORY_COLUMN), 52, "RSS, MiB (less is better)", "note"))
    return lines


def _left(column: int) -> int:
    return _MARGIN + _NAMES_WIDTH + _COLUMN_WIDTH * column


def _bar(x: int, y: int, fraction: float, label: str) -> str:
    length = max(1, round(_LONGEST_BAR * fraction))
    bar = f'<rect class="bar" x="{x}" y="{y + 2 - _BAR_HEIGHT}" width="{length}" height="{_BAR_HEIGHT}"/>'
    return bar + _text(x + length + 5, y, label)


def _text(x: int, y: int, words: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f'<text{attribute} x="{x}" y="{y}">{escape(words, quote=False)}</text>'
