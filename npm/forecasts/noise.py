"""The Gaussian field behind a member: coherent in space and time, and moving with the cloud.

Its white noise is tied to a lattice that covers the Earth, so a place has the same members in every box.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from npm.geo.grid import Grid


class Scale(NamedTuple):
    degrees: float  # the standard deviation of the smoothing
    variance: float  # its share of the whole
    hourly_correlation: float


# Showers, storms and storm systems.
SCALES = (Scale(0.12, 0.3, 0.35), Scale(0.4, 0.4, 0.7), Scale(1.2, 0.3, 0.9))
TILE = 32  # nodes along the side of a square that has one random stream
NODES_PER_SIGMA = 1.3  # noise is drawn no finer than this, and interpolated to the cells
KERNEL_SIGMAS = 3
TILE_OFFSET = 2**20  # seeds may not be negative


def _axis_weights(cells: range, sigma: float) -> tuple[range, np.ndarray]:
    """The nodes that `cells` draw on, and weights (cell, node) that give every cell a variance of one."""
    spacing = max(1, int(sigma / NODES_PER_SIGMA))
    reach = KERNEL_SIGMAS * sigma
    nodes = range(math.floor((cells[0] - reach) / spacing), math.ceil((cells[-1] + reach) / spacing) + 1)
    apart = (np.array(cells)[:, None] - spacing * np.array(nodes)) / sigma
    weights = np.where(np.abs(apart) <= KERNEL_SIGMAS, np.exp(-(apart**2) / 2), 0)
    return nodes, (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype("f4")


def _white_noise(key: list[int], steps: int, rows: range, columns: range) -> np.ndarray:
    """(row, column, step) at those nodes of the lattice."""
    down, across = (range(nodes[0] // TILE, nodes[-1] // TILE + 1) for nodes in (rows, columns))
    tiles = np.empty((len(down), len(across), steps, TILE, TILE), "f4")
    for (i, row), (j, column) in product(enumerate(down), enumerate(across)):
        random = np.random.default_rng([*key, row + TILE_OFFSET, column + TILE_OFFSET])
        random.standard_normal(dtype="f4", out=tiles[i, j])
    whole = tiles.transpose(0, 3, 1, 4, 2).reshape(len(down) * TILE, len(across) * TILE, steps)
    top, left = rows[0] % TILE, columns[0] % TILE
    return whole[top : top + len(rows), left : left + len(columns)]


def _memory(hours: np.ndarray, hourly_correlation: float) -> np.ndarray:
    """The matrix that turns independent steps into a first-order autoregression of variance one."""
    return np.linalg.cholesky(hourly_correlation ** np.abs(hours[:, None] - hours)).astype("f4")


class StormNoise:
    """Fields (step, y, x) in which every cell is standard normal.

    `hours` count from the issue time, and `motion` (x and y, y, x) is in cells an hour.
    """

    def __init__(self, grid: Grid, hours: np.ndarray, motion: np.ndarray | None) -> None:
        from scipy import sparse

        drift = np.zeros((2, *grid.shape)) if motion is None else np.nan_to_num(motion)
        # Where each cell's air was at the issue time, on the lattice. Whole cells keep the variance exact.
        row, column = np.indices(grid.shape)
        row = (
            row + math.floor(grid.y0 / grid.dy + 1e-3) - np.rint(hours[:, None, None] * drift[1]).astype(int)
        )
        column = (
            column
            + math.floor(grid.x0 / grid.dx + 1e-3)
            - np.rint(hours[:, None, None] * drift[0]).astype(int)
        )
        rows, columns = range(row.min(), row.max() + 1), range(column.min(), column.max() + 1)
        step = np.arange(len(hours))[:, None, None]
        self.origins = ((row - rows[0]) * len(columns) + column - columns[0]) * len(hours) + step
        self.layers = []
        for scale in SCALES:
            sigma = max(scale.degrees / grid.resolution, 0.3)
            row_nodes, along_y = _axis_weights(rows, sigma)
            column_nodes, along_x = _axis_weights(columns, sigma)
            memory = math.sqrt(scale.variance) * _memory(hours, scale.hourly_correlation)
            self.layers.append(
                (row_nodes, column_nodes, sparse.csr_array(along_y), sparse.csr_array(along_x), memory)
            )

    def draw(self, seed: int, member: int) -> np.ndarray:
        fields = []
        for number, (rows, columns, along_y, along_x, memory) in enumerate(self.layers):
            steps = len(memory)
            nodes = _white_noise([seed, member, number], steps, rows, columns).swapaxes(0, 1)
            lasting = nodes.reshape(-1, steps) @ memory.T
            smooth_in_x = (along_x @ lasting.reshape(len(columns), -1)).reshape(-1, len(rows), steps)
            fields.append(along_y @ smooth_in_x.swapaxes(0, 1).reshape(len(rows), -1))
        return np.add.reduce(fields).take(self.origins)
