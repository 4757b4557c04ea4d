"""A hindcast in the place of its model, so that a replay or a page runs no network."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import xarray as xr

from npm.forecasts.files import open_forecast
from npm.forecasts.inputs import cut_to
from npm.forecasts.stacks import as_stack, forecast_at, needs_of_stack
from npm.geo.grid import Box, Grid
from npm.nowcasters.protocol import Needs
from npm.nowcasters.registry import ModelLike
from npm.support.errors import InputError, ModelError
from npm.support.times import HOUR


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A nowcaster whose forecasts `npm.forecast` looks up."""

    stack: xr.Dataset  # as `as_stack` gives it

    @property
    def name(self) -> str:
        return f"{self.stack.attrs['model']} (hindcast)"

    @property
    def needs(self) -> Needs:
        return replace(needs_of_stack(self.stack), required=1)

    def forecast(self, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
        raise ModelError(f"{self.name} holds forecasts that were made earlier, and cannot make others.")

    def has_seen(self, times: pd.DatetimeIndex, box: Box, simulated: bool) -> bool:
        if "overlaps_training" not in self.stack.coords:
            return False
        return bool(self.stack["overlaps_training"].sel(init_time=slice(times.min(), times.max())).any())

    def look_up(self, issued: pd.Timestamp, hours: float, grid: Grid) -> xr.Dataset:
        """The forecast from `issued`, to +`hours`, on those of its cells that make up `grid`."""
        held = Grid.of(self.stack)
        if grid.offset_in(held) is None or held.including(grid).shape != held.shape:
            raise InputError(
                f"The hindcast covers {held.bounds()}, which does not hold the cells of {grid.bounds()}. "
                "Make it from the same images, over that box or a larger one."
            )
        if (longest := self.stack.indexes["lead"][-1] / HOUR) < hours:
            raise InputError(f"The hindcast runs to +{longest:g} h, and +{hours:g} h is needed.")
        return cut_to(forecast_at(self.stack, issued), grid).sel(lead=slice(None, hours * HOUR))


def model_or_hindcast(given: ModelLike | xr.Dataset) -> ModelLike:
    """A hindcast, or the path to its .zarr folder, as a model. Any other model is returned as it is."""
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".zarr":
        given = open_forecast(given)
    return StoredModel(as_stack(given)) if isinstance(given, xr.Dataset) else given
