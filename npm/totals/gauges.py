"""Gauge lists, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import shapely

from npm.support.errors import InputError, LimitError
from npm.totals.footprints import Place

MAX_BYTES = 5_000_000
MAX_TITLE_ROWS = 50
HEADINGS = {  # best first
    "name": (
        "name",
        "station name",
        "gauge name",
        "site name",
        "station",
        "gauge",
        "site",
        "station id",
        "id",
    ),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
}
# "west" and "south" are not among these: they would change the sign.
_UNIT_WORDS = {"deg", "degree", "degrees", "decimal", "dd", "n", "e", "north", "east", "wgs84"}
_SUMMARIES = {"total", "totals", "subtotal", "grand total", "sum", "average", "mean"}
_NUMBER = r"\d+(?:[.,]\d*)?|[.,]\d+"
_PLAIN = re.compile(r"-?[0-9]{1,3}(?:\.[0-9]{1,20})?")
_ANGLE = re.compile(
    rf"""(?P<before>[NSEW]?)\s*(?P<sign>[+-]?)\s*(?P<degrees>(?:{_NUMBER})(?:E[+-]?\d+)?)\s*
    (?:[°º]\s*(?:(?P<minutes>{_NUMBER})\s*['\u2032\u2019]\s*(?:(?P<seconds>{_NUMBER})\s*(?:["\u2033\u201d]|''))?)?)?
    \s*(?P<after>[NSEW]?)""",
    re.VERBOSE,
)


def _heading(cell: str) -> str:
    return " ".join(word for word in re.findall(r"[^\W_]+", cell.casefold()) if word not in _UNIT_WORDS)


def _columns(row: list[str]) -> dict[str, list[int]]:
    """For each of our columns that `row` names, where it does so."""
    headings = list(map(_heading, row))
    best = {key: next((name for name in names if name in headings), None) for key, names in HEADINGS.items()}
    return {
        key: [i for i, heading in enumerate(headings) if heading == name]
        for key, name in best.items()
        if name
    }


def _delimiter(text: str) -> str:
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        if any(len(_columns(row)) == len(HEADINGS) for row in islice(rows, MAX_TITLE_ROWS)):
            return delimiter
    raise InputError(f"none of its first {MAX_TITLE_ROWS} rows has the headings name, latitude and longitude")


def parse_angle(text: str, kind: str) -> float:
    """Degrees from 11.85, 11,85, 11.85 N or 11°51'00"N."""
    letters, limit = ("NS", 90) if kind == "latitude" else ("EW", 360)
    if (
        _PLAIN.fullmatch(text) and abs(angle := float(text)) <= limit
    ):  # nearly all are; this is 10 times as fast
        return angle
    cleaned = " ".join(text.upper().replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-").split())
    found = _ANGLE.fullmatch(cleaned.removeprefix("'")) if len(cleaned) < 50 else None
    if found:
        degrees, minutes, seconds = (
            float((found[k] or "0").replace(",", ".")) for k in ("degrees", "minutes", "seconds")
        )
        letter = found["before"] + found["after"]
        if letter in ("", *letters) and not (letter and found["sign"]) and max(minutes, seconds) < 60:
            angle = (degrees + minutes / 60 + seconds / 3600) * (
                -1 if found["sign"] == "-" or letter == letters[1] else 1
            )
            if abs(angle) <= limit:
                return angle
            raise InputError(
                f"the {kind} {text!r} is past {limit} degrees. Check for columns swapped, or in metres"
            )
    raise InputError(f"cannot read the {kind} {text[:50]!r}. Write it in degrees, such as -6.02")


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line. Strictly, or a stray quote would swallow the rows after it."""
    rows = csv.reader(io.StringIO(text), delimiter=_delimiter(text), skipinitialspace=True, strict=True)
    try:
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield rows.line_num, cells
    except csv.Error as error:
        raise InputError(f"in or before line {rows.line_num}, a quote is out of place ({error})") from None


def _gauge(cells: list[str], columns: dict[str, list[int]], width: int) -> tuple[str, float, float]:
    """Its name, longitude and latitude."""
    name, latitude, longitude = (cells[i] if i < len(cells) else "" for (i,) in columns.values())
    if any(cells[width:]):
        raise InputError("it has more cells than headings. Put quotes round values that hold the separator")
    if not name:
        raise InputError("the name is empty")
    if _heading(name) in _SUMMARIES:
        raise InputError(
            f"{name!r} looks like a row of sums, not a gauge. Delete the row, or lengthen the name"
        )
    north = parse_angle(latitude, "latitude")
    return " ".join(name.split()), parse_angle(longitude, "longitude"), north


def _gauges(text: str) -> list[Place]:
    rows = _rows(text)
    header = next(cells for _, cells in rows if len(_columns(cells)) == len(HEADINGS))
    columns = _columns(header)
    width = max(i for i, cell in enumerate(header) if cell) + 1
    if twice := [key for key, found in columns.items() if len(found) > 1]:
        raise InputError(f"it has two columns for the {twice[0]}")
    gauges = []
    for line, cells in rows:
        try:
            if cells != header:
                gauges.append(_gauge(cells, columns, width))
        except InputError as error:
            raise InputError(f"in line {line}, {error}") from None
    if not gauges:
        raise InputError("it lists no gauge")
    names, longitudes, latitudes = zip(*gauges, strict=True)
    return list(map(Place, names, shapely.points(longitudes, latitudes)))


def read_gauges(path: Path) -> list[Place]:
    """A UTF-8 table with columns for name, latitude and longitude. Others are ignored."""
    if path.stat().st_size > MAX_BYTES:
        raise LimitError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB for a list of gauges.")
    try:
        return _gauges(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from None
    except (InputError, csv.Error) as error:
        raise InputError(f"Cannot use {path}: {error}.") from None
