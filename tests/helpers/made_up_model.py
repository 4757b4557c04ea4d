"""A made-up global model for simulated weather: the rain that will fall, spoilt as a real model spoils it."""

import cv2
import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.geo.regrid import regridder
from npm.readers.global_rain import DELAY, hour_name
from npm.support.times import HOUR

CELL = 0.4  # degrees
HOURS = 36
DELAY_HOURS = 5


def _smooth_noise(shape, degrees_in_a_cell, random):
    """Of about unit variance, and alike over 2 degrees."""
    knots = random.standard_normal([round(side * degrees_in_a_cell / 2) + 2 for side in shape], "f4")
    return cv2.resize(knots, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _run(rain, first, grid, coarse, random):
    """(hour, y, x) on `coarse`, from frame `first` of the hourly `rain`. Its errors grow with the lead."""
    east, north, wetness = (_smooth_noise(grid.shape, grid.dx, random) for _ in range(3))
    columns, rows = np.meshgrid(np.arange(grid.nx, dtype="f4"), np.arange(grid.ny, dtype="f4"))
    mistimed, to_coarse, hours = random.integers(-1, 2), regridder(grid, coarse), []
    for hour in range(HOURS):
        true = rain[np.clip(first + hour + mistimed, 0, len(rain) - 1)]
        off = np.float32((0.25 + 0.015 * hour) / grid.dx)
        moved = cv2.remap(
            true, columns + off * east, rows + off * north, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        # Storms that never come: the same weather, turned upside down.
        spoilt = moved * np.exp((0.5 + 0.02 * hour) * wetness) + (0.15 + 0.01 * hour) * true[::-1, ::-1]
        spread_out = cv2.GaussianBlur(spoilt.astype("f4"), (0, 0), 0.2 / grid.dx)
        hours.append(
            1.2 * to_coarse(spread_out[to_coarse.rows, to_coarse.columns]) ** 0.7
        )  # too much drizzle
    return np.array(hours, "f4")


def made_up_runs(scene, seed=0):
    """The child `global_rain` for a scene with hourly IMERG: four runs a day, each five hours late."""
    rain, times = scene["imerg/rain"].values, scene["imerg"].indexes["time"]
    grid, random = Grid.of(scene["imerg/rain"]), np.random.default_rng(seed)
    coarse = Grid.covering(grid.bounds(), CELL)
    starts = pd.date_range(times[0].ceil("6h"), times[-1], freq="6h", unit="ns")
    rates = np.array([_run(rain, (start - times[0]) // HOUR, grid, coarse, random) for start in starts])
    hours = {
        hour_name(hour): (("time", "y", "x"), rates[:, hour], {"units": "mm/h"}) for hour in range(HOURS)
    }
    attrs = {"source": "a made-up global model", "simulated": 1, DELAY: 60.0 * DELAY_HOURS}
    return xr.Dataset(hours, {"time": starts, **coarse.coords()}, attrs)


def with_runs(scene, runs):
    return xr.DataTree.from_dict({**scene.to_dict(), "/global_rain": runs})


def delayed(scene, hours):
    """`scene`, if every run arrived so much later."""
    runs = scene["global_rain"].to_dataset()
    return with_runs(scene, runs.assign_attrs({DELAY: runs.attrs[DELAY] + 60 * hours}))
