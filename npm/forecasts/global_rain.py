"""A global model's rain at a forecast's valid times, from the newest run that had arrived.

Training, forecasts, hindcasts, verification and following all get it from `GlobalRuns.rain_ahead`.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.geo.regrid import regridder
from npm.nowcasters.protocol import FIELD, RUN_START, Needs
from npm.readers.global_rain import DELAY, hour_name
from npm.scenes.checks import checked_child
from npm.scenes.runs import OLDEST_RUN
from npm.support.notes import GlobalRainGiven, NoGlobalRain, Note
from npm.support.quantities import GLOBAL_RAIN
from npm.support.times import HOUR, format_time

CACHED_CELLS = 50_000_000  # of the runs' own; training reads each hour for many windows
ON_TIME = pd.Timedelta(0)


class RainAhead(NamedTuple):
    rain: np.ndarray  # (lead, y, x) in mm/h; NaN where no run has any
    starts: pd.DatetimeIndex  # of the run that each lead is from; NaT if there is none


class GlobalRuns:
    """The runs of a scene, which may have none."""

    def __init__(self, scene: xr.DataTree, needs: Needs) -> None:
        self.leads = needs.leads(needs.longest_lead / HOUR)
        self.starts = pd.DatetimeIndex([])
        self.source, self.delay = "", ON_TIME
        if GLOBAL_RAIN not in scene.children:
            return
        child = checked_child(scene, GLOBAL_RAIN)
        self.starts, self.delay = (
            pd.DatetimeIndex(child.indexes["time"]),
            pd.Timedelta(minutes=child.attrs[DELAY]),
        )
        self.source = str(child.attrs.get("source", "a global model"))
        self._child, self._grid = child, Grid.of(child)
        self._window = lru_cache(maxsize=CACHED_CELLS // (self._grid.nx * self._grid.ny))(self._read)

    def usable(self, issued: pd.Timestamp, late: pd.Timedelta = ON_TIME) -> range:
        """The positions of the runs that had arrived by `issued` and are not too old, the newest first."""
        oldest = self.starts.searchsorted(issued - OLDEST_RUN)
        return range(self.starts.searchsorted(issued - self.delay - late, "right") - 1, oldest - 1, -1)

    def rain_ahead(self, issued: pd.Timestamp, grid: Grid, late: pd.Timedelta = ON_TIME) -> RainAhead:
        """For each of the model's leads, the rain of the newest run that had arrived and has that valid time.

        With `late`, it is as if every run had arrived that much later.
        """
        rain = np.full((len(self.leads), *grid.shape), np.nan, "f4")
        starts = [pd.NaT] * len(self.leads)
        for run in self.usable(issued, late):
            start = self.starts[run]
            for index, lead in enumerate(self.leads):
                values = self._rain(run, issued + lead - start, grid) if starts[index] is pd.NaT else None
                if values is not None:
                    rain[index], starts[index] = values, start
        return RainAhead(rain, pd.DatetimeIndex(starts).as_unit("ns"))

    def _rain(self, run: int, lead: pd.Timedelta, grid: Grid) -> np.ndarray | None:
        """One run's rain at one of its own leads, on `grid`; None if it has none there.

        As for observed rain, that is the mean of the hour that holds the moment.
        """
        if (name := hour_name(lead // HOUR)) not in self._child.variables:
            return None
        weights = regridder(self._grid, grid)
        rows, columns = range(self._grid.ny)[weights.rows], range(self._grid.nx)[weights.columns]
        window = self._window(name, run, rows, columns)
        return weights(window) if np.isfinite(window).any() else None

    def _read(self, name: str, run: int, rows: range, columns: range) -> np.ndarray:
        return self._child.variables[name][
            run, rows.start : rows.stop, columns.start : columns.stop
        ].to_numpy()


def with_global_rain(past: xr.Dataset, runs: GlobalRuns, late: pd.Timedelta = ON_TIME) -> xr.Dataset:
    """The input frames with the coordinates `global_rain(lead, y, x)` and `run_start(lead)`."""
    rain, starts = runs.rain_ahead(past.indexes["time"][-1], Grid.of(past), late)
    attrs = {"units": "mm/h", "source": runs.source if starts.notna().any() else ""}
    return past.assign_coords(
        {"lead": runs.leads, GLOBAL_RAIN: (FIELD, rain, attrs), RUN_START: ("lead", starts)}
    )


def global_rain_note(past: xr.Dataset, leads: int) -> Note:
    """What a forecast of the first `leads` says of the global rain in its input, which is cut to its box."""
    known = np.isfinite(past[GLOBAL_RAIN].values[:leads])
    if not known.any():
        return NoGlobalRain(OLDEST_RUN / HOUR)
    starts = sorted(
        set(pd.DatetimeIndex(past[RUN_START].values[:leads][known.any(axis=(1, 2))])), reverse=True
    )
    hours_old = (past.indexes["time"][-1] - starts[0]) / HOUR
    source = past[GLOBAL_RAIN].attrs["source"]
    return GlobalRainGiven(source, list(map(format_time, starts)), hours_old, everywhere=bool(known.all()))
