"""Markdown in which users' text stays text."""

import math
import re
from collections.abc import Sequence


def escaped(text: str) -> str:
    """`text` on one line, with nothing that Markdown would take for markup."""
    return re.sub(r"([\\`*_|<>\[\]&$~])", r"\\\1", " ".join(text.split()))


def number(value: float, form: str = ".3f") -> str:
    """`value` in the format `form`, for a cell of a table. NaN is n/a."""
    return "n/a" if math.isnan(value) else format(value, form)


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading. Cells are padded, so that it reads well as plain text too."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    padded = [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]
    padded.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
