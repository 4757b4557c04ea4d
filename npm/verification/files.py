"""Scores on disk: everything as NetCDF, or the pooled table as CSV."""

from pathlib import Path

import pandas as pd
import xarray as xr

from npm.csv_files import write_csv
from npm.nowcasters.registry import SHIPPED
from npm.support.errors import InputError
from npm.support.files import PathLike, atomic_path
from npm.support.times import HOUR
from npm.support.versions import check_format

FORMAT_VERSION = 1
_COLUMNS = ("hits", "misses", "false_alarms", "csi", "pod", "far", "bias", "correct_negatives")


def score_table(scores: xr.Dataset) -> pd.DataFrame:
    """One row for each model, lead and threshold."""
    interval = scores["csi_interval"]
    columns = {
        **{name: scores[name] for name in _COLUMNS},
        "csi_low": interval.sel(bound="low", drop=True),
        "csi_high": interval.sel(bound="high", drop=True),
        **{
            name: scores[name]
            for name in ("brier_skill", "csi_true_images", "csi_onset", "volume_bias", "total_volume_bias")
        },
        "rmse_ir105": scores["rmse"].sel(channel="ir105", drop=True),
    }
    table = xr.Dataset(columns).to_dataframe(["model", "lead", "threshold"]).reset_index()
    table = table.assign(
        lead_hours=(table["lead"] / HOUR).astype(int),
        forecasts=scores.attrs["forecasts"],
        truth=scores.attrs["truth"],
        simulated=bool(scores.attrs["simulated"]),
    )
    marks = ["forecasts", "truth", "reference", "overlaps_training", "simulated"]
    return table[["model", "lead_hours", "threshold", *columns, *marks]]


def save_scores(scores: xr.Dataset, path: PathLike) -> None:
    """CSV if the name ends in .csv, else NetCDF."""
    if Path(path).suffix.lower() == ".csv":
        write_csv(score_table(scores), path)
        return
    with atomic_path(path) as partial:
        scores.to_netcdf(
            partial, engine="netcdf4", encoding={name: {"zlib": True} for name in scores.data_vars}
        )


def open_scores(path: PathLike) -> xr.Dataset:
    """Scores saved as NetCDF, in memory."""
    try:
        with xr.open_dataset(Path(path).expanduser(), engine="netcdf4", decode_timedelta=True) as stored:
            if "csi" not in stored or "format_version" not in stored.attrs:
                raise InputError(f"{path} does not hold scores written by `nowcast verify`.")
            check_format(stored.attrs["format_version"], FORMAT_VERSION, path)
            return stored.load()
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot read the scores {path}; `nowcast verify -o scores.nc` writes them ({error})."
        ) from error


def scores_of(forecast: xr.Dataset, scores: xr.Dataset | None = None) -> xr.Dataset | None:
    """The scores of the very model that made `forecast`: from `scores`, else from those that we ship."""
    source = open_scores(SHIPPED["npm"] / "scores.nc") if scores is None else scores
    name = forecast.attrs["model"]
    checksum = forecast.attrs.get("model_checksum", "")
    same = source["model_checksum"].values == checksum if checksum else source["model"].values == name
    if same.any():
        return source.isel(model=int(same.argmax()))
    if scores is not None:
        raise InputError(
            f"The scores are not those of {name}, which made this forecast. Verify that model first."
        )
    return None
