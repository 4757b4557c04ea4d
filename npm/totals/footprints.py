"""The cells of a grid that a gauge, a town or a basin takes, and the mean over them."""

from dataclasses import dataclass

import numpy as np
import pyproj
import shapely
import xarray as xr

from npm.forecasts.amounts import forecast_totals
from npm.geo.grid import Grid

EARTH = pyproj.Geod(ellps="WGS84")
LONGEST_EDGE = 0.05  # degrees; longer edges would bend when they are projected


@dataclass(frozen=True)
class Place:
    """A point, or an area, in degrees of longitude and latitude."""

    name: str
    shape: shapely.Geometry

    @classmethod
    def around(cls, name: str, longitude: float, latitude: float, radius_km: float = 0) -> "Place":
        if not radius_km:
            return cls(name, shapely.Point(longitude, latitude))
        bearings = np.arange(0.0, 360.0, 7.5)
        each = np.ones_like(bearings)
        lon, lat, _ = EARTH.fwd(longitude * each, latitude * each, bearings, 1000 * radius_km * each)
        return cls(name, shapely.Polygon(np.column_stack([np.unwrap(lon, period=360), lat])))

    @property
    def area_km2(self) -> float:
        if not self.shape.area:
            return 0.0
        outline = shapely.orient_polygons(self.shape.segmentize(LONGEST_EDGE))
        return abs(EARTH.geometry_area_perimeter(outline)[0]) / 1e6


@dataclass(frozen=True)
class Footprint:
    rows: np.ndarray
    columns: np.ndarray
    shares: np.ndarray  # of the whole place; they add up to less than 1 if it leaves the grid

    def mean(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The area mean of `values` (..., y, x) where it is known, and the share of the place that is so."""
        cells = values[..., self.rows, self.columns]
        coverage = np.asarray(np.isfinite(cells) @ self.shares)
        mean = np.full(coverage.shape, np.nan)
        np.divide(np.nan_to_num(cells) @ self.shares, coverage, out=mean, where=coverage > 0)
        return mean, coverage.clip(max=1)


NOWHERE = Footprint(np.array([], int), np.array([], int), np.array([]))


def cell_at(grid: Grid, longitude: float, latitude: float) -> tuple[int, int] | None:
    """The row and column of the cell that holds a point, or None off the grid."""
    row, column = np.floor(np.array(grid.locate(np.array(longitude), np.array(latitude))) + 0.5 + 1e-9)
    return (int(row), int(column)) if 0 <= row < grid.ny and 0 <= column < grid.nx else None


def wettest_cell(forecast: xr.Dataset) -> tuple[float, float]:
    """The longitude and latitude of the largest forecast total."""
    grid, totals = Grid.of(forecast), np.nan_to_num(forecast_totals(forecast).values[-1], nan=-1)
    row, column = np.unravel_index(totals.argmax(), grid.shape)
    longitude, latitude = grid.to_lonlat(grid.x[column], grid.y[row])
    return float(longitude), float(latitude)


def footprint(place: Place, grid: Grid) -> Footprint:
    """A point takes the cell that holds it. An area takes each cell by the ground that they share."""
    if isinstance(place.shape, shapely.Point):
        cell = cell_at(grid, place.shape.x, place.shape.y)
        return Footprint(np.array([cell[0]]), np.array([cell[1]]), np.ones(1)) if cell else NOWHERE
    west, south, east, north = grid.bounds()
    parts, inside = [np.empty((3, 0))], 0.0
    for turn in (-360, 0, 360):
        frame = shapely.box(west + turn - 1, south - 1, east + turn + 1, north + 1)
        for part in shapely.get_parts(shapely.intersection(place.shape, frame)):
            if part.area:
                cells = _in_cells(part, grid, turn)
                parts.append(_overlaps(cells, grid))
                inside += part.area * parts[-1][2].sum() / cells.area
    rows, columns, overlaps = np.concatenate(parts, axis=1)
    if not len(rows):
        return NOWHERE
    rows, columns = rows.astype(int), columns.astype(int)
    ground = overlaps * _cell_km2(grid, rows, columns)
    whole = inside > (1 - 1e-6) * place.shape.area
    return Footprint(rows, columns, ground / (ground.sum() if whole else place.area_km2))


def _in_cells(polygon: shapely.Geometry, grid: Grid, turn: int) -> shapely.Geometry:
    """`polygon` in units of cells, with the grid's south-west corner at (0, 0)."""

    def convert(points: np.ndarray) -> np.ndarray:
        lon, lat = points.T
        if grid.geographic:
            row, column = (lat - grid.y0) / grid.dy, (lon - turn - grid.x0) / grid.dx
        else:
            row, column = grid.locate(lon, lat)
        return np.column_stack([column, row]) + 0.5

    polygon = polygon if grid.geographic else polygon.segmentize(LONGEST_EDGE)
    return shapely.make_valid(shapely.transform(polygon, convert))


def _overlaps(shape: shapely.Geometry, grid: Grid) -> np.ndarray:
    """(row, column, the share of that cell inside `shape`), row by row so that long outlines stay quick."""
    found = [np.empty((3, 0))]
    _, bottom, _, top = shape.bounds
    for row in range(max(0, int(np.floor(bottom))), min(grid.ny, int(np.ceil(top)))):
        strip = shapely.intersection(shape, shapely.box(0, row, grid.nx, row + 1))
        if not strip.area:
            continue
        columns = np.arange(int(strip.bounds[0]), min(grid.nx, int(np.ceil(strip.bounds[2]))))
        cells = shapely.box(columns, row, columns + 1, row + 1)
        shapely.prepare(strip)
        shares = shapely.covers(strip, cells).astype(float)
        cut = (shares == 0) & shapely.intersects(strip, cells)
        shares[cut] = shapely.area(shapely.intersection(strip, cells[cut]))
        found.append(np.array([np.full(len(columns), row), columns, shares])[:, shares > 1e-12])
    return np.concatenate(found, axis=1)


def _cell_km2(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    x, y = grid.x[columns], grid.y[rows]
    wide = EARTH.inv(*grid.to_lonlat(x - grid.dx / 2, y), *grid.to_lonlat(x + grid.dx / 2, y))
    high = EARTH.inv(*grid.to_lonlat(x, y - grid.dy / 2), *grid.to_lonlat(x, y + grid.dy / 2))
    return wide[2] * high[2] * np.abs(np.sin(np.radians(wide[0] - high[0]))) / 1e6
