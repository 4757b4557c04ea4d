"""One forecast and its rivals, scored against one truth on the same cells."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.geo.regrid import coarser, regrid_values, sample_frames
from npm.scenes.scene import rain_of
from npm.support.errors import NowcastError
from npm.support.quantities import THRESHOLDS
from npm.support.times import HOUR
from npm.verification.counts import contingency
from npm.verification.scores import categorical
from workbench.display.captions import is_simulated, issued
from workbench.layers import timeline
from workbench.state import State

RIVALS = ("persistence", "advection", "auto-estimator")
COUNTS = ("hits", "misses", "false_alarms")


def case_scores(forecasts: Mapping[str, xr.Dataset], observed: xr.DataArray) -> pd.DataFrame:
    """A row for each model, lead and threshold, on the coarsest grid and the leads that all share."""
    first = next(iter(forecasts.values()))
    grid, leads = Grid.of(first), first.indexes["lead"]
    grid = coarser(grid, Grid.of(observed))
    for forecast in forecasts.values():
        grid = coarser(grid, Grid.of(forecast))
        leads = leads.intersection(forecast.indexes["lead"])
    rain = {
        name: regrid_values(forecast["rain"].sel(lead=leads), grid) for name, forecast in forecasts.items()
    }
    truth = sample_frames(observed, issued(first) + leads, grid)
    for values in rain.values():
        truth[np.isnan(values)] = np.nan
    counts = np.array(
        [
            contingency(values, truth, np.arange(len(leads))[:, None, None], len(leads))
            for values in rain.values()
        ]
    )
    columns = {**dict(zip(COUNTS, np.moveaxis(counts, -1, 0), strict=False)), **categorical(counts)}
    index = pd.MultiIndex.from_product(
        [list(rain), leads / HOUR, THRESHOLDS], names=["model", "lead_hours", "threshold"]
    )
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index).reset_index()


def _was_trained_on(state: State, forecast: xr.Dataset) -> bool:
    card, times = state.card(), state.issued + timeline(forecast)
    return card is not None and card.has_seen(times, Grid.of(forecast).bounds(), is_simulated(forecast))


def rival_scores(state: State, truth: str) -> pd.DataFrame:
    """`case_scores` of the chosen models and the classical rivals, marked where a model saw the day."""
    chosen = list(dict.fromkeys(filter(None, [state.model_name, state.second])))
    forecasts, seen = {}, {}
    for name in dict.fromkeys([*chosen, *RIVALS]):
        rival = state.copy(model=name)
        try:
            forecast = rival.forecast()
        except NowcastError:
            if name in chosen:
                raise
            continue  # it needs a frame that the chosen model can do without
        label = f"{forecast.attrs['model']}, as saved" if forecast is state.subject.saved else name
        forecasts[label], seen[label] = forecast, _was_trained_on(rival, forecast)
    scores = state.cached(
        ("scores", truth, state.second), lambda: case_scores(forecasts, rain_of(state.scene(), truth))
    )
    return scores.assign(overlaps_training=scores["model"].map(seen))


def pooled(scores: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """A row for each model, from the counts of all leads."""
    counts = scores[scores["threshold"] == threshold].groupby("model", sort=False)[list(COUNTS)].sum()
    return pd.DataFrame(categorical(counts.to_numpy()), counts.index)
