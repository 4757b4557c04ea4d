"""Tables of text, as spreadsheets save them: any separator, with titles above and blank rows between."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from npm.support.errors import InputError, LimitError
from npm.support.files import PathLike

SUFFIXES = (".csv", ".tsv", ".txt")
MAX_TITLE_ROWS = 50
SUMMARIES = {"total", "totals", "subtotal", "grand total", "sum", "average", "mean"}

Row = list[str]


def is_table(path: PathLike) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def words_of(cell: str) -> list[str]:
    """In lower case, with no punctuation: "Lat_(°N)" gives "lat" and "n"."""
    return re.findall(r"[^\W_]+", cell.casefold())


@dataclass(frozen=True)
class Sheet:
    header: Row  # up to its last heading
    rows: Iterator[tuple[int, Row]]  # each with its line, and as long as the header


@contextmanager
def open_sheet(path: Path, is_header: Callable[[Row], bool], wanted: str, max_bytes: int) -> Iterator[Sheet]:
    """The table under the first row that `is_header`, which `wanted` puts in words. Errors name the file."""
    try:
        if path.stat().st_size > max_bytes:
            raise LimitError(f"{path} is larger than the limit of {max_bytes // 10**6} MB for such a table.")
        text = path.read_text(encoding="utf-8-sig")
        rows = _rows(text, _delimiter(text, is_header, wanted))
        header = next(cells for _, cells in rows if is_header(cells))
        header = header[: max(index for index, cell in enumerate(header) if cell) + 1]
        yield Sheet(header, _under(header, rows))
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"Cannot use {path}: {error}.") from None


def _delimiter(text: str, is_header: Callable[[Row], bool], wanted: str) -> str:
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        if any(is_header([cell.strip() for cell in row]) for row in islice(rows, MAX_TITLE_ROWS)):
            return delimiter
    raise InputError(f"none of its first {MAX_TITLE_ROWS} rows has {wanted}")


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, Row]]:
    """Each row that is not blank, with its line. Strictly, or a stray quote would swallow the rows after it."""
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield rows.line_num, cells
    except csv.Error as error:
        raise InputError(f"in or before line {rows.line_num}, a quote is out of place ({error})") from None


def _under(header: Row, rows: Iterator[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    width = len(header)
    for line, cells in rows:
        if len(cells) != width:
            if any(cells[width:]):
                raise InputError(
                    f"in line {line}, it has more cells than headings. Put quotes round values that hold the separator"
                )
            cells = (cells + [""] * width)[:width]
        if cells != header:  # files that were joined repeat it
            yield line, cells
