"""One model's forecast for one issue time, brought to the cells and leads on which it is scored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import as_means, forecast_totals
from npm.forecasts.members import members_of
from npm.geo.grid import Grid
from npm.geo.regrid import regrid_values
from npm.support.quantities import CHANNELS
from npm.support.times import HOUR
from npm.totals.odds import member_count
from npm.verification.settings import Settings


@dataclass
class ModelFields:
    """Arrays are (lead, y, x), with the threshold or the member before that."""

    forecast: xr.Dataset  # on the model's own grid
    settings: Settings
    grid: Grid
    pick: Callable[[np.ndarray], np.ndarray]

    def __post_init__(self) -> None:
        # A format-1 total is summed from every lead, so it is taken before any is dropped.
        whole, leads = self.forecast.assign(total=forecast_totals(self.forecast)), self.settings.leads
        self.forecast = as_means(whole, leads) if self.settings.means else whole.sel(lead=leads)

    def on_cells(self, values: np.ndarray) -> np.ndarray:
        """`values` (..., y, x) of the model's grid, on the scored cells."""
        if not self.own_grid.same_as(self.grid):
            frames = xr.DataArray(
                values.reshape(-1, *values.shape[-2:]), self.own_grid.coords(), ("n", "y", "x")
            )
            values = regrid_values(frames, self.grid).reshape(*values.shape[:-2], *self.grid.shape)
        return self.pick(values.astype("f4", copy=False))

    @cached_property
    def own_grid(self) -> Grid:
        return Grid.of(self.forecast)

    @cached_property
    def rain(self) -> np.ndarray:
        return self.on_cells(self.forecast["rain"].values)

    @cached_property
    def total(self) -> np.ndarray:
        return self.on_cells(self.forecast["total"].values)

    @property
    def channels(self) -> list[str]:
        return [name for name in CHANNELS if name in self.forecast]

    @property
    def member_count(self) -> int:
        return member_count(self.forecast, self.settings.members)

    @cached_property
    def members(self) -> tuple[np.ndarray, np.ndarray]:
        """Their rates and their totals. A forecast with no members is its own only one."""
        if not self.member_count:
            return self.rain[None], self.total[None]
        # A seed for each issue time, so that the luck of one draw is not repeated in every forecast.
        seed = abs(pd.Timestamp(self.forecast["init_time"].values[()]).value) // 10**9
        rain, total = np.empty((2, self.member_count, *self.rain.shape), "f4")
        for index, member in enumerate(members_of(self.forecast, self.member_count, seed)):
            rain[index] = self.on_cells(member.rain)
            total[index] = self.on_cells(member.total)
        if self.settings.means:
            hours = np.diff(self.settings.leads / HOUR, prepend=0).astype("f4")
            rain = np.diff(total, axis=1, prepend=np.float32(0)) / hours[:, None, None]
        return rain, total

    @property
    def draws_in_a_chance(self) -> int:
        """How many members were drawn from the model's odds to give `chance`; 0 if that is the model's own."""
        return self.member_count if self.settings.means and "odds" in self.forecast else 0

    def chance(self, threshold: float) -> np.ndarray | None:
        """The chance of `threshold`: None if the model has no chances, and NaN if it has none for this rate."""
        forecast = self.forecast
        if self.settings.means:  # a model's own chances are of the rate at an instant
            return (self.members[0] >= threshold).mean(axis=0, dtype="f4") if self.member_count else None
        if "chance" in forecast and threshold in forecast.indexes["threshold"]:
            return self.on_cells(forecast["chance"].sel(threshold=threshold).values)
        if "odds" in forecast and forecast["rate"][0] <= threshold <= forecast["rate"][-1]:
            # Between two rungs of the ladder, linear in the logarithm of the rate.
            rungs = np.log(forecast["rate"].values)
            weights = [np.interp(np.log(threshold), rungs, alone) for alone in np.eye(len(rungs))]
            odds = forecast["odds"].sel(step=self.settings.leads).values
            return self.on_cells(np.tensordot(np.array(weights, "f4"), odds, 1))
        if "member_rain" in forecast:
            return self.on_cells((forecast["member_rain"].values >= threshold).mean(axis=0))
        return np.full_like(self.rain, np.nan) if "chance" in forecast or "odds" in forecast else None
