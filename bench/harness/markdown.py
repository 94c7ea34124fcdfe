"""Markdown tables that also read well in a terminal."""

from collections.abc import Sequence


def table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are aligned left and the rest right. Short rows end in empty cells."""
    columns = []
    for number, heading in enumerate(header):
        cells = [row[number] if number < len(row) else "" for row in rows]
        width = max(len(cell) for cell in [heading, "---", *cells])
        if number < labels:
            columns.append([cell.ljust(width) for cell in [heading, "-" * width, *cells]])
        else:
            columns.append([cell.rjust(width) for cell in [heading, "-" * (width - 1) + ":", *cells]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
