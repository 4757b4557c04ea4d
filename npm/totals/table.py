"""A forecast's totals for places, hour by hour, with the range that verification found."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import forecast_totals
from npm.geo.grid import Grid
from npm.nowcasters.registry import SHIPPED
from npm.support.errors import InputError
from npm.support.times import HOUR
from npm.totals.footprints import Footprint, Place, footprint
from npm.totals.observed import observed_totals
from npm.verification.files import open_scores


def scores_of(forecast: xr.Dataset, scores: xr.Dataset | None = None) -> xr.Dataset | None:
    """The scores of the very model that made `forecast`: from `scores`, else from those that we ship."""
    source = open_scores(SHIPPED["npm"] / "scores.nc") if scores is None else scores
    name, checksum = forecast.attrs["model"], forecast.attrs.get("model_checksum", "")
    same = source["model_checksum"].values == checksum if checksum else source["model"].values == name
    if same.any():
        return source.isel(model=int(same.argmax()))
    if scores is not None:
        raise InputError(
            f"The scores are not those of {name}, which made this forecast. Verify that model first."
        )
    return None


def describe_scores(scores: xr.Dataset) -> str:
    attrs = scores.attrs
    period = f"{attrs['first_issue_time'][:10]} to {attrs['last_issue_time'][:10]} UTC"
    marks = ", simulated" * bool(attrs["simulated"]) + ", on training days" * bool(
        scores["overlaps_training"].any()
    )
    return (
        f"{attrs['forecasts']} forecasts against {attrs['truth'].replace('imerg', 'IMERG')}, {period}{marks}"
    )


def _ranges(scores: xr.Dataset | None, leads: pd.Index, areas: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """(place, lead, 2): the outer quantiles of what fell, for the nearest area and the class of the total."""
    if scores is None:
        return np.full((*totals.shape, 2), np.nan)
    table = scores["total_range"].reindex(lead=leads).transpose("area", "lead", "amount", "quantile").values
    area = np.abs(np.log(np.maximum(areas, 1e-6)[:, None] / scores["area"].values)).argmin(axis=1)
    amount = np.searchsorted(scores["amount"].values, np.nan_to_num(totals), "right") - 1
    found = table[area[:, None], np.arange(len(leads)), amount][..., [0, -1]]
    # The classes double, and the last is open: its range says little of a total far beyond its edge.
    return np.where((totals < 2 * scores["amount"].values[-1])[..., None], found, np.nan)


def _means(footprints: Sequence[Footprint], totals: xr.DataArray) -> np.ndarray:
    """(mean or coverage, place, lead)"""
    values = totals.values
    return np.array([cells.mean(values) for cells in footprints]).swapaxes(0, 1)


def totals_table(
    forecast: xr.Dataset,
    places: Sequence[Place],
    scores: xr.Dataset | None = None,
    observed: dict[str, xr.DataArray] | None = None,
) -> pd.DataFrame:
    """A row for each place and lead. `rain_mm` is summed from the issue time.

    It is the mean over the share `coverage` of the place for which every frame of the window is known,
    and NaN if there is none. `observed` adds `<key>_mm` and `<key>_coverage` for each field of rain.
    """
    grid, leads = Grid.of(forecast), forecast.indexes["lead"]
    footprints = [footprint(place, grid) for place in places]
    areas = np.array([place.area_km2 for place in places])
    totals = forecast_totals(forecast)
    rain, coverage = _means(footprints, totals)
    own_scores = scores_of(forecast, scores)
    low, high = np.moveaxis(_ranges(own_scores, leads, areas * coverage[:, -1], rain), -1, 0)
    # Over the cells that are still known, so that a cell that drops out cannot make an hour negative.
    steps = _means(footprints, totals - totals.shift(lead=1, fill_value=0))[0]
    columns = {"rain_mm": rain, "coverage": coverage, "step_mm": steps, "low_mm": low, "high_mm": high}
    for name, field in (observed or {}).items():
        columns[f"{name}_mm"], columns[f"{name}_coverage"] = _means(
            footprints, observed_totals(field, forecast)
        )
    issued = pd.Timestamp(forecast["init_time"].values[()])
    return pd.DataFrame(
        {
            "name": np.repeat([place.name for place in places], len(leads)),
            "hours": np.tile(leads / HOUR, len(places)),
            **{key: values.ravel().round(4 if "coverage" in key else 3) for key, values in columns.items()},
            "area_km2": np.repeat(areas, len(leads)),
            "valid_time": np.tile((issued + leads).strftime("%Y-%m-%dT%H:%MZ"), len(places)),
            "model": forecast.attrs["model"],
            "simulated": int(forecast.attrs.get("simulated", 0)),
            "range_from": "" if own_scores is None else describe_scores(own_scores),
            "limits": forecast.attrs.get("limits", ""),
        }
    )
