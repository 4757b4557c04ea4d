"""From pooled sums to the Dataset that `npm.verify` returns. A score with no events is NaN.

| Variables | Dimensions |
|---|---|
| `hits`, `misses`, `false_alarms`, `correct_negatives`, `csi`, `pod`, `far`, `bias`, `brier_skill` | model, lead, threshold |
| `csi_true_images`: stage 2 alone, on the true future images | model, lead, threshold |
| `csi_onset`: only where no cell within 5 had 1 mm/h at the issue time | model, lead, threshold |
| `mean_csi`, `mean_bias`, `mean_csi_true_images`, `mean_csi_onset`: over leads | model, threshold |
| `mean_rmse`: of `ir105`, over leads, K | model |
| `csi_difference`, and `_difference` after each mean but the bias's: model minus rival | the same, with rival second |
| `_interval` after each of the above but the four counts | the same, bound |
| `csi_by_month`, `pod_by_month`, `far_by_month`, `bias_by_month` | model, lead, month, threshold |
| `csi_by_local_hour` and the same three; solar hour at the valid time | model, lead, local_hour, threshold |
| `fss`; `scale` is in cells and `scale_km` beside it | model, lead, threshold, scale |
| `reliability_count`, `reliability_chance`, `reliability_observed` | model, lead, threshold, bin |
| `volume_bias` of the rate; `total_volume_bias` of the total since the issue time | model, lead |
| `rmse` of the forecast images, K | model, lead, channel |
| `total_range`: observed total in mm, given a forecast total of at least `amount` (up to the next class) over `area` km2 | model, lead, area, amount, quantile |
| `total_count`: the cases behind it | model, lead, area, amount |

`reference` and `overlaps_training` are coordinates along `model`.
"""  # noqa: E501

import numpy as np
import pandas as pd
import xarray as xr

from npm.support.quantities import CHANNELS, THRESHOLDS
from npm.verification import bootstrap
from npm.verification import counts as count
from npm.verification.counts import Counts

QUANTILES = (0.1, 0.5, 0.9)
MIN_TOTALS = 20  # with fewer cases a class has no range
TABLE = ("model", "lead", "threshold")
Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, np.nan), where=bottom > 0)


def categorical(outcomes: np.ndarray) -> dict[str, np.ndarray]:
    """CSI, POD, FAR and frequency bias from counts whose last axis is `OUTCOMES`."""
    hits, misses, false_alarms = (outcomes[..., k] for k in range(3))
    return {
        "csi": ratio(hits, hits + misses + false_alarms),
        "pod": ratio(hits, hits + misses),
        "far": ratio(false_alarms, hits + false_alarms),
        "bias": ratio(hits + false_alarms, hits + misses),
    }


def headline_table(sums: Counts) -> np.ndarray:
    """The little that is kept for each issue time, for the bootstrap: (model, lead, threshold, column)."""
    squares = np.broadcast_to(sums["squares"][:, :, None, CHANNELS.index("ir105")], sums["brier"].shape)
    parts = [sums["outcomes"], sums["true_images"], sums["onset"], sums["brier"], squares]
    return np.concatenate(parts, axis=-1)


def _headline(table: np.ndarray) -> Variables:
    """The scores that get intervals, from a `headline_table` with any axes before it."""
    outcomes, true_images, onset, brier, squares = np.split(table, [4, 8, 12, 14], axis=-1)
    scores = categorical(outcomes)
    events, cells = outcomes[..., :2].sum(-1), outcomes.sum(-1)
    # Against always forecasting the base rate of the scored sample.
    scores["brier_skill"] = 1 - ratio(brier[..., 0] * cells, events * (cells - events))
    scores |= {"csi_true_images": categorical(true_images)["csi"], "csi_onset": categorical(onset)["csi"]}
    variables: Variables = {name: (TABLE, values) for name, values in scores.items()}
    variables["csi_difference"] = _differences(*variables["csi"])
    for name in ("csi", "bias", "csi_true_images", "csi_onset"):
        variables[f"mean_{name}"] = (("model", "threshold"), scores[name].mean(axis=-2))
    variables["mean_rmse"] = (
        ("model",),
        np.sqrt(ratio(squares[..., 0, 0], squares[..., 0, 1])).mean(axis=-1),
    )
    for name in ("mean_csi", "mean_csi_true_images", "mean_csi_onset", "mean_rmse"):
        variables[f"{name}_difference"] = _differences(*variables[name])
    return variables


def _differences(dims: tuple[str, ...], values: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Each model minus each rival."""
    axis = -len(dims)
    return ("model", "rival", *dims[1:]), np.expand_dims(values, axis) - np.expand_dims(values, axis - 1)


def _with_intervals(times: pd.DatetimeIndex, tables: np.ndarray) -> tuple[Variables, str]:
    variables = _headline(tables.sum(axis=0))
    drawn = bootstrap.resample_weights(times)
    if drawn is None:
        resampled, method = np.full((1, *tables.shape[1:]), np.nan), "none: the period is too short"
    else:
        resampled = np.stack([np.tensordot(weights, tables, 1) for weights in drawn[0]])
        method = f"{bootstrap.COVERAGE:.0%}, by a bootstrap over blocks of {drawn[1] / pd.Timedelta(hours=1):g} hours"
    for name, (dims, values) in _headline(resampled).items():
        variables[f"{name}_interval"] = ((*dims, "bound"), bootstrap.interval(values))
    return variables, method


def _total_range(histogram: np.ndarray) -> np.ndarray:
    cases = histogram.sum(-1, keepdims=True)
    classes = np.stack([(histogram.cumsum(-1) < quantile * cases).sum(-1) for quantile in QUANTILES], -1)
    edges = count.OBSERVED_TOTALS
    middles = np.sqrt(edges * np.append(edges[1:], edges[-1]))
    return np.where(cases >= MIN_TOTALS, middles[classes], np.nan)


def build_scores(
    sums: Counts,
    times: pd.DatetimeIndex,
    tables: np.ndarray,
    models: list[str],
    leads: pd.TimedeltaIndex,
    cell_km: float,
) -> xr.Dataset:
    """`sums` is pooled over everything; `tables` holds `headline_table` for each of the sorted `times`."""
    variables, method = _with_intervals(times, tables)
    for k, name in enumerate(count.OUTCOMES):
        variables[name] = (TABLE, sums["outcomes"][..., k].astype("i8"))
    for dim, key in (("month", "by_month"), ("local_hour", "by_hour")):
        for name, values in categorical(sums[key]).items():
            variables[f"{name}_by_{dim}"] = (("model", "lead", dim, "threshold"), values)
    cells, chance, events = np.moveaxis(sums["reliability"], -1, 0)
    totals = ("model", "lead", "area", "amount")

    def quotient(name: str) -> np.ndarray:
        return ratio(sums[name][..., 0], sums[name][..., 1])

    variables |= {
        "fss": ((*TABLE, "scale"), 1 - quotient("fractions")),
        "reliability_count": ((*TABLE, "bin"), cells.astype("i8")),
        "reliability_chance": ((*TABLE, "bin"), ratio(chance, cells)),
        "reliability_observed": ((*TABLE, "bin"), ratio(events, cells)),
        "volume_bias": (TABLE[:2], quotient("volume")),
        "total_volume_bias": (TABLE[:2], quotient("total_volume")),
        "rmse": (("model", "lead", "channel"), np.sqrt(quotient("squares"))),
        "total_range": ((*totals, "quantile"), _total_range(sums["totals"])),
        "total_count": (totals, sums["totals"].sum(-1).astype("i8")),
    }
    coords = {
        "model": models,
        "rival": models,
        "lead": leads,
        "threshold": ("threshold", list(THRESHOLDS), {"units": "mm/h"}),
        "bound": ["low", "high"],
        "month": np.arange(1, 13),
        "local_hour": np.arange(24),
        "scale": list(count.SCALES),
        "scale_km": ("scale", np.round(np.multiply(count.SCALES, cell_km), 1), {"units": "km"}),
        "bin": (np.arange(count.RELIABILITY_BINS) + 0.5) / count.RELIABILITY_BINS,
        "channel": list(CHANNELS),
        "area": ("area", np.round(np.multiply(count.AREA_SIDES, cell_km) ** 2, 1), {"units": "km2"}),
        "amount": ("amount", list(count.AMOUNTS), {"units": "mm"}),
        "quantile": list(QUANTILES),
    }
    scores = xr.Dataset(variables, coords, {"intervals": method})
    scores["rmse"].attrs["units"], scores["total_range"].attrs["units"] = "K", "mm"
    return scores
