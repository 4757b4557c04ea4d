"""Tables for spreadsheets."""

import re

import numpy as np
import pandas as pd

from npm.support.files import PathLike, atomic_path

ROWS_AT_ONCE = 100_000
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Plain UTF-8 CSV with no index. Missing values are empty cells, and text never becomes a formula.

    Tables of totals repeat a few values many times. Formatting each only once is several times as fast as
    `DataFrame.to_csv`.

    Parameters
    ----------
    table
        Its numbers are written to six significant figures.
    path
        The file, which replaces an earlier one only once it is whole.

    Examples
    --------
    >>> import pandas as pd
    >>> npm.csv_files.write_csv(pd.DataFrame({"name": ["=SUM(A1)"], "rain_mm": [4.77]}), "totals.csv")
    >>> open("totals.csv").read().split()
    ['name,rain_mm', "'=SUM(A1),4.77"]
    """
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(",".join(map(_cell, table.columns)) + "\n")
        columns = [_cells(column) for _, column in table.items()]
        for first in range(0, len(table), ROWS_AT_ONCE):
            rows = zip(*(column[first : first + ROWS_AT_ONCE].tolist() for column in columns), strict=True)
            # A row of one empty cell is quoted, or it would be skipped as a blank line.
            file.write("\n".join([line or '""' for line in map(",".join, rows)]) + "\n")


def _cells(column: pd.Series) -> np.ndarray:
    codes, values = pd.factorize(column)
    if column.dtype.kind == "f":
        texts = [f"{value:.6g}" for value in values.tolist()]
    else:
        texts = [_cell(value) for value in values.tolist()]
    return np.array([*texts, ""], object)[codes]  # a missing value has the code -1


def _cell(value: object) -> str:
    text = str(value)
    if isinstance(value, str) and text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"  # a spreadsheet would run it
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
