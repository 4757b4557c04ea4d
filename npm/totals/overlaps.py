"""The exact share of each cell of a grid that each of many polygons covers, all at once.

By Green's theorem the area of an anticlockwise ring is the sum of x dy along it. So each outline is cut
wherever it crosses a cell's edge. A piece gives its own cell the area between itself and that cell's western
edge, and gives its whole height to every cell further west in its row. The work grows with the length of
the outlines and the number of cells covered, and no geometry is built for any cell.
"""

from typing import NamedTuple

import numpy as np
import shapely

NEGLIGIBLE = 1e-11  # of a cell: what rounding leaves where the heights should cancel


class Overlaps(NamedTuple):
    """One entry for each polygon and cell that meet."""

    polygon: np.ndarray
    row: np.ndarray
    column: np.ndarray
    share: np.ndarray  # of the cell, from 0 to 1


def cell_overlaps(polygons: np.ndarray, shape: tuple[int, int]) -> Overlaps:
    """The cells of a grid of `shape` that valid `polygons` cover.

    Their coordinates are in cells, with the grid's south-west corner at (0, 0). They may reach past it.
    """
    rings, owner = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    in_one_ring = ring[:-1] == ring[1:]
    starts, ends, edge = _cut_at_cell_edges(points[:-1][in_one_ring], points[1:][in_one_ring])
    polygon = owner[ring[:-1][in_one_ring]][edge]
    middles = (starts + ends) / 2
    column, row = np.floor(middles).astype(int).T
    height = ends[:, 1] - starts[:, 1]
    own_area = height * (middles[:, 0] - column)

    # Sum the pieces of each cell that an outline passes through, from west to east in each row.
    order = np.lexsort((column, row, polygon))
    cells = np.stack([polygon, row, column])[:, order]
    firsts = np.flatnonzero(np.diff(cells, prepend=-1).any(axis=0))
    polygon, row, column = cells[:, firsts]
    height = np.add.reduceat(height[order], firsts)
    own_area = np.add.reduceat(own_area[order], firsts)

    # The heights in a row add up to 0, so those east of a cell are minus those up to it.
    opens_row = (np.diff(polygon, prepend=-1) != 0) | (np.diff(row, prepend=0) != 0)
    running = np.cumsum(height)
    from_east = (running - height)[opens_row][np.cumsum(opens_row) - 1] - running
    # Each of these cells is followed by a run with no outline, which is covered by `from_east` alone.
    run = np.where(np.append(opens_row[1:], True) | (from_east < NEGLIGIBLE), 1, np.diff(column, append=0))
    source, offset = _counting(run)
    share = from_east[source] + np.where(offset == 0, own_area[source], 0)
    row = row[source]
    column = column[source] + offset
    keep = (share > NEGLIGIBLE) & (row >= 0) & (row < shape[0]) & (column >= 0) & (column < shape[1])
    return Overlaps(polygon[source][keep], row[keep], column[keep], share[keep].clip(max=1))


def _counting(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For lengths [2, 0, 3]: whose each item is, [0, 0, 2, 2, 2], and its place there, [0, 1, 0, 1, 2]."""
    whose = np.repeat(np.arange(len(lengths)), lengths)
    return whose, np.arange(len(whose)) - (np.cumsum(lengths) - lengths)[whose]


def _cut_at_cell_edges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pieces of the edges from `starts` to `ends` that each lie in one cell, and the edge that each is from."""
    edge = np.arange(len(starts))
    for axis in (0, 1):
        low = np.minimum(starts[:, axis], ends[:, axis])
        high = np.maximum(starts[:, axis], ends[:, axis])
        crossed = np.maximum(np.ceil(high) - np.floor(low), 1).astype(int)
        whose, offset = _counting(crossed)
        starts = starts[whose]
        ends = ends[whose]
        cut = crossed[whose] > 1
        band = (np.floor(low)[whose] + offset)[cut]
        start = starts[cut]
        step = ends[cut] - start
        for points in (starts, ends):
            along = points[cut, axis].clip(band, band + 1)
            points[cut, 1 - axis] = start[:, 1 - axis] + step[:, 1 - axis] * (
                (along - start[:, axis]) / step[:, axis]
            )
            points[cut, axis] = along
        edge = edge[whose]
    return starts, ends, edge
