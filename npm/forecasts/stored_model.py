"""A hindcast in the place of its model, so that scoring it, a replay or a page runs no network."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd
import xarray as xr

from npm.forecasts.files import is_forecast, open_forecast
from npm.forecasts.inputs import cut_to
from npm.forecasts.members import with_lead_axis
from npm.forecasts.outside import model_of_dataset
from npm.forecasts.stacks import as_stack, forecast_at, needs_of_stack
from npm.geo.grid import Box, Grid
from npm.nowcasters.hub import HubName, pinned
from npm.nowcasters.protocol import Fitted, Needs, checksum_of
from npm.nowcasters.registry import MODEL_NAMES, ModelLike, is_outside, load_model
from npm.readers.global_rain import DELAY
from npm.readers.runs.cf_clock import has_reference_time
from npm.support.errors import InputError, ModelError
from npm.support.files import PathLike
from npm.support.quantities import variable_attrs
from npm.support.times import HOUR

FORECAST_SUFFIXES = (".zarr", ".nc")


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A nowcaster whose forecasts `npm.forecast` looks up."""

    stack: xr.Dataset  # as `as_stack` gives it

    @property
    def made_by(self) -> str:
        return str(self.stack.attrs.get("model", "stored"))

    @property
    def name(self) -> str:
        return f"{self.made_by} (hindcast)"

    @property
    def checksum(self) -> str:
        return str(self.stack.attrs.get("model_checksum", ""))

    @cached_property
    def needs(self) -> Needs:
        return needs_of_stack(self.stack)

    def forecast(self, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
        raise ModelError(f"{self.name} holds forecasts that were made earlier, and cannot make others.")

    def has_seen(self, times: pd.DatetimeIndex, box: Box, simulated: bool) -> bool:
        if "overlaps_training" in self.stack.coords:
            return bool(self.stack["overlaps_training"].sel(init_time=slice(times.min(), times.max())).any())
        # Forecasts that were stacked by hand do not say, but a shipped model can be asked.
        if self.made_by not in MODEL_NAMES:
            return False
        shipped = load_model(self.made_by, "cpu")
        same = checksum_of(shipped) == self.checksum
        return same and isinstance(shipped, Fitted) and bool(shipped.has_seen(times, box, simulated))

    def only(self, times: Sequence[pd.Timestamp] | pd.DatetimeIndex) -> Self:
        """With only those forecasts, so that it is cheap to send to a cluster."""
        return type(self)(self.stack.sel(init_time=times))

    def look_up(self, issued: pd.Timestamp, hours: float | None, grid: Grid) -> xr.Dataset:
        """The forecast from `issued`, to +`hours`, on those of its cells that make up `grid`."""
        held = Grid.of(self.stack)
        if grid.offset_in(held) is None or held.including(grid).shape != held.shape:
            raise InputError(
                f"The hindcast covers {held.bounds()}, which does not hold the cells of {grid.bounds()}. "
                "Make it from the same images, over that box or a larger one."
            )
        if (
            hours is not None
            and (hours * HOUR).round("s") >= (longest := self.needs.longest_lead) + self.needs.step
        ):
            raise InputError(f"The hindcast runs to +{longest / HOUR:g} h, and +{hours:g} h is needed.")
        wanted = slice(None, self.needs.leads(hours)[-1])
        return cut_to(forecast_at(self.stack, issued), grid).sel(lead=wanted)

    def own_scene(self) -> xr.DataTree:
        """The last image of each forecast, for when the satellite files are not given again."""
        stack = self.stack
        if not self.needs.channels:
            raise InputError("These forecasts hold none of their input images. Give the satellite files too.")
        images = {
            name: (("time", "y", "x"), stack[f"past_{name}"].isel(past=-1).data, variable_attrs(name))
            for name in self.needs.channels
        }
        coords = {"time": stack["init_time"].values, **Grid.of(stack).coords()}
        attrs = {"source": stack.attrs.get("inputs", ""), "simulated": stack.attrs.get("simulated", 0)}
        return xr.DataTree.from_dict({"images": xr.Dataset(images, coords, attrs)})


def holds_forecasts(path: PathLike) -> bool:
    """Whether `path` is a hindcast or a saved forecast, and not other data."""
    return Path(path).suffix.lower() in FORECAST_SUFFIXES and is_forecast(path)


def model_or_hindcast(given: ModelLike | xr.Dataset) -> ModelLike:
    """Stored forecasts, or the path to them, as a model. Any other model is returned as it is."""
    if isinstance(given := pinned(given), HubName):
        return given
    if isinstance(given, str | os.PathLike):
        if is_outside(given):
            return load_model(given)
        if Path(given).suffix.lower() in FORECAST_SUFFIXES:
            given = open_forecast(given)
    if not isinstance(given, xr.Dataset):
        return given
    is_ours = {"rain", "init_time", "lead"} <= set(given.variables) or "format_version" in given.attrs
    if DELAY in given.attrs or (not is_ours and has_reference_time(given)):
        return model_of_dataset(given)
    return StoredModel(as_stack(with_lead_axis(given)))
