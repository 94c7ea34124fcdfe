"""Markdown tables that also read well in a terminal."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are aligned left and the rest right. Short rows end in empty cells."""
    lines = [[*row, *[""] * (len(header) - len(row))] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (width - 1) + ("-" if at < labels else ":") for at, width in enumerate(widths)])

    def render(line: list[str]) -> str:
        cells = (cell.ljust(widths[at]) if at < labels else cell.rjust(widths[at]) for at, cell in enumerate(line))
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(render, lines))
