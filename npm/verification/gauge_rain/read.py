"""From a table of gauge readings to rates by station and time, with nothing guessed."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from npm.support.errors import InputError, LimitError
from npm.support.files import PathLike
from npm.support.numbers import parse_duration
from npm.support.quantities import variable_attrs
from npm.support.times import HOUR, format_time
from npm.totals.footprints import Place
from npm.totals.places import places_from
from npm.totals.sheets import open_sheet
from npm.verification.gauge_rain.layouts import WANTED_HEADINGS, Table, is_header, read_table
from npm.verification.gauge_rain.stamps import DATE_ORDERS, parse_stamps, parse_zone

MAX_BYTES = 50_000_000
MAX_VALUES = 50_000_000  # stations times stamps
LONGEST_PERIOD = 6 * HOUR
MAX_MM = 900  # more than has ever fallen in six hours: a code for a missing reading, most likely
_MISSING = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "missing", "m"}
_TRACE = {"t", "tr", "trace"}
_NUMBER = re.compile(r"'?([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*(?:mm)?")

Positions = dict[str, tuple[float, float]]  # longitude and latitude, by the `_key` of a name


def read_gauge_rain(
    path: PathLike,
    stations: PathLike | Sequence[Place] | None = None,
    *,
    time_zone: str | None = None,
    stamp: str | None = None,
    period: str | pd.Timedelta | None = None,
    date_order: str | None = None,
) -> xr.DataArray:
    """Amounts in mm by station and time, as a truth for `npm.verify`.

    Parameters
    ----------
    path
        A UTF-8 table with a row for each reading, for each time, or for each station.
    stations
        Their names and positions, if the table has none: a list of gauges, as for totals.
    time_zone
        "UTC", "+09:00" or "Asia/Seoul", unless the times or their heading state it.
    stamp
        Whether a time is the "start" or the "end" of its period, unless its heading says so.
    period
        Such as "30min" or "3h", at most six hours. By default the regular step between readings.
    date_order
        "dmy", "mdy" or "ymd", for dates such as 04/08/2016 that do not show it.

    Returns
    -------
    `rain(time, station)`, the mean rate in mm/h over `period` from each `time` in UTC, with each station's
    `longitude` and `latitude`. A reading that is absent, blank or negative is NaN.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("kano.csv").write_text("time,Kano\\n2016-08-04 18:00,4\\n2016-08-04 18:30,1\\n")
    >>> stations = [npm.totals.Place.around("Kano", 8.5, 12.0)]
    >>> rain = npm.verification.read_gauge_rain("kano.csv", stations, time_zone="UTC", stamp="end")
    >>> rain.sel(station="Kano").values.tolist()
    [8.0, 2.0]
    """
    if stamp not in (None, "start", "end"):
        raise InputError(f"A stamp is the start or the end of its period, not {stamp!r}.")
    if date_order not in (None, *DATE_ORDERS):
        raise InputError(f"The order of dates is one of {', '.join(DATE_ORDERS)}, not {date_order!r}.")
    stated = None if period is None else parse_duration(period, "the period")
    listed = places_from(stations)
    path = Path(path).expanduser()
    with open_sheet(path, is_header, WANTED_HEADINGS, MAX_BYTES) as sheet:
        table = read_table(sheet)
        positions = _positions(table, listed)
        readings = _of_stations(pd.DataFrame(table.readings), positions)
        times = _times(table, readings, time_zone, date_order)
        amounts = _by_time_and_station(
            readings.assign(time=readings["time"].map(times), amount=_amounts(readings))
        )
        length = _period(amounts, {times[end] - times[start] for start, end in table.spans}, stated)
        amounts = amounts.dropna(how="all")
        if amounts.empty:
            raise InputError("all its readings are missing")
        starts = amounts.index - length if _edge(table, stamp) == "end" else amounts.index
        longitude, latitude = np.array([positions[_key(name)] for name in amounts.columns]).T
    coords = {
        "time": starts.as_unit("ns"),
        "period": ("time", np.full(len(starts), length.as_unit("ns").to_timedelta64())),
        "station": amounts.columns.to_numpy(object),
        "longitude": ("station", longitude),
        "latitude": ("station", latitude),
    }
    rates = (amounts.to_numpy() / (length / HOUR)).astype("f4")
    return xr.DataArray(rates, coords, ("time", "station"), "rain", variable_attrs("rain"))


def _first_lines(readings: pd.DataFrame, column: str) -> dict[str, int]:
    """Each different text in `column`, and the first line that has it."""
    first = readings.drop_duplicates(column)
    return dict(zip(first[column], first["line"], strict=True))


def _times(
    table: Table, readings: pd.DataFrame, time_zone: str | None, order: str | None
) -> dict[str, pd.Timestamp]:
    zone = None if time_zone is None else parse_zone(time_zone)
    if table.in_utc:
        if zone not in (None, parse_zone("UTC")):
            raise InputError(f"its heading says that the times are in UTC, not {time_zone}")
        zone = parse_zone("UTC")
    lines = _first_lines(readings, "time")
    return parse_stamps({end: lines.get(start, 0) for start, end in table.spans} | lines, zone, order)


def _edge(table: Table, stamp: str | None) -> str:
    if table.spans:
        return "start"
    if stamp and table.edge and stamp != table.edge:
        raise InputError(
            f"its heading says that each time is the {table.edge} of its period, not the {stamp}"
        )
    if edge := stamp or table.edge:
        return edge
    raise InputError(
        "it does not say whether a time starts or ends its period. Add --stamp start or --stamp end"
    )


def _amounts(readings: pd.DataFrame) -> pd.Series:
    amounts = {}
    for text, line in _first_lines(readings, "amount").items():
        plain = text.casefold().replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
        if plain in _MISSING:
            amounts[text] = np.nan
        elif plain in _TRACE:
            amounts[text] = 0.0
        elif (found := _NUMBER.fullmatch(plain[:50])) is None:
            raise InputError(f"in line {line}, cannot read the amount {text[:50]!r}. Write it in mm")
        elif (amount := float(found[1].replace(",", "."))) > MAX_MM:
            raise InputError(
                f"in line {line}, {text} mm cannot have fallen. If it marks a gap, leave it blank"
            )
        else:
            amounts[text] = amount if amount >= 0 else np.nan  # -999 and its like
    return readings["amount"].map(amounts).astype(float)


def _by_time_and_station(readings: pd.DataFrame) -> pd.DataFrame:
    stations = readings["station"].unique()
    if len(stations) * readings["time"].nunique() > MAX_VALUES:
        raise LimitError(f"The gauges' stations times their times are more than the limit of {MAX_VALUES:,}.")
    readings = readings.drop_duplicates(["station", "time", "amount"])
    if (again := readings.duplicated(["station", "time"])).any():
        first = readings[again].iloc[0]
        raise InputError(
            f"in line {first['line']}, {first['station']} has a second amount for {format_time(first['time'])}"
        )
    return readings.pivot(index="time", columns="station", values="amount")[stations].sort_index()


def _period(amounts: pd.DataFrame, spans: set[pd.Timedelta], given: pd.Timedelta | None) -> pd.Timedelta:
    """The one length of time that every amount fell in."""
    lengths = spans | {given} if given else spans
    if not lengths:
        lengths = _regular_steps(amounts)
    if len(lengths) > 1:
        listed = " and ".join(f"{length / HOUR:g}" for length in sorted(lengths)[:3])
        raise InputError(
            f"its readings cover, or lie apart by, {listed} hours. Give one period for all with --period, if "
            "the other readings are merely absent; else verify each kind from a file of its own"
        )
    (length,) = lengths
    if length <= pd.Timedelta(0):
        raise InputError("each period must end after it starts")
    if length > LONGEST_PERIOD:
        raise InputError(
            f"its amounts are over {length / HOUR:g} hours. A forecast can be scored only against periods of up "
            "to six hours"
        )
    if (close := np.flatnonzero(amounts.index.diff() < length)).size:
        earlier, later = amounts.index[[close[0] - 1, close[0]]]
        raise InputError(
            f"its periods of {length / HOUR:g} hours overlap, at {format_time(earlier)} and {format_time(later)}"
        )
    return length


def _regular_steps(amounts: pd.DataFrame) -> set[pd.Timedelta]:
    """The usual step of each station, and any shorter one. Longer ones are gaps."""
    steps = set()
    for _, column in amounts.items():
        gaps = column.dropna().index.to_series().diff().dropna()
        if len(gaps):
            steps |= {gaps.min(), gaps.mode().iloc[0]}
    if not steps:
        raise InputError("no station has two readings, to show their period. Say it, as with --period 1h")
    return steps


def _key(name: str) -> str:
    """Two files may write one name in other letter case, or compose its accents differently."""
    return unicodedata.normalize("NFKC", name).casefold()


def _positions(table: Table, listed: Sequence[Place]) -> Positions:
    given = table.positions | {place.name: place.shape.centroid.coords[0] for place in listed}
    positions: Positions = {}
    for name, position in given.items():
        if positions.setdefault(_key(name), position) != position:
            raise InputError(f"there are two positions for {name}")
    return positions


def _of_stations(readings: pd.DataFrame, positions: Positions) -> pd.DataFrame:
    """A column with no position and no number in it holds remarks. Any other needs a position."""
    unplaced = readings["station"].isin(
        [name for name in readings["station"].unique() if _key(name) not in positions]
    )
    others = readings[unplaced]
    measured = others["station"][others["amount"].str.fullmatch(_NUMBER.pattern, case=False)].unique()
    if len(measured) or unplaced.all():
        names = measured if len(measured) else others["station"].unique()
        raise InputError(
            f"no position is known for {', '.join(names[:10])}. Give a list with name, latitude and longitude "
            "as --stations, or delete what is not a station"
        )
    return readings[~unplaced]
