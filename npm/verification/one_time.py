"""Scoring all the models at one issue time, on one grid and one mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import running_totals, totals_on_grid
from npm.forecasts.inputs import input_frames, load_images, with_past_rain
from npm.forecasts.run import run_nowcaster
from npm.geo.grid import Grid
from npm.geo.regrid import regrid_values, sample_frames
from npm.nowcasters.protocol import Needs, Nowcaster, RainEstimator, name_of, needs_of
from npm.nowcasters.registry import ModelLike, load_model
from npm.support.errors import MissingFrameError, ModelError
from npm.support.quantities import CHANNELS, THRESHOLDS
from npm.verification import counts as count
from npm.verification.counts import Counts

LOCAL_HOURS = 24


@dataclass(frozen=True)
class Job:
    """One issue time in one region. It holds only the lazy frames around that time, so it is cheap to send."""

    images: xr.Dataset
    observed: xr.DataArray
    grid: Grid  # the coarsest of the models' and the truth's
    issued: pd.Timestamp
    hours: int
    models: Sequence[ModelLike]
    device: str

    @property
    def leads(self) -> pd.TimedeltaIndex:
        return Needs().leads(self.hours)


@dataclass
class _Fields:
    """One model's output on the common grid and leads."""

    rain: np.ndarray
    totals: np.ndarray
    chance: np.ndarray | None
    true_image_rain: np.ndarray | None
    errors: dict[str, np.ndarray]  # by channel, in K


def _run_model(job: Job, model: Nowcaster, loaded: dict[object, xr.Dataset]) -> _Fields:
    """`loaded` shares images among the models that need the same ones."""
    needs = needs_of(model)
    own_leads = needs.leads(job.hours)
    hourly = own_leads.get_indexer(job.leads)
    if (hourly < 0).any():
        raise ModelError(
            f"{name_of(model)} steps by {needs.step_minutes} minutes, which misses the whole hours."
        )
    if needs not in loaded:
        loaded[needs] = input_frames(job.images, job.issued, needs)
    past = loaded[needs]
    forecast = run_nowcaster(
        model,
        with_past_rain(past, job.observed, needs, name_of(model)) if needs.past_rain else past,
        own_leads,
    )

    coords = Grid.of(past).coords()

    def on_grid(values: np.ndarray) -> np.ndarray:
        field = xr.DataArray(values.reshape(-1, *values.shape[-2:]), coords, ("n", "y", "x"))
        return regrid_values(field, job.grid).reshape(*values.shape[:-2], *job.grid.shape)

    rain = on_grid(forecast["rain"].values)
    now = on_grid(forecast["past_rain"].values[-1]) if "past_rain" in forecast else rain[0]
    totals = running_totals(now, rain, own_leads)
    chance = None
    if "chance" in forecast and set(THRESHOLDS) <= set(forecast["threshold"].values):
        chance = on_grid(forecast["chance"].sel(threshold=list(THRESHOLDS)).values[:, hourly])
    fields = _Fields(rain[hourly], totals[hourly], chance, None, {})

    channels = [name for name in needs.channels if name in forecast]
    if channels or isinstance(model, RainEstimator):
        key = (needs.channels, needs.resolution, needs.step_minutes, needs.corrected)
        if key not in loaded:
            times = pd.DatetimeIndex([job.issued, *(job.issued + own_leads)])
            loaded[key] = load_images(job.images, times, Grid.of(past), needs)
        future = loaded[key]
        fields.errors = {
            name: on_grid((forecast[name].values - future[name].values[1:])[hourly]) for name in channels
        }
        if isinstance(model, RainEstimator):
            fields.true_image_rain = on_grid(model.estimate_rain(future)[1:][hourly])
    return fields


def _count_lead(
    fields: _Fields, lead: int, observed: np.ndarray, total: np.ndarray, hours: np.ndarray, dry: np.ndarray
) -> Counts:
    """`observed` and `total` are NaN outside the shared mask."""
    rain, valid = fields.rain[lead], np.isfinite(observed)
    brier = np.zeros((len(THRESHOLDS), 2))
    reliability = np.zeros((len(THRESHOLDS), count.RELIABILITY_BINS, 3))
    for k, threshold in enumerate(THRESHOLDS):
        events = observed[valid] >= threshold
        if fields.chance is None:  # a plain forecast is a chance of 0 or 1
            brier[k] = np.count_nonzero((rain[valid] >= threshold) != events), len(events)
        else:
            error, reliability[k] = count.chance_sums(fields.chance[k, lead][valid], events)
            brier[k] = error, len(events)
    squares = np.zeros((len(CHANNELS), 2))
    for name, errors in fields.errors.items():
        known = errors[lead][valid & np.isfinite(errors[lead])]
        squares[CHANNELS.index(name)] = np.square(known, dtype="f8").sum(), len(known)
    on_true = np.full_like(rain, np.nan) if fields.true_image_rain is None else fields.true_image_rain[lead]
    summed = np.isfinite(total)
    return {
        "by_hour": count.contingency(rain, observed, hours, LOCAL_HOURS),
        "true_images": count.contingency(on_true, observed)[0],
        "onset": count.contingency(rain[dry], observed[dry])[0],
        "fractions": count.fraction_sums(rain, observed),
        "brier": brier,
        "reliability": reliability,
        "squares": squares,
        "volume": np.array([rain[valid].sum(dtype="f8"), observed[valid].sum(dtype="f8")]),
        "total_volume": np.array(
            [fields.totals[lead][summed].sum(dtype="f8"), total[summed].sum(dtype="f8")]
        ),
        "totals": count.totals_histogram(fields.totals[lead], total),
    }


def score_time(job: Job) -> Counts | None:
    """Sums with (model, lead) first; None if any model lacks an input, or nothing was observed."""
    loaded: dict[object, xr.Dataset] = {}
    try:
        outputs = [_run_model(job, load_model(model, job.device), loaded) for model in job.models]
    except MissingFrameError:
        return None
    observed = sample_frames(job.observed, job.issued + job.leads, job.grid)
    for fields in outputs:
        observed[np.isnan(fields.rain)] = np.nan
    if np.isnan(observed).all():
        return None
    totals = totals_on_grid(job.observed, job.grid, job.issued, job.leads)
    for fields in outputs:
        totals[np.isnan(fields.totals)] = np.nan
    dry = count.dry_all_around(sample_frames(job.observed, pd.DatetimeIndex([job.issued]), job.grid)[0])
    solar = np.nan_to_num(job.grid.lonlat()[0]) / 15
    valid_times = job.issued + job.leads
    hours = [
        np.floor(time.hour + time.minute / 60 + solar).astype("i4") % LOCAL_HOURS for time in valid_times
    ]
    rows = [
        [
            _count_lead(fields, lead, observed[lead], totals[lead], hours[lead], dry)
            for lead in range(job.hours)
        ]
        for fields in outputs
    ]
    sums = {name: np.array([[cell[name] for cell in row] for row in rows]) for name in rows[0][0]}
    sums["outcomes"] = sums["by_hour"].sum(axis=2)
    in_month = valid_times.month.to_numpy()[:, None] == np.arange(1, 13)
    sums["by_month"] = sums["outcomes"][:, :, None] * in_month[:, :, None, None]
    return sums
