"""Where a model fails: the groups of cells that are counted apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from npm.geo.grid import Box, Grid
from npm.geo.terrain import terrain
from npm.totals.footprints import Footprints, Place
from npm.verification.truth import GaugeTruth, Truth

SURFACES = ("land", "sea")
MAX_MAP_BOXES = 16_000


def map_lattice(grids: Sequence[Grid]) -> Grid:
    """Boxes in longitude and latitude over all of `grids`: their cells, or a few to a side if those are many."""
    boxes = [grid.bounds() for grid in grids]

    def width_from(west: float) -> float:
        return min(360, max((box.west - west) % 360 + box.east - box.west for box in boxes))

    west = min((box.west for box in boxes), key=width_from)  # the short way round
    whole = Box(
        west, min(box.south for box in boxes), west + width_from(west), max(box.north for box in boxes)
    )
    cell = float(f"{grids[0].resolution:.2g}")
    # Projected cells do not line up with the boxes, and would leave some of their own size empty.
    least = 1 if all(grid.geographic for grid in grids) else 2
    step = round(cell * max(least, math.ceil(math.sqrt(whole.area / MAX_MAP_BOXES) / cell)), 6)
    return Grid.covering(whole.widened(0.499 * step), step)


@dataclass(frozen=True)
class Breakdowns:
    """The first three have a value for each scored cell."""

    solar_hours: np.ndarray  # local solar time less UTC
    surface: np.ndarray  # the index in SURFACES
    map_box: np.ndarray  # the flat index in `lattice`
    lattice: Grid
    region_count: int
    region: np.ndarray  # regions may overlap, so this and the next list the pairs of a region and a flat cell
    region_cell: np.ndarray

    @classmethod
    def of(cls, truth: Truth, lattice: Grid, regions: Sequence[Place]) -> Self:
        grid = truth.grid
        lon, lat = np.nan_to_num(grid.lonlat())
        row, column = np.floor(np.array(lattice.locate(lon, lat)) + 0.5 + 1e-6).astype(int)
        map_box = np.ravel_multi_index((row, column), lattice.shape, mode="clip").astype("i4")
        at_sea = (terrain(grid)["land"].values < 0.5).astype("u1")
        if isinstance(truth, GaugeTruth):  # each gauge is a region, and is its one cell
            region = region_cell = np.arange(len(regions))
        else:
            region, region_cell = _cells_of(regions, grid)
        return cls(
            solar_hours=truth.pick(lon / 15),
            surface=truth.pick(at_sea),
            map_box=truth.pick(map_box),
            lattice=lattice,
            region_count=len(regions),
            region=region,
            region_cell=region_cell,
        )


def _cells_of(regions: Sequence[Place], grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """A region takes the cells that it covers at least half as much of as it does of any, so none is empty."""
    footprints = Footprints.of(regions, grid)
    shares = footprints.shares.tocoo()
    fullest = np.zeros(len(regions))
    np.maximum.at(fullest, shares.row, shares.data)
    taken = shares.data >= 0.499 * fullest[shares.row]
    cells = footprints.rows * grid.nx + footprints.columns
    return shares.row[taken], cells[shares.col[taken]]
