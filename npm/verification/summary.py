"""Scores in a few lines of text."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from npm.support.times import HOUR
from npm.verification.files import are_of_estimates
from npm.verification.verdict import compared_with_outside, format_lead, verdict

Columns = dict[str, Callable[[xr.Dataset], str]]  # by heading: the cell for one model's scores
MOST_LEADS = 12  # in a table
MARK_WORDS = {"reference": "reference", "flattered": "flattered", "overlaps_training": "saw these days"}


def describe_scores(scores: xr.Dataset) -> str:
    """What was scored, in one line: "13 forecasts against IMERG, on 2016-08-04"."""
    attrs = scores.attrs
    between = f"issued between {attrs['first_issue_time'][:10]} and {attrs['last_issue_time'][:10]}"
    parts = [
        f"{attrs['forecasts']} forecasts against {attrs['truth'].replace('imerg', 'IMERG')}",
        f"on {attrs['days']}" if "days" in attrs else between,
    ]
    if attrs["simulated"]:
        parts.append("simulated")
    if scores["overlaps_training"].any():
        parts.append("on training days")
    return ", ".join(parts)


def lead_span(scores: xr.Dataset) -> str:
    """Such as "+1 to +6 h", or "+10 min to +2 h"."""
    first, last = scores.indexes["lead"][[0, -1]] / HOUR
    return f"+{f'{first * 60:.0f} min' if first < 1 else f'{first:g}'} to +{last:.3g} h"


def summarise(scores: xr.Dataset) -> str:
    """A table with a row for each model: its scores of rain or, if no rain was observed, of the images.

    Parameters
    ----------
    scores
        From `npm.verify` or `open_scores`.

    Returns
    -------
    Text to print.

    Examples
    --------
    >>> scene = npm.simulate(hours=12, bbox=(60, -8, 64, -5))
    >>> scores = npm.verify(scene, ["gpi"])
    >>> npm.verification.summary.summarise(scores).splitlines()[-1]
    'Simulated data: these scores say nothing of real skill.'
    """
    attrs = scores.attrs
    if are_of_estimates(scores):
        heading = f"The estimate from the images against {attrs['truth']}, {attrs['period']}"
        return "\n".join([heading, *_table(scores, _estimate_columns(scores)), attrs["note"]]).rstrip()
    skipped = f" ({attrs['skipped']} more lacked data)" if attrs["skipped"] else ""
    lines = [
        f"Against {attrs['truth']}, mean of {lead_span(scores)}, over {attrs['forecasts']} forecasts{skipped} "
        f"from {attrs['first_issue_time']} to {attrs['last_issue_time']}",
        *_table(scores, _rain_columns(scores) if "csi" in scores else _image_columns(scores)),
    ]
    if "total_crps" in scores and (known := scores["total_count"].any(["model", "area", "amount"])).any():
        summed = scores.sel(lead=known)
        longest = summed.indexes["lead"][-1] / HOUR
        lines += [f"Totals to +{longest:g} h, in one cell", *_table(summed, _TOTAL_COLUMNS)]
    if "storms_matched" in scores:
        middle = scores.isel(lead=[(scores.sizes["lead"] - 1) // 2])
        lines += [f"Storms at +{middle.indexes['lead'][0] / HOUR:.3g} h", *_table(middle, _STORM_COLUMNS)]
    notes = [f"Intervals: {attrs['intervals']}.", attrs["note"]]
    if not (pairs := compared_with_outside(scores)):
        return "\n".join([*lines, *notes]).rstrip()
    lightest = scores["threshold"].values[0]
    lines += [f"CSI at {lightest:g} mm/h, by lead", *_table(scores, _lead_columns(scores, lightest))]
    verdicts = [
        verdict(scores, *pair, threshold) for pair in pairs for threshold in scores["threshold"].values
    ]
    return "\n".join([*lines, *notes, "", *verdicts])


def _table(scores: xr.Dataset, columns: Columns) -> list[str]:
    """A column that is empty for every model is left out."""
    models = [scores.isel(model=index) for index in range(scores.sizes["model"])]
    cells = {heading: [cell(model) for model in models] for heading, cell in columns.items()}
    table = [["", *map(str, scores["model"].values)]]
    table += [[heading, *column] for heading, column in cells.items() if any(column)]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in table]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)] if len(table) > 1 else []


def _number(value: xr.DataArray, digits: int, interval: xr.DataArray | None = None) -> str:
    """The mean over whatever leads `value` has."""
    mean = value.values.mean()
    if np.isnan(mean):
        return ""
    if interval is None or interval.isnull().any():
        return f"{mean:.{digits}f}"
    low, high = interval.values
    return f"{mean:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def _marks(model: xr.Dataset) -> str:
    return ", ".join(text for name, text in MARK_WORDS.items() if model.get(name))


def _rain_columns(scores: xr.Dataset) -> Columns:
    def csi_at(threshold: float) -> Callable[[xr.Dataset], str]:
        def cell(model: xr.Dataset) -> str:
            chosen = model.sel(threshold=threshold)
            return _number(chosen["mean_csi"], 3, chosen["mean_csi_interval"])

        return cell

    lightest = scores["threshold"].values[0]
    return {
        **{f"CSI, {threshold:g} mm/h": csi_at(threshold) for threshold in scores["threshold"].values},
        f"bias, {lightest:g}": lambda model: _number(model["bias"].sel(threshold=lightest), 2),
        f"Brier skill, {lightest:g}": lambda model: _number(model["brier_skill"].sel(threshold=lightest), 3),
        "CRPS, mm/h": lambda model: _number(model["crps"], 3) if "crps" in model else "",
        "RMSE, K": lambda model: _number(model["rmse"].sel(channel="ir105"), 1),
        "": _marks,
    }


def _lead_columns(scores: xr.Dataset, threshold: float) -> Columns:
    def csi_at(lead: np.timedelta64) -> Callable[[xr.Dataset], str]:
        return lambda model: _number(model["csi"].sel(threshold=threshold, lead=lead), 3)

    leads = scores.indexes["lead"]
    return {format_lead(lead): csi_at(lead) for lead in leads[::-1][:: -(-len(leads) // MOST_LEADS)][::-1]}


def _estimate_columns(scores: xr.Dataset) -> Columns:
    def csi_at(threshold: float) -> Callable[[xr.Dataset], str]:
        return lambda model: _number(model["csi"].sel(threshold=threshold), 3)

    units = scores.attrs["units"]
    return {
        "cases": lambda model: f"{model['cases'].item():,}",
        "volume over observed": lambda model: _number(model["volume_bias"], 2),
        f"RMSE, {units}": lambda model: _number(model["rain_rmse"], 2),
        "correlation": lambda model: _number(model["correlation"], 2),
        **{f"CSI, {threshold:g} {units}": csi_at(threshold) for threshold in scores["threshold"].values},
        "": _marks,
    }


def _image_columns(scores: xr.Dataset) -> Columns:
    def rmse_at(lead: np.timedelta64) -> Callable[[xr.Dataset], str]:
        return lambda model: _number(model["rmse"].sel(channel="ir105", lead=lead), 1)

    return {
        "Infrared RMSE, K": lambda model: _number(model["mean_rmse"], 1, model["mean_rmse_interval"]),
        **{f"+{lead / HOUR:.3g} h": rmse_at(lead) for lead in scores.indexes["lead"]},
        "": _marks,
    }


_TOTAL_COLUMNS: Columns = {
    "volume over observed": lambda model: _number(model["total_volume_bias"][-1], 2),
    "RMSE, mm": lambda model: _number(model["total_rmse"][-1, 0], 2),
    "CRPS, mm": lambda model: _number(model["total_crps"][-1, 0], 2),
    "inside the 10-90% range": lambda model: _number(model["range_coverage"][-1, 0], 2),
}
_STORM_COLUMNS: Columns = {
    "matched": lambda model: _number(model["storms_matched"], 0),
    "position, km": lambda model: _number(model["storm_position_error"], 0),
    "if still, km": lambda model: _number(model["storm_position_error_if_still"], 0),
    "size over observed": lambda model: _number(model["storm_size_bias"], 2),
    "rain over observed": lambda model: _number(model["storm_rain_bias"], 2),
    "lifetime, h": lambda model: _number(model["storm_lifetime_error"], 2),
    "new": lambda model: _number(model["storms_born_forecast"], 0),
    "truly new": lambda model: _number(model["storms_born_observed"], 0),
}
