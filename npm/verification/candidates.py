"""What is scored, and at which leads."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from npm.fetch.global_model import model_by_any_name
from npm.forecasts.amounts import MEANS
from npm.forecasts.inputs import complete_issue_times
from npm.forecasts.run import ModelInputs, forecast_grid
from npm.forecasts.stored_model import StoredModel
from npm.geo.grid import Grid
from npm.nowcasters.classical import at_step
from npm.nowcasters.outside import OutsideModel
from npm.nowcasters.protocol import Needs, Nowcaster, checksum_of, name_of, needs_of
from npm.nowcasters.registry import ModelLike, load_model
from npm.support.errors import InputError
from npm.support.times import HOUR, MINUTE, TOLERANCE, format_duration

Given = ModelLike | xr.Dataset


@dataclass(frozen=True)
class Candidate:
    """A model as the user named it, so that no weights are sent to a cluster; or forecasts that one made earlier."""

    given: ModelLike
    device: str = "cpu"
    step_minutes: int | None = None  # for a classical method, which takes that of the models beside it

    @property
    def nowcaster(self) -> Nowcaster:
        model = load_model(self.given, self.device)  # cached
        return at_step(model, self.step_minutes) if self.step_minutes else model

    @property
    def stored(self) -> StoredModel | None:
        return self.given if isinstance(self.given, StoredModel) else None

    @property
    def outside(self) -> OutsideModel | None:
        return self.given if isinstance(self.given, OutsideModel) else None

    @property
    def holds_means(self) -> bool:
        """Whether its rain is over each step, and not at instants."""
        if self.stored:
            return bool(self.stored.stack.attrs.get(MEANS))
        return bool(self.outside and self.outside.holds_means)

    @property
    def scored_step(self) -> int:
        """The minutes between the leads at which it can be scored."""
        return self.outside.step // MINUTE if self.outside else self.needs.step_minutes

    @property
    def name(self) -> str:
        return self.stored.made_by if self.stored else name_of(self.nowcaster)

    @property
    def checksum(self) -> str:
        return self.stored.checksum if self.stored else checksum_of(self.nowcaster)

    @property
    def needs(self) -> Needs:
        return needs_of(self.nowcaster)

    @property
    def thread_safe(self) -> bool:
        """A user's own object may not be."""
        return isinstance(self.given, str | os.PathLike | StoredModel | OutsideModel)

    def grid(self, images: xr.Dataset) -> Grid:
        return Grid.of(self.stored.stack) if self.stored else forecast_grid(images, self.nowcaster)

    def issue_times(self, images: xr.Dataset, hours: float) -> pd.DatetimeIndex:
        """The times that the model can forecast from, once a run of images is long enough to fill its frames."""
        if self.outside:
            return self.outside.issue_times(images.indexes["time"], hours)
        if self.stored:
            elsewhere = not Grid.of(images).bounds().overlap(self.grid(images).bounds())
            return self.stored.stack.indexes["init_time"][: 0 if elsewhere else None]
        times, stamps = complete_issue_times(images, self.needs), images.indexes["time"]
        if self.step_minutes:  # it is there to be compared with, so it sets no further condition
            return times
        history = -self.needs.offsets()[0]
        starts = stamps[np.r_[True, np.diff(stamps) > history + self.needs.step]]
        run_so_far = times - starts[starts.searchsorted(times, "right") - 1]
        return times[run_so_far >= history - min(TOLERANCE, self.needs.step / 3)]

    def only(self, times: Sequence[pd.Timestamp] | pd.DatetimeIndex) -> Self:
        if self.outside:
            return replace(self, given=self.outside.only(pd.DatetimeIndex(times)))
        return replace(self, given=self.stored.only(times)) if self.stored else self

    def forecast(self, inputs: ModelInputs, issued: pd.Timestamp, hours: float) -> xr.Dataset:
        if self.stored:  # on its own cells, which need not cover the images
            return self.stored.look_up(issued, hours, self.grid(inputs.images))
        return inputs.forecast(self.nowcaster, issued, hours)

    def observations(self, inputs: ModelInputs) -> list[str]:
        """The names of the observed rain that it was handed, or was corrected by."""
        if self.stored:
            attrs = self.stored.stack.attrs
            return [attrs.get("rain_input", ""), *attrs.get("corrected_by", "").split()]
        return [inputs.rain_input(self.needs), *(inputs.rain_names if self.needs.history_hours else ())]


def each_once(models: Given | Sequence[Given]) -> list[Given]:
    listed: list[Any] = list(models) if isinstance(models, list | tuple) else [models]
    if not listed:
        raise InputError("Name at least one model to verify.")
    return list(
        {model if isinstance(model, str | os.PathLike) else id(model): model for model in listed}.values()
    )


def candidates(models: Given | Sequence[Given], device: str) -> list[Candidate]:
    """The classical methods among `models` take the step of the others."""
    found = [Candidate(model_by_any_name(model), device) for model in each_once(models)]
    if not (steps := [model.needs.step_minutes for model in found if _owns_its_step(model)]):
        return found
    return [
        model if _owns_its_step(model) else replace(model, step_minutes=math.lcm(*steps)) for model in found
    ]


def _owns_its_step(model: Candidate) -> bool:
    nowcaster = model.nowcaster
    return at_step(nowcaster, 1) is nowcaster


def shared_leads(models: Sequence[Candidate], hours: float | None) -> pd.TimedeltaIndex:
    """The leads that all of `models` give, up to +`hours`; by default six hours, or as far as all of them go."""
    step = math.lcm(*(model.scored_step for model in models))
    shortest = min(models, key=lambda model: model.needs.longest_lead)
    longest = shortest.needs.longest_lead
    if longest < pd.Timedelta(minutes=step):
        steps = ", ".join(
            f"{model.name} by {format_duration(model.scored_step * MINUTE)}" for model in models
        )
        raise InputError(f"The models share no lead: they step, {steps}. Verify them apart.")
    leads = Needs(step_minutes=step).leads(hours)
    if hours is not None and leads[-1] > longest:
        raise InputError(
            f"{shortest.name} runs to +{longest / HOUR:g} h. Give that or less as --hours, not {hours:g}."
        )
    leads = leads[leads <= longest]
    for model in models:
        if model.stored and not leads.isin(held := model.stored.stack.indexes["lead"]).all():
            raise InputError(
                f"The forecasts of {model.name} lack some of their leads: they have "
                f"{', '.join(f'{lead / HOUR:g}' for lead in held)} h. Score them as they were made."
            )
    return leads
