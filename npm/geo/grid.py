"""Regular grids and boxes. Rows always run south to north, and columns west to east."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pyproj
import xarray as xr

from npm.support.errors import InputError, LimitError

LONLAT = "EPSG:4326"
METRES_PER_DEGREE = 111_195.0
MAX_FRAME_CELLS = 50_000_000  # the whole of MERGIR, the largest known format, has 33 million
_TURNS = (-360, 0, 360)


class Box(NamedTuple):
    """Degrees. `west` is in -180..180 and `east` is greater, so past 180 if the box crosses it."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def parse(cls, value: str | Sequence[float]) -> Self:
        """From four numbers or "W,S,E,N", with longitudes in any range."""
        try:
            west, south, east, north = map(float, value.split(",") if isinstance(value, str) else value)
        except (TypeError, ValueError):
            raise InputError(f"A box is four numbers, west,south,east,north, not {value!r}.") from None
        if not -90 <= south < north <= 90:
            raise InputError(
                f"The box has south {south:g} and north {north:g}. The order is west,south,east,north, "
                "with south below north and both in -90..90."
            )
        if not (abs(west) <= 360 and abs(east) <= 540) or west == east:
            raise InputError(f"The box has west {west:g} and east {east:g}; give two different longitudes.")
        start = wrap_longitude(west)
        return cls(start, south, round(start + ((east - west) % 360 or 360), 9), north)

    @classmethod
    def around(cls, longitudes: np.ndarray, latitudes: np.ndarray) -> Self:
        """The narrowest box that holds the points. It has no width if they are one."""
        ordered = np.sort((np.asarray(longitudes, "f8") + 180) % 360 - 180)
        gaps = np.diff(ordered, prepend=ordered[-1] - 360)
        west = float(ordered[gaps.argmax()])
        return cls(west, float(np.min(latitudes)), west + 360 - float(gaps.max()), float(np.max(latitudes)))

    @property
    def area(self) -> float:
        return (self.east - self.west) * (self.north - self.south)

    def overlap(self, other: "Box") -> float:
        """The shared area, in square degrees."""
        wide = sum(
            max(0.0, min(self.east, other.east + turn) - max(self.west, other.west + turn)) for turn in _TURNS
        )
        return wide * max(0.0, min(self.north, other.north) - max(self.south, other.south))

    def widened(self, degrees: float) -> "Box":
        south, north = max(self.south - degrees, -90), min(self.north + degrees, 90)
        west = wrap_longitude(self.west - degrees)
        return Box(west, south, round(west + min(self.east - self.west + 2 * degrees, 360), 9), north)

    def within(self, other: "Box") -> "Box":
        """The part of this box inside `other`, which it must overlap."""
        south, north = max(self.south, other.south), min(self.north, other.north)
        if other.east - other.west >= 360:
            return Box(self.west, south, self.east, north)
        spans = [(max(self.west, other.west + turn), min(self.east, other.east + turn)) for turn in _TURNS]
        west, east = max(spans, key=lambda span: span[1] - span[0])
        return Box(wrap_longitude(west), south, wrap_longitude(west) + east - west, north)

    def lattice(self, points: int) -> tuple[np.ndarray, np.ndarray]:
        """Longitudes and latitudes of `points` x `points` places, from edge to edge."""
        lon, lat = np.linspace(self.west, self.east, points), np.linspace(self.south, self.north, points)
        return np.tile(lon, (points, 1)), np.tile(lat[:, None], points)

    def __str__(self) -> str:
        return ",".join(f"{round(edge, 2):g}" for edge in self)


def wrap_longitude(longitude: float) -> float:
    return round((longitude + 180) % 360 - 180, 9)


def check_frame_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_FRAME_CELLS:
        raise LimitError(f"The grid is {rows} x {columns} cells; the limit is {MAX_FRAME_CELLS:,} a frame.")


@lru_cache(maxsize=32)
def _crs(text: str) -> pyproj.CRS:
    return pyproj.CRS(text)


@lru_cache(maxsize=32)
def _standard_crs(text: str) -> str:
    """One spelling for each projection, so that grids compare and hash alike."""
    crs = _crs(text)
    if crs.is_geographic and not crs.is_derived:
        return LONLAT
    if not crs.is_projected or crs.axis_info[0].unit_conversion_factor != 1:
        raise InputError("The grid is neither in longitude and latitude nor in a projection's metres.")
    return crs.to_wkt()


@lru_cache(maxsize=32)
def transformer(original: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(original, target, always_xy=True)


@dataclass(frozen=True)
class Grid:
    """Cell centres `x0 + dx * column`, `y0 + dy * row`, in degrees or in the projection's metres."""

    x0: float
    y0: float
    dx: float
    dy: float
    nx: int
    ny: int
    crs: str = LONLAT

    @classmethod
    def from_centres(cls, x: np.ndarray, y: np.ndarray, crs: str = LONLAT) -> Self:
        """From ascending, evenly spaced centres."""
        (x0, dx), (y0, dy) = _fit_axis(x, "x"), _fit_axis(y, "y")
        return cls.checked(x0, y0, dx, dy, len(x), len(y), crs)

    @classmethod
    def checked(cls, x0: float, y0: float, dx: float, dy: float, nx: int, ny: int, crs: str) -> Self:
        """From numbers in a file's header, which may be damaged."""
        check_frame_size(ny, nx)
        if not (math.isfinite(x0 + y0 + dx + dy) and min(dx, dy) > 0 and min(nx, ny) >= 2):
            raise InputError(
                f"A grid of {ny} x {nx} cells of {dy:g} x {dx:g} at {x0:g}, {y0:g} is not usable."
            )
        crs = _standard_crs(crs)
        if crs == LONLAT and (y0 < -90.01 or y0 + dy * (ny - 1) > 90.01):
            raise InputError(f"The latitudes run from {y0:g} to {y0 + dy * (ny - 1):g}, past a pole.")
        return cls(wrap_longitude(x0) if crs == LONLAT else x0, y0, dx, dy, nx, ny, crs)

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray | xr.DataTree) -> Self:
        """The grid of a scene's child, a forecast, or one of their fields."""
        crs = data["crs"].attrs["crs_wkt"] if "crs" in data.coords else LONLAT
        return cls.from_centres(np.asarray(data["x"]), np.asarray(data["y"]), crs)

    @classmethod
    def covering(cls, box: Box, step: float) -> Self:
        """The cells with centres inside `box`, of the global lattice with edges at multiples of `step`."""
        west, south = (math.ceil(edge / step - 0.5 - 1e-6) for edge in box[:2])
        east, north = (math.floor(edge / step - 0.5 + 1e-6) for edge in box[2:])
        if east <= west or north <= south:
            raise InputError(f"The area {box} is less than two cells of {step:g} degrees across.")
        x0, y0 = wrap_longitude((west + 0.5) * step), round((south + 0.5) * step, 9)
        return cls(x0, y0, step, step, east - west + 1, north - south + 1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.ny, self.nx

    @property
    def x(self) -> np.ndarray:
        return np.round(self.x0 + self.dx * np.arange(self.nx), 9)

    @property
    def y(self) -> np.ndarray:
        return np.round(self.y0 + self.dy * np.arange(self.ny), 9)

    @property
    def geographic(self) -> bool:
        return self.crs == LONLAT

    @property
    def geostationary(self) -> bool:
        return self.satellite_longitude is not None

    @property
    def satellite_longitude(self) -> float | None:
        """Where the satellite stands, if this is the grid of its own scan."""
        mapping = _grid_mapping(self.crs)
        scanned = mapping.get("grid_mapping_name") == "geostationary"
        return float(mapping["longitude_of_projection_origin"]) if scanned else None

    @property
    def encircles(self) -> bool:
        return self.geographic and abs(self.nx * self.dx - 360) < self.dx / 2

    @property
    def resolution(self) -> float:
        """The side of a cell in degrees, a degree being 111.2 km on a projected grid."""
        side = math.sqrt(self.dx * self.dy)
        return side if self.geographic else side / METRES_PER_DEGREE

    def same_projection(self, other: "Grid") -> bool:
        return self.crs == other.crs or _crs(self.crs) == _crs(other.crs)

    def same_as(self, other: "Grid") -> bool:
        """The same cells, to within the rounding of single-precision coordinates."""
        return self == other or (
            self.shape == other.shape
            and self.same_projection(other)
            and np.allclose(self.x[[0, -1]], other.x[[0, -1]], rtol=0, atol=self.dx / 100)
            and np.allclose(self.y[[0, -1]], other.y[[0, -1]], rtol=0, atol=self.dy / 100)
        )

    def offset_in(self, other: "Grid") -> tuple[int, int] | None:
        """The row and column of `other` at which this grid starts, if its cells continue those of `other`."""
        return _offset(self, other)

    def including(self, other: "Grid") -> "Grid":
        """This grid, grown to take in `other`, whose cells must continue its own."""
        corner = other.offset_in(self)
        assert corner is not None
        row, column = corner
        rows = range(min(row, 0), max(row + other.ny, self.ny))
        return self.subgrid(rows, range(min(column, 0), max(column + other.nx, self.nx)))

    def joined(self, other: "Grid") -> "Grid | None":
        """As `including`; None if the cells of `other` do not continue these, or the two would be too many."""
        if other.offset_in(self) is None:
            return None
        whole = self.including(other)
        overlaps_itself = whole.geographic and whole.nx * whole.dx > 360 + whole.dx / 2
        return None if overlaps_itself or whole.nx * whole.ny > MAX_FRAME_CELLS else whole

    def touches(self, other: "Grid") -> bool:
        """Whether `other` continues this grid's cells, with no gap between the two."""
        corner = other.offset_in(self)
        return corner is not None and -other.ny <= corner[0] <= self.ny and -other.nx <= corner[1] <= self.nx

    def to_lonlat(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Longitude and latitude of points given in this grid's units; NaN off the Earth."""
        if self.geographic:
            return x, y
        lon, lat = transformer(self.crs, LONLAT).transform(x, y)
        return np.where(np.isfinite(lon), lon, np.nan), np.where(np.isfinite(lat), lat, np.nan)

    def lonlat(self) -> tuple[np.ndarray, np.ndarray]:
        """Longitude and latitude of every centre, each (y, x)."""
        return self.to_lonlat(*np.meshgrid(self.x, self.y))

    def locate(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fractional (row, column) of points; whole numbers are centres. NaN if out of the projection."""
        if self.geographic:
            middle = self.x0 + self.dx * (self.nx - 1) / 2
            x, y = (np.asarray(lon) - middle + 180) % 360 - 180 + middle, np.asarray(lat)
        else:
            x, y = transformer(LONLAT, self.crs).transform(lon, lat)
            x, y = np.where(np.isfinite(x), x, np.nan), np.where(np.isfinite(y), y, np.nan)
        return (y - self.y0) / self.dy, (x - self.x0) / self.dx

    def bounds(self) -> Box:
        """The box around the outer edges of the cells."""
        return _bounds(self)

    def subgrid(self, rows: range, columns: range) -> "Grid":
        x0 = round(self.x0 + self.dx * columns.start, 9)
        y0 = round(self.y0 + self.dy * rows.start, 9)
        return replace(
            self, x0=wrap_longitude(x0) if self.geographic else x0, y0=y0, nx=len(columns), ny=len(rows)
        )

    def window(self, box: Box) -> tuple[range, range] | None:
        """The rows and columns that reach into `box`, or None.

        On a grid that circles the Earth the columns may run past `nx`: take them modulo `nx`.
        """
        return _window(self, box)

    def coords(self) -> dict[str, xr.Variable]:
        """`y`, `x` and the CF grid mapping `crs`."""
        names = (
            ("latitude", "longitude")
            if self.geographic
            else ("projection_y_coordinate", "projection_x_coordinate")
        )
        units = ("degrees_north", "degrees_east") if self.geographic else ("m", "m")
        return {
            "y": xr.Variable("y", self.y, {"standard_name": names[0], "units": units[0], "axis": "Y"}),
            "x": xr.Variable("x", self.x, {"standard_name": names[1], "units": units[1], "axis": "X"}),
            "crs": xr.Variable((), np.int32(0), dict(_grid_mapping(self.crs))),
        }


@lru_cache(maxsize=32)
def _grid_mapping(crs: str) -> dict[str, Any]:
    return _crs(crs).to_cf()


@lru_cache(maxsize=256)
def _offset(grid: Grid, other: Grid) -> tuple[int, int] | None:
    if not grid.same_projection(other):
        return None
    x = grid.x[[0, -1]]
    if grid.geographic:
        x += 360 * round((other.x[[0, -1]].mean() - x.mean()) / 360)
    rows, columns = (grid.y[[0, -1]] - other.y0) / other.dy, (x - other.x0) / other.dx
    row, column = round(rows[0]), round(columns[0])
    whole = (row, row + grid.ny - 1, column, column + grid.nx - 1)
    # To a hundredth of a cell, for single-precision coordinates.
    return (row, column) if np.allclose([*rows, *columns], whole, rtol=0, atol=0.01) else None


@lru_cache(maxsize=64)
def _bounds(grid: Grid) -> Box:
    left, bottom = grid.x0 - grid.dx / 2, grid.y0 - grid.dy / 2
    right, top = left + grid.dx * grid.nx, bottom + grid.dy * grid.ny
    if grid.geographic:
        return Box(*(round(edge, 9) for edge in (left, bottom, right, top)))
    lon, lat = grid.to_lonlat(*np.meshgrid(np.linspace(left, right, 201), np.linspace(bottom, top, 201)))
    if np.isnan(lon).all():
        raise InputError("No cell of the grid lies on the Earth.")
    # Measured from the mean direction, so that a grid across 180 degrees stays in one piece.
    middle = np.degrees(np.angle(np.nanmean(np.exp(1j * np.radians(lon)))))
    offsets = (lon - middle + 180) % 360 - 180
    west = wrap_longitude(float(middle + np.nanmin(offsets)))
    width = float(np.nanmax(offsets) - np.nanmin(offsets))
    return Box(west, float(np.nanmin(lat)), west + width, float(np.nanmax(lat)))


@lru_cache(maxsize=64)
def _window(grid: Grid, box: Box) -> tuple[range, range] | None:
    if grid.geographic:
        turns = (360 * math.floor((grid.x0 - grid.dx / 2 - box.west) / 360 + k) for k in (0, 1))
        rows = _reach((box.south - grid.y0) / grid.dy, (box.north - grid.y0) / grid.dy, grid.ny)
        spans = [
            ((box.west + turn - grid.x0) / grid.dx, (box.east + turn - grid.x0) / grid.dx) for turn in turns
        ]
        if grid.encircles:
            west, east = spans[1]
            back = grid.nx if west + 0.5 + 1e-3 >= grid.nx else 0
            columns = _reach(west - back, east - back, 2 * grid.nx)[: grid.nx]
        else:
            columns = max((_reach(*span, grid.nx) for span in spans), key=len)
    else:
        row, column = grid.locate(*box.lattice(201))
        if np.isnan(row).all():
            return None
        rows = _reach(np.nanmin(row), np.nanmax(row), grid.ny)
        columns = _reach(np.nanmin(column), np.nanmax(column), grid.nx)
    return (rows, columns) if rows and columns else None


def _reach(low: float, high: float, size: int) -> range:
    """The cells that overlap the interval between two fractional indices."""
    return range(max(0, math.floor(low + 0.5 + 1e-3)), min(size, math.ceil(high + 0.5 - 1e-3)))


def _fit_axis(centres: np.ndarray, name: str) -> tuple[float, float]:
    """The first centre and the step, freed of single-precision noise where they are round numbers."""
    centres = np.asarray(centres, dtype="f8")
    if len(centres) < 2:
        raise InputError(f"The grid needs at least two cells along {name}.")
    index = np.arange(len(centres))
    start, step = float(centres[0]), float(centres[-1] - centres[0]) / (len(centres) - 1)
    if not step > 0 or not np.abs(centres - start - step * index).max() <= step / 10:
        raise InputError(
            f"The cells are not evenly spaced along {name}. Put the data on a regular grid first."
        )
    neat_start, neat_step = round(start, 4), round(step, 4)
    if np.abs(centres - neat_start - neat_step * index).max() < step / 500:
        return neat_start, neat_step
    return start, step
