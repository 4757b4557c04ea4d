"""Scoring all the models at each issue time, on one grid and one mask."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.frame_estimates import joined
from npm.forecasts.run import ModelInputs
from npm.geo.grid import Grid
from npm.geo.regrid import sample_frames
from npm.nowcasters.protocol import FrameEstimator, Needs, RainEstimator
from npm.storms.tracks import can_track
from npm.support.errors import MissingFrameError
from npm.support.quantities import CHANNELS
from npm.verification.breakdowns import Breakdowns
from npm.verification.candidates import Candidate
from npm.verification.model_fields import ModelFields
from npm.verification.neighbourhoods import dry_all_around
from npm.verification.rain_sums import Observed, rain_sums
from npm.verification.sal import sal_sums
from npm.verification.settings import Settings
from npm.verification.storm_errors import no_storm_sums, storm_sums
from npm.verification.sums import Sums, stacked
from npm.verification.truth import GriddedTruth, Truth, observed_rates


@dataclass(frozen=True)
class Job:
    """Issue times that follow one another in one region, and so share most of what is read.

    It holds only the lazy frames around those times, so it is cheap to send.
    """

    inputs: ModelInputs
    grid: Grid  # the coarsest of the models' and the truth's
    truth: Truth | None  # None scores the forecast images alone
    groups: Breakdowns | None
    times: pd.DatetimeIndex
    settings: Settings
    models: Sequence[Candidate]


def score_times(job: Job) -> Iterator[Sums | None]:
    """For each issue time, sums with the model first; None if any model lacks an input, or nothing was observed."""
    true_images = _TrueImages(job.inputs)
    for issued in job.times:
        true_images.forget_before(issued)
        yield _score_time(job, issued, true_images)


def _score_time(job: Job, issued: pd.Timestamp, true_images: "_TrueImages") -> Sums | None:
    pick = np.asarray if job.truth is None else job.truth.pick
    try:
        outputs = [
            ModelFields(model.forecast(job.inputs, issued, job.settings.hours), job.settings, job.grid, pick)
            for model in job.models
        ]
    except MissingFrameError:
        return None
    times = issued + job.settings.leads
    scored = np.all([np.isfinite(fields.rain) for fields in outputs], axis=0)
    observed = None if job.truth is None else _observed(job.truth, issued, job.settings, outputs, scored)
    if observed is not None:
        scored = np.isfinite(observed.rain)
        if not scored.any() and np.isnan(observed.total).all():
            return None
    by_model = []
    for model, fields in zip(job.models, outputs, strict=True):
        sums = _image_sums(fields, true_images, model.needs, times, scored)
        if observed is not None and job.groups is not None:
            estimated = (
                None if job.settings.means else true_images.rain(model, fields.own_grid, issued, times)
            )
            sums |= rain_sums(
                fields, None if estimated is None else fields.on_cells(estimated), observed, job.groups
            )
            sums["members"] = np.array(fields.member_count)
            if isinstance(job.truth, GriddedTruth):
                sums |= sal_sums(fields.rain, observed.rain)
        if job.settings.storms:
            sums |= _storm_sums(job, fields, true_images, model.needs, times)
        by_model.append(sums)
    sums = stacked(by_model)
    return sums if observed is not None or sums["image_cells"].any() else None


def _observed(
    truth: Truth,
    issued: pd.Timestamp,
    settings: Settings,
    outputs: Sequence[ModelFields],
    forecast_by_all: np.ndarray,
) -> Observed:
    times = issued + settings.leads
    rain = np.where(forecast_by_all, observed_rates(truth, issued, settings.leads, settings.means), np.nan)
    total = truth.totals(issued, settings.leads)
    for fields in outputs:
        total[np.isnan(fields.total)] = np.nan
    was_dry = None
    if isinstance(truth, GriddedTruth):
        was_dry = dry_all_around(truth.rates(pd.DatetimeIndex([issued]))[0])
    return Observed(times, rain, total, was_dry)


class _TrueImages:
    """The images that followed an issue time, as each model would be handed them. Each is read and estimated once."""

    def __init__(self, inputs: ModelInputs) -> None:
        self.inputs = inputs
        self._images: dict[tuple[pd.Timestamp, object], xr.Dataset] = {}
        self._rain: dict[tuple[pd.Timestamp, int], np.ndarray] = {}

    def forget_before(self, time: pd.Timestamp) -> None:
        self._images = {key: image for key, image in self._images.items() if key[0] >= time}
        self._rain = {key: rain for key, rain in self._rain.items() if key[0] >= time}

    def at(self, time: pd.Timestamp, grid: Grid, needs: Needs) -> xr.Dataset:
        read_as = (grid, needs.channels, needs.extras, needs.step_minutes, needs.corrected, needs.limb_curve)
        if (time, read_as) not in self._images:
            self._images[time, read_as] = self.inputs.frames(pd.DatetimeIndex([time]), grid, needs)
        return self._images[time, read_as]

    def rain(
        self, model: Candidate, grid: Grid, issued: pd.Timestamp, times: pd.DatetimeIndex
    ) -> np.ndarray | None:
        """What the model makes of the true images at `times`, if it can say."""
        nowcaster, needs = model.nowcaster, model.needs
        if isinstance(nowcaster, FrameEstimator):
            for time in times:
                if (time, id(model)) not in self._rain:
                    pair = joined([self.at(time - needs.step, grid, needs), self.at(time, grid, needs)])
                    self._rain[time, id(model)] = nowcaster.estimate_last(pair).rain
            return np.stack([self._rain[time, id(model)] for time in times])
        if not isinstance(nowcaster, RainEstimator):
            return None
        steps = pd.date_range(issued, times[-1], freq=needs.step)
        images = joined([self.at(time, grid, needs) for time in steps])
        return nowcaster.estimate_rain(images)[steps.get_indexer(times)]


def _storm_sums(
    job: Job, fields: ModelFields, true_images: _TrueImages, needs: Needs, times: pd.DatetimeIndex
) -> Sums:
    leads, rain = job.settings.leads, None
    if not (can_track(fields.forecast) and "ir105" in job.inputs.images):
        return no_storm_sums(len(leads))
    if isinstance(job.truth, GriddedTruth):
        rain = sample_frames(job.truth.rain, times, fields.own_grid, step=leads[0])
    images = joined([true_images.at(time, fields.own_grid, needs) for time in times])
    return storm_sums(fields.forecast, images, rain, leads)


def _image_sums(
    fields: ModelFields, true_images: _TrueImages, needs: Needs, times: pd.DatetimeIndex, scored: np.ndarray
) -> Sums:
    """(lead, channel), in K squared and in cells."""
    squared_error = np.zeros((len(scored), len(CHANNELS)))
    cells = np.zeros_like(squared_error)
    for name in set(fields.channels) & set(needs.channels) & set(true_images.inputs.images):
        seen = np.concatenate([true_images.at(time, fields.own_grid, needs)[name].values for time in times])
        errors = fields.on_cells(fields.forecast[name].values - seen)
        known = scored & np.isfinite(errors)
        squared_error[:, CHANNELS.index(name)] = np.square(np.where(known, errors, 0), dtype="f8").sum(
            axis=(1, 2)
        )
        cells[:, CHANNELS.index(name)] = np.count_nonzero(known, axis=(1, 2))
    return {"image_squared_error": squared_error, "image_cells": cells}
