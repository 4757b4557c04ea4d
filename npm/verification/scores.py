"""From pooled sums to the Dataset that `npm.verify` returns. A score with no cases is NaN.

| Variables | Dimensions after `model` |
|---|---|
| `hits`, `misses`, `false_alarms`, `correct_negatives`, `csi`, `pod`, `far`, `bias`, `brier_skill` | lead, threshold |
| `csi_true_images`: stage 2 alone, on the true future images | lead, threshold |
| `csi_onset`: only where no cell within 5 had 1 mm/h at the issue time | lead, threshold |
| `crps`: fair, of the rate, mm/h. Without members, the mean absolute error of `rain` | lead |
| `rmse` of the forecast images, K | lead, channel |
| `mean_csi`, `mean_bias`, `mean_csi_true_images`, `mean_csi_onset`: over leads | threshold |
| `mean_crps`, and `mean_rmse` of `ir105`: over leads | |
| `csi_difference`, and `_difference` after each mean but the bias's: model minus rival | rival, then the same |
| `_interval` after each of the above but the four counts | the same, bound |
| `_by_issue_month` after each mean and its difference, and `_interval` after that; with `by_month` | issue_month first, then the same |
| `csi_by_month`, and the same for `pod`, `far` and `bias` | lead, month, threshold |
| `csi_by_local_hour` and the same three; solar hour at the valid time | lead, local_hour, threshold |
| `csi_by_surface` and the same three; land or sea | lead, surface, threshold |
| `csi_by_region`, the same three, and the four counts; if areas were given | lead, region, threshold |
| `volume_bias_by_region`, `total_volume_bias_by_region`, `total_rmse_by_region`, `total_count_by_region` | lead, region |
| `csi_map`, `bias_map`: all leads together, in boxes of longitude and latitude | threshold, y, x |
| `volume_bias_map` | y, x |
| `fss`; `scale` is in cells and `scale_km` beside it | lead, threshold, scale |
| `reliability_count`, `reliability_chance`, `reliability_observed` | lead, threshold, bin |
| `rank_histogram`: the share of the wet cases whose truth lay in each tenth of the members | lead, rank |
| `volume_bias` of `rain`; `total_volume_bias` of `total` | lead |
| `total_crps`, `total_rmse`: mm, of the mean total over squares of `area` km2, `area_side` cells wide | lead, area |
| `range_coverage`: the share inside the members' 10-90% range, where over 2 mm was expected | lead, area |
| `total_rank_histogram` | lead, area, rank |
| `total_forecast`, `total_observed`: mean mm, where from `amount` up to the next was expected; `total_count` | lead, area, amount |
| `sal_structure`, `sal_amplitude`, `sal_location` of `rain`: means over the forecasts | lead |
| with `storms`: `storm_position_error` in km, the same `_if_still` and `_if_steady`, `storm_size_bias`, `storm_rain_bias`, `storm_lifetime_error` in hours, `storms_matched`, `storms_born_forecast`, `storms_born_observed` | lead |

`reference`, `outside`, `flattered`, `overlaps_training`, `model_checksum` and `members` are coordinates along `model`.
Scores of files with no rain hold `rmse` and `mean_rmse` alone, with their intervals and differences.
"""  # noqa: E501

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import METRES_PER_DEGREE, Grid
from npm.support.quantities import CHANNELS
from npm.verification.area_totals import AMOUNTS, AREA_SIDES
from npm.verification.breakdowns import SURFACES
from npm.verification.headline import TABLE, Variables, headline_scores
from npm.verification.neighbourhoods import SCALES
from npm.verification.outcomes import ratio
from npm.verification.probabilities import RANK_BINS, RELIABILITY_BINS
from npm.verification.rain_sums import LOCAL_HOURS, MONTHS
from npm.verification.sal import PARTS as SAL_PARTS
from npm.verification.settings import Settings
from npm.verification.storm_errors import storm_scores
from npm.verification.sums import Sums, outcome_sums, outcomes_in

BY_LEAD = ("model", "lead")
UNITS = {
    "rmse": "K",
    "crps": "mm/h",
    **{f"storm_position_error{guess}": "km" for guess in ("", "_if_still", "_if_steady")},
    "storm_lifetime_error": "h",
    **dict.fromkeys(("total_crps", "total_rmse", "total_forecast", "total_observed"), "mm"),
}


def build_scores(
    sums: Sums,
    times: pd.DatetimeIndex,
    by_time: Sums,
    *,
    models: Sequence[str],
    settings: Settings,
    grid: Grid,
    lattice: Grid,
    regions: Sequence[str],
) -> xr.Dataset:
    """`sums` is pooled over everything; `by_time` holds `headline_sums` for each of the sorted `times`."""
    variables, method = headline_scores(times, by_time)
    if "hits" in sums:
        variables |= _events(sums) | _chances(sums) | _amounts(sums) | _maps(sums, lattice)
    if "sal" in sums:
        means = ratio(sums["sal"], sums["sal_cases"][..., None])
        variables |= {f"sal_{part}": (BY_LEAD, means[..., index]) for index, part in enumerate(SAL_PARTS)}
    if settings.storms:
        variables |= {name: (BY_LEAD, values) for name, values in storm_scores(sums, settings.leads).items()}
    if regions:
        variables |= _regions(sums)
    scores = xr.Dataset(variables, attrs={"intervals": method})
    coords = _coordinates(models, settings, grid, lattice, regions)
    scores = scores.assign_coords(
        {name: data for name, data in coords.items() if data.dims[0] in scores.dims}
    )
    for name in UNITS.keys() & scores.keys():
        scores[name].attrs["units"] = UNITS[name]
    return scores


def _events(sums: Sums) -> Variables:
    variables: Variables = {name: (TABLE, counts) for name, counts in outcome_sums(outcomes_in(sums)).items()}
    for dim in ("month", "local_hour", "surface"):
        for name, values in outcomes_in(sums, f"_by_{dim}").scores().items():
            variables[f"{name}_by_{dim}"] = ((*BY_LEAD, dim, "threshold"), values)
    if "fraction_error" in sums:
        variables["fss"] = ((*TABLE, "scale"), 1 - ratio(sums["fraction_error"], sums["fraction_worst"]))
    return variables


def _shares(counts: np.ndarray) -> np.ndarray:
    return ratio(counts, counts.sum(axis=-1, keepdims=True))


def _chances(sums: Sums) -> Variables:
    bins = (*TABLE, "bin")
    return {
        "reliability_count": (bins, sums["bin_cells"].astype("i8")),
        "reliability_chance": (bins, ratio(sums["bin_chance"], sums["bin_cells"])),
        "reliability_observed": (bins, ratio(sums["bin_events"], sums["bin_cells"])),
        "rank_histogram": ((*BY_LEAD, "rank"), _shares(sums["ranks"])),
    }


def _volume_bias(sums: Sums, name: str) -> np.ndarray:
    return ratio(sums[f"{name}_forecast"], sums[f"{name}_observed"])


def _amounts(sums: Sums) -> Variables:
    areas = (*BY_LEAD, "area")
    classes = (*areas, "amount")
    cases = sums["class_cases"]
    cell = AREA_SIDES.index(1)
    said, fell = (sums[name][:, :, cell].sum(axis=-1) for name in ("class_forecast", "class_observed"))
    return {
        "volume_bias": (BY_LEAD, _volume_bias(sums, "volume")),
        "total_volume_bias": (BY_LEAD, ratio(said, fell)),
        "total_crps": (areas, ratio(sums["total_crps"], sums["total_crps_cases"])),
        "total_rmse": (areas, np.sqrt(ratio(sums["total_squared_error"], cases.sum(axis=-1)))),
        "range_coverage": (areas, ratio(sums["range_held"], sums["range_cases"])),
        "total_rank_histogram": ((*areas, "rank"), _shares(sums["total_ranks"])),
        "total_forecast": (classes, ratio(sums["class_forecast"], cases)),
        "total_observed": (classes, ratio(sums["class_observed"], cases)),
        "total_count": (classes, cases),
    }


def _maps(sums: Sums, lattice: Grid) -> Variables:
    def as_map(values: np.ndarray) -> np.ndarray:
        """(model, box, ...) to (model, ..., y, x)."""
        boxes_last = np.moveaxis(values, 1, -1)
        return boxes_last.reshape(*boxes_last.shape[:-1], *lattice.shape).astype("f4")

    outcomes = outcomes_in(sums, "_map")
    return {
        "csi_map": (("model", "threshold", "y", "x"), as_map(outcomes.csi)),
        "bias_map": (("model", "threshold", "y", "x"), as_map(outcomes.bias)),
        "volume_bias_map": (("model", "y", "x"), as_map(_volume_bias(sums, "map_volume"))),
    }


def _regions(sums: Sums) -> Variables:
    outcomes = outcomes_in(sums, "_by_region")
    dims = (*BY_LEAD, "region")
    cases = sums["region_total_cases"]
    by_threshold = outcome_sums(outcomes) | outcomes.scores()
    return {
        **{f"{name}_by_region": ((*dims, "threshold"), values) for name, values in by_threshold.items()},
        "volume_bias_by_region": (dims, _volume_bias(sums, "region_volume")),
        "total_volume_bias_by_region": (dims, _volume_bias(sums, "region_total")),
        "total_rmse_by_region": (dims, np.sqrt(ratio(sums["region_total_squared_error"], cases))),
        "total_count_by_region": (dims, cases),
    }


def _coordinates(
    models: Sequence[str], settings: Settings, grid: Grid, lattice: Grid, regions: Sequence[str]
) -> dict[str, xr.Variable]:
    cell_km = grid.resolution * METRES_PER_DEGREE / 1000
    plain: dict[str, Any] = {
        "model": list(models),
        "rival": list(models),
        "lead": settings.leads,
        "bound": ["low", "high"],
        "channel": list(CHANNELS),
        "month": MONTHS,
        "local_hour": np.arange(LOCAL_HOURS),
        "surface": list(SURFACES),
        "region": list(regions),
        "scale": list(SCALES),
        "bin": (np.arange(RELIABILITY_BINS) + 0.5) / RELIABILITY_BINS,
        "rank": np.arange(1, RANK_BINS + 1),
    }
    return {
        **{name: xr.Variable(name, values) for name, values in plain.items()},
        "threshold": xr.Variable("threshold", list(settings.thresholds), {"units": "mm/h"}),
        "scale_km": xr.Variable("scale", np.round(np.multiply(SCALES, cell_km), 1), {"units": "km"}),
        "area": xr.Variable("area", np.round(np.multiply(AREA_SIDES, cell_km) ** 2, 1), {"units": "km2"}),
        "area_side": xr.Variable("area", list(AREA_SIDES)),
        "amount": xr.Variable("amount", list(AMOUNTS), {"units": "mm"}),
        "y": lattice.coords()["y"],
        "x": lattice.coords()["x"],
    }
