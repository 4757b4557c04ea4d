"""From pooled sums to the Dataset that `npm.verify` returns. A score with no events is NaN.

| Variables | Dimensions |
|---|---|
| `hits`, `misses`, `false_alarms`, `correct_negatives`, `csi`, `pod`, `far`, `bias`, `brier_skill` | model, lead, threshold |
| `csi_true_images`: stage 2 alone, on the true future images | model, lead, threshold |
| `csi_onset`: only where no cell within 5 had 1 mm/h at the issue time | model, lead, threshold |
| `csi_interval`, `pod_interval`, `far_interval`, `bias_interval`, `brier_skill_interval` | the same, bound |
| `mean_csi` (over leads), `mean_csi_interval` | model, threshold (, bound) |
| `csi_difference` (model minus rival), `csi_difference_interval` | model, rival, lead, threshold (, bound) |
| `mean_csi_difference`, `mean_csi_difference_interval` | model, rival, threshold (, bound) |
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

from npm.nowcasters.protocol import THRESHOLDS
from npm.sources.frames import CHANNELS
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


def _headline(table: np.ndarray) -> Variables:
    """The scores that get intervals, from (..., model, lead, threshold, the outcomes then the squared error)."""
    scores = categorical(table)
    events, cells = table[..., :2].sum(-1), table[..., :4].sum(-1)
    # Against always forecasting the base rate of the scored sample.
    scores["brier_skill"] = 1 - ratio(table[..., 4] * cells, events * (cells - events))
    csi = scores["csi"]
    mean = csi.mean(axis=-2)
    return {
        **{name: (TABLE, values) for name, values in scores.items()},
        "mean_csi": (("model", "threshold"), mean),
        "csi_difference": (("model", "rival", *TABLE[1:]), csi[..., :, None, :, :] - csi[..., None, :, :, :]),
        "mean_csi_difference": (
            ("model", "rival", "threshold"),
            mean[..., :, None, :] - mean[..., None, :, :],
        ),
    }


def headline_table(sums: Counts) -> np.ndarray:
    """The little that is kept for each issue time, for the bootstrap."""
    return np.concatenate([sums["outcomes"], sums["brier"][..., :1]], axis=-1)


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
        "csi_true_images": (TABLE, categorical(sums["true_images"])["csi"]),
        "csi_onset": (TABLE, categorical(sums["onset"])["csi"]),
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
