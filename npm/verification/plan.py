"""Which forecasts a verification makes, and where they are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.run import ModelInputs
from npm.geo.grid import Box, Grid
from npm.geo.regrid import coarser
from npm.readers.remarks import LOG
from npm.scenes.pairing import with_truth
from npm.scenes.scene import UNUSABLE_RAIN, describe, images_of, is_simulated, rain_names, rain_of, truth_name
from npm.support.errors import InputError
from npm.support.progress import Progress
from npm.support.quantities import GLOBAL_RAIN, variable_attrs
from npm.support.times import HOUR, TOLERANCE, format_duration, format_time, match_times
from npm.totals.clock import LONGEST_PERIOD, RainClock
from npm.verification.candidates import Candidate
from npm.verification.truth import GaugeTruth, GriddedTruth, Truth

IMAGES = "images"  # as the truth: score the forecast of the cloud alone
Wanted = str | xr.DataArray | None  # the truth: a child of the scene, IMAGES, or rain by time and station
Period = tuple[pd.Timestamp, pd.Timestamp]  # the first and last issue time


@dataclass(frozen=True)
class RegionPlan:
    scene: xr.DataTree
    inputs: ModelInputs
    grid: Grid
    truth: Truth | None
    issue_times: pd.DatetimeIndex
    why_none: str  # empty if there are issue times

    @property
    def simulated(self) -> bool:
        return is_simulated(self.scene)


def plan_regions(
    scenes: Sequence[xr.DataTree],
    models: Sequence[Candidate],
    truth: Wanted,
    period: Period,
    leads: pd.TimedeltaIndex,
) -> list[RegionPlan]:
    """A plan for each scene that has anything to score."""
    if truth is None and not any(map(_was_given_rain, scenes)):
        truth = IMAGES
    if (
        isinstance(truth, str)
        and truth == IMAGES
        and (outside := [model.name for model in models if model.outside])
    ):
        raise InputError(
            f"{outside[0]} forecasts rain alone, so it needs observed rain to be scored against."
        )
    every = [_plan_region(scene, models, truth, period, leads) for scene in scenes]
    plans = [plan for plan in every if len(plan.issue_times)]
    if not plans:
        reasons = "".join(f"\n  {describe(plan.scene)}: {plan.why_none}" for plan in every)
        raise InputError(f"There is no issue time to score.{reasons}")
    takers = [model.name for model in models if model.needs.global_rain]
    if takers and not all(GLOBAL_RAIN in plan.scene.children for plan in plans):
        LOG.warning(
            "%s takes a global model's rain. Where the input has none, it is scored from the images alone.",
            takers[0],
        )
    if len({plan.simulated for plan in plans}) > 1:
        raise InputError("Simulated and real scenes cannot be scored together.")
    sizes = [plan.grid.resolution for plan in plans]
    if max(sizes) > 1.15 * min(sizes):
        raise InputError(
            f"The regions would be scored on cells of {min(sizes):.3g} to {max(sizes):.3g} degrees, "
            "which cannot be pooled. Verify them apart."
        )
    return plans


def _was_given_rain(scene: xr.DataTree) -> bool:
    """Rain that cannot be read counts, so that its cause is raised and the cloud is not scored in its place."""
    return bool(rain_names(scene)) or UNUSABLE_RAIN in scene.attrs


def with_images(
    scenes: Sequence[xr.DataTree], models: Sequence[Candidate], truth: Wanted
) -> list[xr.DataTree]:
    """Stored forecasts bring their own images, if no others are given. Other programs' forecasts need none."""
    stored = [model.stored for model in models if model.stored]
    if any(IMAGES in scene.children for scene in scenes):
        return list(scenes)
    if stored:
        own = [stored[0].own_scene()]
        return with_truth(own, scenes) if scenes else own
    if not all(model.outside for model in models):
        return list(scenes)
    if isinstance(truth, xr.DataArray):
        box = Box.around(truth["longitude"].values, truth["latitude"].values)
        return [_blank_scene(Grid.covering(box.widened(1), 0.1), truth.indexes["time"])]
    if not scenes:
        raise InputError("Another program's forecast is scored against observed rain. Give its files too.")
    rain = [rain_of(scene, truth_name(scene, truth)) for scene in scenes]
    return [
        scene.assign(images=_blank_scene(Grid.of(own), own.indexes["time"])[IMAGES])
        for scene, own in zip(scenes, rain, strict=True)
    ]


def _blank_scene(grid: Grid, stamps: pd.Index) -> xr.DataTree:
    """Images with no values, which only mark out the area and the hours to score."""
    times = pd.DatetimeIndex(stamps).floor("h").unique()
    nothing = np.broadcast_to(np.float32("nan"), (len(times), *grid.shape))
    images = {"ir105": (("time", "y", "x"), nothing, variable_attrs("ir105"))}
    return xr.DataTree.from_dict({IMAGES: xr.Dataset(images, {"time": times, **grid.coords()})})


def with_their_runs(
    models: Sequence[Candidate],
    scenes: Sequence[xr.DataTree],
    period: Period,
    hours: float,
    progress: Progress,
) -> list[Candidate]:
    """`models`, of which any that downloads its runs has done so for the hours of the images."""
    if not any(model.outside for model in models):
        return list(models)
    times = reduce(pd.Index.union, (images_of(scene).indexes["time"] for scene in scenes)).round("h").unique()
    times = times[(times >= period[0]) & (times <= period[1])]
    return [
        replace(model, given=model.outside.ready_for(times, hours, progress))
        if model.outside and len(times)
        else model
        for model in models
    ]


def _plan_region(
    scene: xr.DataTree, models: Sequence[Candidate], wanted: Wanted, period: Period, leads: pd.TimedeltaIndex
) -> RegionPlan:
    images = images_of(scene)
    grid = reduce(coarser, [model.grid(images) for model in models])
    truth: Truth | None = None
    if isinstance(wanted, xr.DataArray):
        truth = GaugeTruth.on(grid, wanted)
    elif wanted != IMAGES:
        truth = _gridded_truth(scene, wanted, grid)
    hours = leads[-1] / HOUR
    complete = reduce(pd.DatetimeIndex.intersection, [model.issue_times(images, hours) for model in models])
    times, why_none = _issue_times(complete, images, truth, period, leads)
    if complete.empty:
        why_none = _why_no_forecast(models, images, hours)
    inputs = ModelInputs(scene, truth.name if isinstance(truth, GriddedTruth) else None)
    return RegionPlan(scene, inputs, truth.grid if truth else grid, truth, times, why_none)


def _why_no_forecast(models: Sequence[Candidate], images: xr.Dataset, hours: float) -> str:
    for model in models:
        if not (model.stored or model.outside) and model.issue_times(images, hours).empty:
            earlier = f"{model.needs.frames - 1} before it, {model.needs.step_minutes} minutes apart"
            return f"no image has the {earlier}, that {model.name} takes."
    theirs = "".join(f" {model.outside.runs_in_words()}" for model in models if model.outside)
    return f"the forecasts share no place and issue time with these images, or with each other.{theirs}"


def scorable_leads(plans: Sequence[RegionPlan], leads: pd.TimedeltaIndex) -> pd.TimedeltaIndex:
    """Without those leads between the hours for which the truth has nothing, as hourly radar has not."""
    found = [plan.truth.can_score(plan.issue_times, leads).any(axis=1) for plan in plans if plan.truth]
    return leads[np.any(found, axis=0) | (leads == leads.round("h"))] if found else leads


def _gridded_truth(scene: xr.DataTree, wanted: str | None, model_cells: Grid) -> GriddedTruth:
    name = truth_name(scene, wanted)
    rain = rain_of(scene, name)
    longest = RainClock.of(rain).periods.max()
    if longest > LONGEST_PERIOD:
        raise InputError(
            f"The observed rain ({scene[name].attrs.get('source', name)}) holds means over {longest / HOUR:g} "
            "hours, which is too long a period to score forecasts against. Give rain for periods of an "
            "hour or less."
        )
    grid = coarser(model_cells, Grid.of(rain))
    # Scoring only where the truth is keeps a small radar inside a large image quick.
    window = grid.window(Grid.of(rain).bounds())
    if window is None or min(map(len, window)) < 2:
        raise InputError(f"The {name} rain does not overlap the images ({describe(scene)}).")
    if window[1].stop <= grid.nx:
        grid = grid.subgrid(*window)
    return GriddedTruth(name, grid, rain)


def _issue_times(
    complete: pd.DatetimeIndex,
    images: xr.Dataset,
    truth: Truth | None,
    period: Period,
    leads: pd.TimedeltaIndex,
) -> tuple[pd.DatetimeIndex, str]:
    """Of the times that have their inputs, one an hour that can be scored; and if there is none, why."""
    if complete.empty:
        return complete, ""
    hours = leads[-1] / HOUR
    if isinstance(truth, GaugeTruth) and truth.rain.isnull().all():
        return complete[:0], "no gauge with a reading lies in that box."
    if isinstance(truth, GaugeTruth) and truth.period > hours * HOUR:
        return complete[
            :0
        ], f"the gauges' periods of {truth.period / HOUR:g} hours are longer than the forecasts."
    stamps = images.indexes["time"] if truth is None else truth.stamps
    last = stamps[-1] if truth is None else truth.last_time
    what = "images" if truth is None else "observed rain"
    # A gap in the truth is only left out, but leads past its end would make the leads' samples differ.
    ends = complete + hours * HOUR
    within = complete[(ends >= stamps[0] - TOLERANCE) & (ends <= last + TOLERANCE)]
    if within.empty:
        return within, (
            f"forecasts can be issued from {format_time(complete[0])} to {format_time(complete[-1])}, and each "
            f"needs {what} up to {hours:g} hours after it. That runs from {format_time(stamps[0])} to "
            f"{format_time(last)}."
        )
    if truth is None:
        scorable = np.any([match_times(stamps, within + lead, leads[0]) >= 0 for lead in leads], axis=0)
    else:
        scorable = truth.can_score(within, leads).any(axis=0)
    times = _hourly(within[scorable])
    if times.empty and set(within.round("10min").minute).isdisjoint(stamps.round("10min").minute):
        return times, (
            f"the images are at {_minutes(within)} past the hour, and the {what} at {_minutes(stamps)}. A forecast "
            f"is valid in steps of {format_duration(leads[0])} after its last image, and needs rain within 10 minutes "
            "of that, or a mean over a period that holds it."
        )
    if times.empty:
        return times, f"the {hours:g} hours after each possible issue time fall in a gap in the {what}."
    nominal = times.round("10min")
    chosen = times[(nominal >= period[0]) & (nominal <= period[1])]
    outside = f"the period asked for lies outside its issue times, {format_time(times[0])} to {format_time(times[-1])}."
    return chosen, outside if chosen.empty else ""


def _minutes(stamps: pd.DatetimeIndex) -> str:
    return ", ".join(f":{minute:02}" for minute in sorted(set(stamps.round("min").minute))[:6])


def _hourly(stamps: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """One stamp for each hour: the one on the hour, or if there are none, at the commonest minute."""
    if not len(stamps):
        return stamps
    hours = pd.date_range(stamps[0].floor("h"), stamps[-1].ceil("h"), freq="h")
    found = match_times(stamps, hours)
    if (found < 0).all():
        found = match_times(stamps, hours + pd.Timedelta(minutes=np.bincount(stamps.minute).argmax()))
    return stamps[found[found >= 0]]
