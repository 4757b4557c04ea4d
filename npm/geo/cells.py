"""Which cell holds a point. One that lies on an edge belongs to the cell to its north or east."""

import numpy as np

from npm.geo.grid import Grid


def cells_at(grid: Grid, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row and column of the cell that holds each point, and whether that is on the grid."""
    row, column = np.floor(np.array(grid.locate(lon, lat)) + 0.5 + 1e-9)
    return row, column, (row >= 0) & (row < grid.ny) & (column >= 0) & (column < grid.nx)


def cell_at(grid: Grid, longitude: float, latitude: float) -> tuple[int, int] | None:
    """The row and column of the cell that holds a point, or None off the grid."""
    row, column, inside = cells_at(grid, np.array(longitude), np.array(latitude))
    return (int(row), int(column)) if inside else None
