"""The three ways to lay out amounts by station and time, each brought to one list of readings, still as text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from npm.support.errors import InputError
from npm.totals.gauges import gauge_columns, gauge_name, lists_gauges, parse_angle
from npm.totals.sheets import SUMMARIES, Row, Sheet, words_of
from npm.verification.gauge_rain.stamps import looks_like_a_time

WANTED_HEADINGS = "a heading for the time, or headings for name, latitude and longitude"
_EDGES = {"start": "start", "starting": "start", "begin": "start", "beginning": "start", "from": "start"}
_EDGES |= {"end": "end", "ending": "end", "to": "end"}
_TIME_WORDS = {"time", "date", "datetime", "timestamp", "hour", *_EDGES}
_TIME_QUALIFIERS = {"utc", "gmt", "z", "local", "period", "of", "and", "valid", "observation"}
_AMOUNT_WORDS = {
    "rain",
    "rainfall",
    "precipitation",
    "precip",
    "prcp",
    "amount",
    "mm",
    "value",
    "total",
    "depth",
}
_POSITIONS = ("latitude", "longitude")


class Reading(NamedTuple):
    line: int
    station: str
    time: str
    amount: str


@dataclass
class Table:
    readings: list[Reading] = field(default_factory=list)
    positions: dict[str, tuple[float, float]] = field(default_factory=dict)  # longitude and latitude
    edge: str | None = None  # "start" or "end", if the time's heading says which its stamps are
    in_utc: bool = False  # the time's heading says so
    spans: set[tuple[str, str]] = field(default_factory=set)  # each start with its end, if it gives both

    def place(self, station: str, latitude: str, longitude: str) -> None:
        position = (parse_angle(longitude, "longitude"), parse_angle(latitude, "latitude"))
        if self.positions.setdefault(station, position) != position:
            raise InputError(
                f"{station} has another position than before. Give each station a name of its own"
            )


def is_header(row: Row) -> bool:
    return lists_gauges(row) or (any(map(_names_a_time, row)) and sum(map(bool, row)) > 1)


def read_table(sheet: Sheet) -> Table:
    header = sheet.header
    table = Table()
    columns = gauge_columns(header)
    times = _TimeColumns(header, table) if any(map(_names_a_time, header)) else None
    if times is None:
        rows = _a_row_for_each_station(sheet, columns, table)
    elif "name" in columns:
        rows = _a_row_for_each_reading(sheet, columns, times, table)
    else:
        rows = _a_row_for_each_time(sheet, times, table)
    table.readings.extend(rows)
    if not table.readings:
        raise InputError("it holds no reading")
    return table


def _names_a_time(cell: str) -> bool:
    words = set(words_of(cell))
    return bool(words & _TIME_WORDS) and words <= _TIME_WORDS | _TIME_QUALIFIERS


class _TimeColumns:
    """One column, or a date and a time of day; and the same again if there are a start and an end."""

    def __init__(self, header: Row, table: Table) -> None:
        self.table = table
        self.indices = [index for index, cell in enumerate(header) if _names_a_time(cell)]
        words = {index: set(words_of(header[index])) for index in self.indices}
        edges = {index: {_EDGES[word] for word in words[index] if word in _EDGES} for index in self.indices}
        dates_first = sorted(self.indices, key=lambda index: "date" not in words[index])
        by_edge = {
            edge: [index for index in dates_first if edges[index] <= {edge}] for edge in ("start", "end")
        }
        stated = [edge for edge in by_edge if {edge} in edges.values()]
        self.stamp = by_edge[stated[0]] if stated else dates_first
        self.end = by_edge["end"] if len(stated) == 2 else None
        if len(self.stamp) > 2 or (len(self.stamp) == 2 and "date" not in words[self.stamp[0]]):
            raise InputError(
                f"it has several columns for the time: {', '.join(header[i] for i in self.stamp)}"
            )
        table.edge = stated[0] if stated else None
        table.in_utc = any(words[index] & {"utc", "gmt", "z"} for index in self.indices)

    def read(self, cells: Row) -> str:
        stamp = self._joined(cells, self.stamp)
        if self.end:
            self.table.spans.add((stamp, self._joined(cells, self.end)))
        return stamp

    @staticmethod
    def _joined(cells: Row, indices: list[int]) -> str:
        parts = [cells[index] for index in indices]
        if len(parts) == 2 and parts[1].isdecimal() and len(parts[1]) <= 2:  # a bare hour
            parts[1] += ":00"
        return " ".join(parts).strip()


def _stations(sheet: Sheet, columns: dict[str, int], table: Table) -> Iterator[tuple[int, str, Row]]:
    """Each row with the name of its station, whose position is noted if the row gives one."""
    names: dict[tuple[str, ...], str] = {}  # a long table repeats each station thousands of times
    for line, cells in sheet.rows:
        given = tuple(cells[index] for index in columns.values())
        if given not in names:
            try:
                names[given] = gauge_name(cells[columns["name"]])
                if set(_POSITIONS) <= set(columns):
                    table.place(names[given], *(cells[columns[key]] for key in _POSITIONS))
            except InputError as error:
                raise InputError(f"in line {line}, {error}") from None
        yield line, names[given], cells


def _a_row_for_each_reading(
    sheet: Sheet, columns: dict[str, int], times: _TimeColumns, table: Table
) -> Iterator[Reading]:
    words = [set(words_of(cell)) for cell in sheet.header]
    amounts = [index for index, found in enumerate(words) if found and found <= _AMOUNT_WORDS]
    if len(amounts) != 1:
        raise InputError(
            f"it needs one column of amounts in millimetres, headed rain_mm. It has: {', '.join(sheet.header)}"
        )
    for line, station, cells in _stations(sheet, columns, table):
        yield Reading(line, station, times.read(cells), cells[amounts[0]])


def _a_row_for_each_station(sheet: Sheet, columns: dict[str, int], table: Table) -> Iterator[Reading]:
    times = [index for index, cell in enumerate(sheet.header) if looks_like_a_time(cell)]
    if not times:
        raise InputError("it has no column headed time, and no headings that are times")
    for line, station, cells in _stations(sheet, columns, table):
        for index in times:
            yield Reading(line, station, sheet.header[index], cells[index])


def _a_row_for_each_time(sheet: Sheet, times: _TimeColumns, table: Table) -> Iterator[Reading]:
    """Rows labelled latitude and longitude may give the positions."""
    stations = {
        index: " ".join(cell.split())
        for index, cell in enumerate(sheet.header)
        if cell and index not in times.indices and " ".join(words_of(cell)) not in SUMMARIES
    }
    if len(set(stations.values())) < len(stations):
        raise InputError("two columns have the name of one station")
    positions: dict[str, Row] = {}
    for line, cells in sheet.rows:
        label = cells[times.indices[0]]
        if not label[:1].isdecimal() and (keys := gauge_columns([label]).keys() & set(_POSITIONS)):
            positions[keys.pop()] = cells
            continue
        time = times.read(cells)
        for index, station in stations.items():
            yield Reading(line, station, time, cells[index])
    if len(positions) == len(_POSITIONS):
        for index, station in stations.items():
            table.place(station, *(positions[key][index] for key in _POSITIONS))
