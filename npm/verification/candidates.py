"""What is scored: a model that is run at each issue time, or forecasts that one made earlier."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
import xarray as xr
from dask.base import tokenize

from npm.forecasts.files import is_forecast, open_forecast
from npm.forecasts.inputs import complete_issue_times, model_grid
from npm.forecasts.run import ModelInputs
from npm.forecasts.stacks import as_stack, forecast_at, learnt_from, needs_of_stack
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Needs, Nowcaster, RainEstimator, card_of, checksum_of, name_of, needs_of
from npm.nowcasters.registry import MODEL_NAMES, ModelLike, load_model
from npm.support.errors import InputError
from npm.support.quantities import variable_attrs
from npm.support.times import HOUR

Given = ModelLike | xr.Dataset
FORECAST_SUFFIXES = (".zarr", ".nc")


@dataclass(frozen=True)
class LiveModel:
    """It keeps the model as the user named it, so that no weights are sent to a cluster."""

    given: ModelLike
    device: str

    @property
    def nowcaster(self) -> Nowcaster:
        return load_model(self.given, self.device)  # cached

    @property
    def name(self) -> str:
        return name_of(self.nowcaster)

    @property
    def checksum(self) -> str:
        return checksum_of(self.nowcaster)

    @property
    def needs(self) -> Needs:
        return needs_of(self.nowcaster)

    @property
    def estimator(self) -> RainEstimator | None:
        return self.nowcaster if isinstance(self.nowcaster, RainEstimator) else None

    @property
    def thread_safe(self) -> bool:
        return isinstance(self.given, str | os.PathLike)  # a user's own object may not be

    def fingerprint(self) -> str:
        return repr((self.name, self.needs, card_of(self.nowcaster)))

    def grid(self, images: xr.Dataset) -> Grid:
        return model_grid(images, self.needs)

    def issue_times(self, images: xr.Dataset) -> pd.DatetimeIndex:
        # Every model is held to the full history, so that the times do not depend on which are compared.
        return complete_issue_times(images, Needs()).intersection(complete_issue_times(images, self.needs))

    def only(self, issued: pd.Timestamp) -> Self:
        return self

    def forecast(self, inputs: ModelInputs, issued: pd.Timestamp, hours: int) -> xr.Dataset:
        return inputs.forecast(self.nowcaster, issued, hours)

    def has_seen(self, issued: pd.Timestamp, hours: int, grid: Grid, simulated: bool) -> bool:
        return learnt_from(self.nowcaster, issued, hours, grid, simulated)

    def rain_input(self, inputs: ModelInputs) -> str:
        return inputs.rain_input(self.needs)


@dataclass(frozen=True, eq=False)
class StoredForecasts:
    stack: xr.Dataset  # as `as_stack` gives it
    estimator = None  # no network is run
    thread_safe = True

    @property
    def name(self) -> str:
        return str(self.stack.attrs.get("model", "stored"))

    @property
    def checksum(self) -> str:
        return str(self.stack.attrs.get("model_checksum", ""))

    @property
    def needs(self) -> Needs:
        return needs_of_stack(self.stack)

    def fingerprint(self) -> str:
        return tokenize(self.stack)

    def grid(self, images: xr.Dataset) -> Grid:
        return Grid.of(self.stack)

    def issue_times(self, images: xr.Dataset) -> pd.DatetimeIndex:
        elsewhere = not Grid.of(images).bounds().overlap(Grid.of(self.stack).bounds())
        return self.stack.indexes["init_time"][: 0 if elsewhere else None]

    def only(self, issued: pd.Timestamp) -> Self:
        return type(self)(self.stack.sel(init_time=[issued]))

    def forecast(self, inputs: ModelInputs, issued: pd.Timestamp, hours: int) -> xr.Dataset:
        return forecast_at(self.stack, issued)

    def has_seen(self, issued: pd.Timestamp, hours: int, grid: Grid, simulated: bool) -> bool:
        if "overlaps_training" in self.stack.coords:
            return bool(self.stack["overlaps_training"].sel(init_time=issued))
        # Forecasts that were stacked by hand do not say, but a shipped model can be asked.
        shipped = LiveModel(self.name, "cpu")
        same = self.name in MODEL_NAMES and shipped.checksum == self.checksum
        return same and shipped.has_seen(issued, hours, grid, simulated)

    def rain_input(self, inputs: ModelInputs) -> str:
        return str(self.stack.attrs.get("rain_input", ""))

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


Candidate = LiveModel | StoredForecasts


def holds_forecasts(path: str) -> bool:
    """Whether `path` is a hindcast or a saved forecast, and not other data."""
    return Path(path).suffix.lower() in FORECAST_SUFFIXES and is_forecast(path)


def candidates(models: Given | Sequence[Given], device: str, hours: int) -> list[Candidate]:
    """Each of `models` once."""
    listed: list[Any] = list(models) if isinstance(models, list | tuple) else [models]
    if not listed:
        raise InputError("Name at least one model to verify.")
    distinct = {model if isinstance(model, str | os.PathLike) else id(model): model for model in listed}
    return [_candidate(model, device, hours) for model in distinct.values()]


def _candidate(model: Given, device: str, hours: int) -> Candidate:
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() in FORECAST_SUFFIXES:
        model = open_forecast(model)
    if not isinstance(model, xr.Dataset):
        load_model(model, device)  # so that a wrong name is refused before any file is read
        return LiveModel(model, device)
    stored = StoredForecasts(as_stack(model))
    leads = pd.TimedeltaIndex(stored.stack["lead"].values.ravel())
    if "lead" not in stored.stack.dims or not Needs().leads(hours).isin(leads).all():
        raise InputError(
            f"Scoring to +{hours} h needs a lead for every whole hour, and the forecasts of {stored.name} have "
            f"{', '.join(f'{lead / HOUR:g}' for lead in leads)}. Give the longest lead to score as --hours."
        )
    return stored
