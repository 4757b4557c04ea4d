"""The rain in GRIB files, through ecCodes. Opening reads the headers, and a map is decoded when it is wanted."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from npm.geo.grid import LONLAT, Grid, check_frame_size, transformer
from npm.readers.cf_axes import Order, compact_order, eastward
from npm.readers.cf_units import rain_units
from npm.readers.runs.maps import AMOUNT, MEAN_RATE, RATE, Field, StoredMap
from npm.readers.runs.producers import ECMWF, GFS, Producer
from npm.support.errors import InputError
from npm.support.extras import require
from npm.support.times import HOUR

MAGIC = b"GRIB"
_RAIN = re.compile(
    r"tp|apcp|(avg_)?t?prate|mtpr"
)  # ecCodes' short names for all kinds of precipitation together
_KINDS = {"accum": AMOUNT, "avg": MEAN_RATE, "instant": RATE}
_GFS_PROCESSES = (81, 96)  # NCEP's numbers for its analysis and its forecast
_SPACINGS = {
    "lambert": ("DxInMetres", "DyInMetres"),
    "polar_stereographic": ("DxInMetres", "DyInMetres"),
    "mercator": ("DiInMetres", "DjInMetres"),
}


def _eccodes() -> ModuleType:
    return require("eccodes", "grib")


@contextmanager
def _next_message(file: BinaryIO, headers_only: bool = False) -> Iterator[Any]:
    """ecCodes' handle, or None at the end of the file."""
    handle = _eccodes().codes_grib_new_from_file(file, headers_only)
    try:
        yield handle
    finally:
        if handle is not None:
            _eccodes().codes_release(handle)


class _Layout(NamedTuple):
    grid: Grid
    shape: tuple[int, int]  # as stored, which may repeat a column
    rows: Order
    columns: Order


_LAYOUTS: dict[str, _Layout] = {}  # by the checksum of the grid's description, which a year of files shares


def _read_layout(handle: Any) -> _Layout:
    get = partial(_eccodes().codes_get, handle)
    kind = get("gridType")
    if (
        kind not in ("regular_ll", *_SPACINGS)
        or get("jPointsAreConsecutive")
        or get("alternativeRowScanning")
    ):
        raise InputError(
            f"Its grid ({kind}) is not stored as even rows and columns of longitude and latitude, or of a "
            "projection. Regrid it first."
        )
    nx, ny = get("Ni"), get("Nj")
    check_frame_size(ny, nx)
    x, y = get("longitudeOfFirstGridPointInDegrees"), get("latitudeOfFirstGridPointInDegrees")
    to_east, to_north = -1 if get("iScansNegatively") else 1, 1 if get("jScansPositively") else -1
    if kind == "regular_ll":
        crs, width = LONLAT, (to_east * (get("longitudeOfLastGridPointInDegrees") - x)) % 360 or 360
        xs, columns = eastward(np.linspace(x, x + to_east * width, nx))
        ys = np.linspace(y, get("latitudeOfLastGridPointInDegrees"), ny)
    else:
        crs = get("projString")
        (x, y), (dx, dy) = transformer(LONLAT, crs).transform(x, y), map(get, _SPACINGS[kind])
        xs, ys = x + to_east * dx * np.arange(nx), y + to_north * dy * np.arange(ny)
        xs, columns = np.sort(xs), np.argsort(xs)
    grid = Grid.from_centres(xs, np.sort(ys), crs)
    return _Layout(grid, (ny, nx), compact_order(np.argsort(ys)), compact_order(columns))


@dataclass(frozen=True, eq=False, slots=True)
class _Message:
    path: Path
    offset: int
    length: int
    layout: _Layout
    scale: float  # to mm, or to mm/h for an instant

    def __call__(self, rows: slice, columns: slice) -> np.ndarray:
        eccodes, layout = _eccodes(), self.layout
        with self.path.open("rb") as file:
            file.seek(self.offset)
            message = file.read(self.length)
        if not is_whole_message(message):
            raise InputError("It has changed since it was opened, or is damaged.")
        handle = eccodes.codes_new_from_message(message)
        try:
            eccodes.codes_set(handle, "missingValue", np.inf)  # the default, 9999, could be scaled into rain
            values = eccodes.codes_get_values(handle).reshape(layout.shape)
        finally:
            eccodes.codes_release(handle)
        window = values[np.asarray(layout.rows[rows])][:, np.asarray(layout.columns[columns])]
        return np.where(np.isinf(window), np.nan, window * self.scale)


def is_whole_message(message: bytes) -> bool:
    """Whether these bytes are one GRIB message, from end to end. Edition 1 states its length less plainly."""
    framed = message.startswith(MAGIC) and message.endswith(b"7777")
    return framed and (message[7] != 2 or int.from_bytes(message[8:16]) == len(message))


def _producer(centre: str, process: int) -> Producer | None:
    return ECMWF if centre == "ecmf" else GFS if centre == "kwbc" and process in _GFS_PROCESSES else None


def _stored_map(handle: Any, path: Path) -> StoredMap | None:
    eccodes = _eccodes()
    get = partial(eccodes.codes_get, handle)
    if not _RAIN.fullmatch(get("shortName")) or (kind := _KINDS.get(get("stepType"))) is None:
        return None
    if any(eccodes.codes_is_defined(handle, key) for key in ("probabilityType", "percentileValue")):
        return None
    if (
        eccodes.codes_is_defined(handle, "derivedForecast") and get("derivedForecast") > 1
    ):  # a spread, not a mean
        return None
    if (units := rain_units(get("units"))) is None:
        raise InputError(
            f"Its {get('shortName')} is in {get('units')!r}, which is not a depth or a rate of rain."
        )
    reference_time = pd.Timestamp(f"{get('dataDate'):08}T{get('dataTime'):04}").as_unit("ns")
    eccodes.codes_set(handle, "stepUnits", "m")
    start, end = (pd.Timedelta(minutes=get(key, int)) for key in ("startStep", "endStep"))
    if kind == RATE and units.per is None:  # as ECMWF's `tp` in GRIB 1, which runs from the start
        kind, start = AMOUNT, pd.Timedelta(0)
    if kind != RATE and start == end:
        return None
    scale = units.millimetres
    if units.per and kind != AMOUNT:  # a rate that is accumulated is a depth, whatever its units say
        scale *= (HOUR if kind == RATE else end - start) / units.per
    if (checksum := get("md5GridSection")) not in _LAYOUTS:
        _LAYOUTS[checksum] = _read_layout(handle)
    layout = _LAYOUTS[checksum]
    producer = _producer(get("centre"), get("generatingProcessIdentifier"))
    member = get("number", int) if eccodes.codes_is_defined(handle, "number") else 0
    load = _Message(path, get("offset", int), get("totalLength"), layout, scale)
    field = Field(path, layout.grid, kind, producer, from_weather_model=True)
    return StoredMap(field, reference_time, member, (start, end), load)


def read(path: Path) -> list[StoredMap]:
    """The maps of rain in a file. It may have none, as GFS's first has no amount."""
    maps: list[StoredMap] = []
    size = path.stat().st_size
    with path.open("rb") as file:
        while True:
            with _next_message(file, headers_only=True) as handle:
                if handle is None:
                    return maps
                get = partial(_eccodes().codes_get, handle)
                if get("offset", int) + get("totalLength") > size:
                    raise InputError("It is cut short. Get it again, or move it away.")
                if stored := _stored_map(handle, path):
                    maps.append(stored)
