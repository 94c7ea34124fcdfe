"""The bridge suite's figures as an SVG: a row for each gateway, and a column of bars for each figure."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

from ...gateways import RELAY, TOWLINE, Gateway
from ...load import Failure
from ...suite import progress
from .footprint import Footprint
from .throughput import Results

_MARGIN = 20
_NAMES = 122
_COLUMN = 160
_LONGEST_BAR = 110
_BAR_HEIGHT = 14
_ROW = 26
_FIRST_ROW = 80

# It has a background of its own, since a page's theme need not be the one that the browser reports.
_STYLE = """\
svg { font: 13px system-ui, sans-serif; fill: #1f2328 }
.card { fill: #fff; stroke: #d1d9e0 } .note { fill: #59636e } .bar { fill: #9aa4af } .ours .bar { fill: #0969da }
.head, .ours { font-weight: 600 }
@media (prefers-color-scheme: dark) {
  svg { fill: #f0f6fc }
  .card { fill: #0d1117; stroke: #3d444d } .note { fill: #9198a1 } .bar { fill: #656c76 } .ours .bar { fill: #4493f8 }
}"""

Column = Mapping[Gateway, float | Failure]


def write(file: Path, results: Results, footprints: Mapping[Gateway, Footprint]) -> None:
    """A failure is only reported, so that the run's figures are still printed."""
    try:
        file.write_text("\n".join(_draw(results, footprints)) + "\n")
    except OSError as error:
        progress(f"bench: the chart was not written: {error}")


def _draw(results: Results, footprints: Mapping[Gateway, Footprint]) -> Iterator[str]:
    ratios: list[Column] = [
        {gateway: each if isinstance(each, Failure) else each.of_relay for gateway, each in outcomes.items()}
        for outcomes in results.values()
    ]
    memory: Column = {gateway: footprint.rss_mib for gateway, footprint in footprints.items()}
    width, height = _left(len(ratios) + 1) + _MARGIN, _FIRST_ROW + _ROW * (len(footprints) - 1) + _MARGIN
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
    yield "<title>Throughput and idle memory of MCP bridges, beside a bare relay</title>"
    yield f"<style>\n{_STYLE}\n</style>"
    yield f'<rect class="card" x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="6"/>'
    yield _text(_left(0), 30, "Calls a second, as a ratio to a bare relay's (more is better)", "head")
    yield _text(_left(len(ratios)), 30, "Idle memory", "head")
    for number, heading in enumerate([*(case.name for case in results), "RSS, MiB (less is better)"]):
        yield _text(_left(number), 52, heading, "note")
    for row, gateway in enumerate(footprints):
        y = _FIRST_ROW + _ROW * row
        yield '<g class="ours">' if gateway is TOWLINE else "<g>"
        yield _text(_MARGIN, y, {RELAY: "bare relay", TOWLINE: "Towline"}.get(gateway, gateway.name))
        for number, column in enumerate(ratios):
            yield _cell(_left(number), y, column[gateway], _largest(ratios), digits=2)
        yield _cell(_left(len(ratios)), y, memory[gateway], _largest([memory]), digits=0)
        yield "</g>"
    yield "</svg>"


def _left(column: int) -> int:
    return _MARGIN + _NAMES + _COLUMN * column


def _largest(columns: Sequence[Column]) -> float:
    return max(value for column in columns for value in column.values() if not isinstance(value, Failure))


def _cell(x: int, y: int, value: float | Failure, largest: float, digits: int) -> str:
    if isinstance(value, Failure):
        return _text(x, y, value.word, "note")
    length = max(1, round(_LONGEST_BAR * value / largest))
    bar = f'<rect class="bar" x="{x}" y="{y + 2 - _BAR_HEIGHT}" width="{length}" height="{_BAR_HEIGHT}"/>'
    return bar + _text(x + length + 5, y, f"{value:.{digits}f}")


def _text(x: int, y: int, words: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f'<text{attribute} x="{x}" y="{y}">{escape(words, quote=False)}</text>'
