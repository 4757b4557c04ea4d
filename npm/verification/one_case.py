"""Forecasts of one issue time, scored against one truth on the same cells."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import MEANS, on_one_footing
from npm.geo.grid import Grid
from npm.geo.regrid import coarser, regrid_values
from npm.support.quantities import THRESHOLDS
from npm.support.times import HOUR
from npm.verification.outcomes import Outcomes, count_outcomes
from npm.verification.truth import GriddedTruth, observed_rates


def case_scores(
    forecasts: Mapping[str, xr.Dataset], observed: xr.DataArray, thresholds: Sequence[float] = THRESHOLDS
) -> pd.DataFrame:
    """Score forecasts that were issued at one time, on the coarsest grid and the leads that all share.

    Parameters
    ----------
    forecasts
        By the name to give each. A cell that any of them lacks is left out for all. If one holds means
        over its steps, as a weather model's does, all are scored on such means.
    observed
        Rain (time, y, x) in mm/h.
    thresholds
        In mm/h, rising.

    Returns
    -------
    A row for each `model`, `lead_hours` and `threshold`, with the four counts, `csi`, `pod`, `far` and `bias`.
    """
    first, *others = forecasts.values()
    grid = reduce(coarser, [Grid.of(first), Grid.of(observed), *map(Grid.of, others)])
    leads = reduce(pd.Index.intersection, (forecast.indexes["lead"] for forecast in forecasts.values()))
    alike = on_one_footing(list(forecasts.values()))
    rain = np.array([regrid_values(forecast["rain"].sel(lead=leads), grid) for forecast in alike])
    issued = pd.Timestamp(first["init_time"].values[()])
    truth = observed_rates(GriddedTruth("", grid, observed), issued, leads, bool(alike[0].attrs.get(MEANS)))
    truth[np.isnan(rain).any(axis=0)] = np.nan
    groups = np.arange(len(forecasts) * len(leads)).reshape(len(forecasts), len(leads), 1, 1)
    outcomes = count_outcomes(rain, truth, thresholds, groups, groups.size)
    index = pd.MultiIndex.from_product(
        [list(forecasts), leads / HOUR, thresholds], names=["model", "lead_hours", "threshold"]
    )
    columns = outcomes._asdict() | outcomes.scores()
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index).reset_index()


def pooled(scores: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """From `case_scores`, a row for each model with the scores of all its leads together."""
    rows = scores[scores["threshold"] == threshold]
    counts = rows.groupby("model", sort=False)[list(Outcomes._fields)].sum()
    return pd.DataFrame(Outcomes(*counts.to_numpy().T).scores(), counts.index)
