"""The scores that get intervals and differences between models. Little is kept for them at each issue time."""

import numpy as np
import pandas as pd

from npm.support.quantities import CHANNELS
from npm.support.times import HOUR
from npm.verification import bootstrap
from npm.verification.outcomes import Outcomes, ratio
from npm.verification.sums import Sums, outcomes_in

Variable = tuple[tuple[str, ...], np.ndarray]
Variables = dict[str, Variable]

TABLE = ("model", "lead", "threshold")
_COUNTS = [name + ending for name in Outcomes._fields for ending in ("", "_true_images", "_onset")]
_KEPT = ("image_squared_error", "image_cells", "brier_error", "crps", "crps_cases", *_COUNTS)
_COMPARED = ("csi", "mean_csi", "mean_csi_true_images", "mean_csi_onset", "mean_crps", "mean_rmse")


def headline_sums(sums: Sums) -> Sums:
    return {name: sums[name] for name in _KEPT if name in sums}


def headline_scores(times: pd.DatetimeIndex, by_time: Sums) -> tuple[Variables, str]:
    """From `headline_sums` for each of the sorted `times`: the scores, and how their intervals were found."""
    variables = _scores({name: values.sum(axis=0) for name, values in by_time.items()})
    drawn = bootstrap.resample_weights(times)
    if drawn is None:
        weights = np.full((1, len(times)), np.nan)
        method = "none: the period is too short"
    else:
        weights, block = drawn
        method = f"{bootstrap.COVERAGE:.0%}, by a bootstrap over blocks of {block / HOUR:g} hours"
    weights = weights.astype("f8")
    resampled = {name: np.tensordot(weights, values, 1) for name, values in by_time.items()}
    for name, (dims, values) in _scores(resampled).items():
        variables[f"{name}_interval"] = ((*dims, "bound"), bootstrap.interval(values))
    return variables, method


def monthly_scores(times: pd.DatetimeIndex, by_time: Sums) -> tuple[Variables, list[int]]:
    """The means over leads for each calendar month of the issue times, with intervals; and those months."""
    months = sorted(set(times.month))
    parts = []
    for month in months:
        within = times.month == month
        parts.append(
            headline_scores(times[within], {name: sums[within] for name, sums in by_time.items()})[0]
        )
    variables: Variables = {}
    for name, (dims, _) in parts[0].items():
        if name.startswith("mean_"):
            score, interval, _ = name.partition("_interval")
            values = np.stack([part[name][1] for part in parts])
            variables[f"{score}_by_issue_month{interval}"] = (("issue_month", *dims), values)
    return variables, months


def _scores(sums: Sums) -> Variables:
    """The sums may have any axes before the model."""
    rmse = np.sqrt(ratio(sums["image_squared_error"], sums["image_cells"]))
    variables: Variables = {
        "rmse": (("model", "lead", "channel"), rmse),
        "mean_rmse": (("model",), rmse[..., CHANNELS.index("ir105")].mean(axis=-1)),
    }
    if "hits" in sums:
        variables |= _rain_scores(sums)
    for name in _COMPARED:
        if name in variables:
            variables[f"{name}_difference"] = _differences(*variables[name])
    return variables


def _rain_scores(sums: Sums) -> Variables:
    outcomes = outcomes_in(sums)
    by_lead = outcomes.scores()
    events = outcomes.hits + outcomes.misses
    cells = np.sum(outcomes, axis=0, dtype="f8")
    # Against always forecasting the base rate of the scored sample.
    by_lead["brier_skill"] = 1 - ratio(sums["brier_error"] * cells, events * (cells - events))
    for ending in ("_true_images", "_onset"):
        if f"hits{ending}" in sums:
            by_lead[f"csi{ending}"] = outcomes_in(sums, ending).csi
    variables: Variables = {name: (TABLE, values) for name, values in by_lead.items()}
    for name in ("csi", "bias", "csi_true_images", "csi_onset"):
        if name in by_lead:
            variables[f"mean_{name}"] = (("model", "threshold"), by_lead[name].mean(axis=-2))
    crps = ratio(sums["crps"], sums["crps_cases"])
    variables["crps"] = (("model", "lead"), crps)
    variables["mean_crps"] = (("model",), crps.mean(axis=-1))
    return variables


def _differences(dims: tuple[str, ...], values: np.ndarray) -> Variable:
    """Each model minus each rival."""
    axis = -len(dims)
    return ("model", "rival", *dims[1:]), np.expand_dims(values, axis) - np.expand_dims(values, axis - 1)
