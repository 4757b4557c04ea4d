"""Which forecasts a verification makes, and where they are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.inputs import complete_issue_times, model_grid
from npm.geo.grid import Grid
from npm.geo.regrid import coarser
from npm.nowcasters.protocol import Needs, Nowcaster, needs_of
from npm.scenes.scene import describe, images_of, is_simulated, rain_of, truth_name
from npm.support.errors import InputError
from npm.support.times import HOUR, TOLERANCE, match_times


@dataclass(frozen=True)
class RegionPlan:
    images: xr.Dataset
    observed: xr.DataArray
    truth: str
    grid: Grid
    issue_times: pd.DatetimeIndex
    simulated: bool
    truth_source: str


def _hourly(stamps: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """One stamp for each hour: the one on the hour, or if there are none, at the commonest minute."""
    if not len(stamps):
        return stamps
    hours = pd.date_range(stamps[0].floor("h"), stamps[-1].ceil("h"), freq="h")
    found = match_times(stamps, hours)
    if (found < 0).all():
        found = match_times(stamps, hours + pd.Timedelta(minutes=np.bincount(stamps.minute).argmax()))
    return stamps[found[found >= 0]]


def _plan_region(
    scene: xr.DataTree,
    models: Sequence[Nowcaster],
    truth: str | None,
    period: tuple[pd.Timestamp, pd.Timestamp],
    hours: int,
) -> RegionPlan:
    images, name = images_of(scene), truth_name(scene, truth)
    observed = rain_of(scene, name)
    grids = [model_grid(images, needs_of(model)) for model in models]
    grid = reduce(coarser, [*grids, Grid.of(observed)])
    # Scoring only where the truth is keeps a small radar inside a large image quick.
    window = grid.window(Grid.of(observed).bounds())
    if window is None or min(map(len, window)) < 2:
        raise InputError(f"The {name} rain does not overlap the images ({describe(scene)}).")
    if window[1].stop <= grid.nx:
        grid = grid.subgrid(*window)
    # Every model is held to the full history, so that the times do not depend on which are compared.
    wanted = [Needs(), *map(needs_of, models)]
    times = _hourly(
        reduce(pd.DatetimeIndex.intersection, [complete_issue_times(images, needs) for needs in wanted])
    )
    stamps = observed.indexes["time"]
    has_truth = [match_times(stamps, times + lead * HOUR) >= 0 for lead in range(1, hours + 1)]
    # A gap in the truth is only left out, but leads past its end would make the leads' samples differ.
    covered = np.any(has_truth, axis=0) & (times + hours * HOUR <= stamps[-1] + TOLERANCE)
    nominal = times.round("10min")
    chosen = times[covered & (nominal >= period[0]) & (nominal <= period[1])]
    source = str(scene[name].attrs.get("source", name))
    return RegionPlan(images, observed, name, grid, chosen, is_simulated(scene), source)


def plan_regions(
    scenes: Sequence[xr.DataTree],
    models: Sequence[Nowcaster],
    truth: str | None,
    period: tuple[pd.Timestamp, pd.Timestamp],
    hours: int,
) -> list[RegionPlan]:
    plans = [_plan_region(scene, models, truth, period, hours) for scene in scenes]
    if not (plans := [plan for plan in plans if len(plan.issue_times)]):
        raise InputError(
            f"There is no issue time to score in the period. Each needs six hourly images up to it, and observed "
            f"rain to {hours} hours after it. The data covers: {'; '.join(map(describe, scenes))}."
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
