"""Tables for spreadsheets."""

import pandas as pd

from npm.support.files import PathLike, atomic_path


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Plain UTF-8 CSV with no index. Missing values are empty cells."""
    text = {name: table[name].map(_as_text) for name in table.select_dtypes(exclude="number")}
    with atomic_path(path) as partial:
        table.assign(**text).to_csv(partial, index=False, float_format="%.6g")
