"""Scores in a few lines of text."""

import numpy as np
import xarray as xr

from npm.support.times import HOUR


def describe_scores(scores: xr.Dataset) -> str:
    """What was scored, in one line: "49 forecasts against IMERG, 2016-08-04 to 2019-12-31 UTC"."""
    attrs = scores.attrs
    parts = [
        f"{attrs['forecasts']} forecasts against {attrs['truth'].replace('imerg', 'IMERG')}",
        f"{attrs['first_issue_time'][:10]} to {attrs['last_issue_time'][:10]} UTC",
    ]
    if attrs["simulated"]:
        parts.append("simulated")
    if scores["overlaps_training"].any():
        parts.append("on training days")
    return ", ".join(parts)


def summarise(scores: xr.Dataset) -> str:
    """Means over the leads for each model: CSI, with intervals where there are any, and three more scores."""
    attrs = scores.attrs
    rows = [
        [
            "",
            *(f"CSI, {rate:g} mm/h" for rate in scores["threshold"].values),
            "bias, 1",
            "Brier skill, 1",
            "RMSE, K",
            "",
        ]
    ]
    for name in scores["model"].values:
        model = scores.sel(model=name)
        cells = [
            f"{csi:.3f}" + ("" if np.isnan(low) else f" ({low:.3f} to {high:.3f})")
            for csi, (low, high) in zip(
                model["mean_csi"].values, model["mean_csi_interval"].values, strict=True
            )
        ]
        marks = [
            text
            for text, key in (("reference", "reference"), ("saw these days", "overlaps_training"))
            if model[key]
        ]
        light = model.sel(threshold=1, channel="ir105")
        means = (
            (light[key].values.mean(), digits)
            for key, digits in (("bias", 2), ("brier_skill", 3), ("rmse", 1))
        )
        cells += ["" if np.isnan(mean) else f"{mean:.{digits}f}" for mean, digits in means]
        rows.append([str(name), *cells, ", ".join(marks)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    skipped = f" ({attrs['skipped']} more lacked data)" if attrs["skipped"] else ""
    lines = [
        f"Against {attrs['truth']}, mean of +1 to +{scores['lead'].values[-1] / HOUR:g} h, over "
        f"{attrs['forecasts']} forecasts{skipped} from {attrs['first_issue_time']} to {attrs['last_issue_time']}",
        *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        f"Intervals: {attrs['intervals']}.",
        attrs["note"],
    ]
    return "\n".join(lines).rstrip()
