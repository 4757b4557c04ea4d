"""What a scene observed, as layers on the cells of a forecast."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.stacks import needs_of_stack
from npm.geo.grid import Grid
from npm.geo.regrid import sample_frames
from npm.scenes.scene import images_of, is_simulated, rain_of
from npm.support.errors import NowcastError
from npm.support.quantities import GLOBAL_RAIN
from npm.totals.fallen import rain_before
from npm.totals.observed import totals_on_grid
from npm.verification.truth import GriddedTruth, observed_rates
from workbench.display import scales
from workbench.display.captions import TRUTH_NAMES, issued, truth_name
from workbench.display.scales import ColourScale
from workbench.fields.layer import Layer, absent_layer, notes_for

DAY = pd.Timedelta(days=1)
TOTALS_START = "Totals start at the issue time"


def truths_of(scene: xr.DataTree | None) -> list[str]:
    """The names of the scene's children that hold observed rain."""
    return [name for name in TRUTH_NAMES if scene is not None and name in scene.children]


def observed_at(
    scene: xr.DataTree | None, child: str, times: pd.DatetimeIndex, grid: Grid, variable: str = "rain"
) -> Layer:
    """What was seen at each of `times`, as area means on `grid`. `variable` is "rain" or a channel."""
    simulated = scene is not None and is_simulated(scene)
    is_rain = variable == "rain"
    title = truth_name(child, simulated) if is_rain else "True clouds"
    scale = scales.RAIN if is_rain else scales.OF_CHANNEL[variable]
    if scene is None or child not in scene.children:
        return absent_layer(title, scale, (len(times), *grid.shape))
    values = sample_frames(rain_of(scene, child) if is_rain else images_of(scene)[variable], times, grid)
    notes = notes_for(values, "simulated" if simulated else "observed", "Nothing was observed at this time")
    return Layer(title, scale, values, notes, has_edge=child == "radar")


def _over_periods(
    scene: xr.DataTree | None,
    child: str,
    scale: ColourScale,
    shape: tuple[int, ...],
    values_from: Callable[[xr.DataArray], np.ndarray],
    period: str,
    absent: str,
) -> Layer:
    """What `values_from` makes of a child's rain. `period` ends the note of a step that is known."""
    simulated = scene is not None and is_simulated(scene)
    title = truth_name(child, simulated)
    if scene is None or child not in scene.children:
        return absent_layer(title, scale, shape)
    values = values_from(rain_of(scene, child))
    notes = notes_for(values, f"{'simulated' if simulated else 'observed'}, {period}", absent)
    return Layer(title, scale, values, notes, has_edge=child == "radar")


def observed_means(
    scene: xr.DataTree | None, child: str, start: pd.Timestamp, leads: pd.TimedeltaIndex, grid: Grid
) -> Layer:
    """The mean rate from `start` to the first of `leads`, and from each to the next, as `npm.verify` takes it."""
    return _over_periods(
        scene,
        child,
        scales.RAIN,
        (len(leads), *grid.shape),
        lambda rain: observed_rates(GriddedTruth(child, grid, rain), start, leads, means=True),
        period="mean of the step",
        absent="Not all of this step was observed",
    )


def observed_since(
    scene: xr.DataTree | None, child: str, start: pd.Timestamp, leads: pd.TimedeltaIndex, grid: Grid
) -> Layer:
    """The mm that fell from `start` to each of `leads`, as area means on `grid`."""
    return _over_periods(
        scene,
        child,
        scales.TOTAL,
        (len(leads), *grid.shape),
        lambda rain: totals_on_grid(rain, grid, start, leads),
        period="from the issue time",
        absent="Not all of these hours were observed",
    )


def rain_so_far(forecast: xr.Dataset, scene: xr.DataTree | None) -> xr.Dataset | None:
    """`npm.rain_before`, for as much of the day before the issue time as the data reaches. None if it cannot say."""
    now, step = issued(forecast), needs_of_stack(forecast).step
    children = [child for name, child in scene.children.items() if name != GLOBAL_RAIN] if scene else []
    starts = [now + forecast.indexes["past"][0], *(child.indexes["time"].min() for child in children)]
    with suppress(NowcastError):
        return rain_before(forecast, scene, min(now - min(starts), DAY) // step * step)
    return None
