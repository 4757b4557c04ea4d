"""From whatever a nowcaster returns to the layout that every forecast has."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from npm import __version__
from npm.forecasts.amounts import with_amounts
from npm.forecasts.files import FORMAT_VERSION
from npm.geo.grid import Grid
from npm.nowcasters.protocol import FIELD
from npm.support.errors import ModelError
from npm.support.notes import notes_of, with_notes
from npm.support.quantities import CHANNELS, variable_attrs

FIELD_ATTRS = {
    "chance": {"units": "1", "long_name": "Chance that rain reaches the threshold"},
    "odds": {"units": "1", "long_name": "Chance that rain reaches each rate, from the issue time on"},
    "motion": {"units": "1/h", "long_name": "Motion of the cloud, in cells an hour"},
    "correction": {"units": "1", "long_name": "Factor on the odds of 1 mm/h, from recent observed rain"},
    "threshold": {"units": "mm/h"},
    "rate": {"units": "mm/h", "long_name": "Rung of the ladder of rates"},
    "class_mean": {"units": "mm/h", "long_name": "Mean of the rain from this rate to the next"},
    "step": {"long_name": "Time since the issue time"},
}


def _in_grid_order(labels: np.ndarray, wanted: np.ndarray, period: float | None) -> np.ndarray | None:
    """The positions in `labels` of the `wanted` centres, or None if they are other cells."""
    if labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(wanted))):
        return labels  # row or column numbers
    if labels.dtype.kind not in "fiu":
        return None
    slack = (wanted[1] - wanted[0]) / 4
    if period:
        labels = (labels - wanted[0] + slack) % period + wanted[0] - slack
    order = np.argsort(labels)
    return order if np.abs(labels[order] - wanted).max() < slack else None


def aligned(output: object, grid: Grid, leads: pd.TimedeltaIndex, name: str) -> xr.Dataset:
    """`output` with its labelled axes in our order: south to north, west to east, early to late."""
    sizes = {"lead": len(leads), "y": grid.ny, "x": grid.nx}
    if not isinstance(output, xr.Dataset) or "rain" not in output or dict(output["rain"].sizes) != sizes:
        raise ModelError(f"{name} must return a Dataset with `rain` of sizes {sizes}.")
    orders = {dim: output.indexes[dim].argsort() for dim in ("lead", "past") if dim in output.indexes}
    if "lead" in orders and output["lead"].dtype.kind == "m":
        returned = output.indexes["lead"][orders["lead"]]
        if (returned != leads).any():
            raise ModelError(f"{name} returned the leads {list(map(str, returned))}, not those asked for.")
    for dim, wanted, period in (("y", grid.y, None), ("x", grid.x, 360 if grid.geographic else None)):
        if dim in output.indexes:
            if (order := _in_grid_order(output[dim].values, wanted, period)) is None:
                raise ModelError(
                    f"{name} returned other cells along {dim} than it was given, which run from "
                    f"{wanted[0]:g} to {wanted[-1]:g}. Give its output the coordinates of its input."
                )
            orders[dim] = order
    return output.isel({dim: order for dim, order in orders.items() if (np.diff(order) != 1).any()})


def clock_coords(times: pd.Index, leads: pd.TimedeltaIndex) -> dict[str, Any]:
    """`times` are those of the input frames, of which the last is the issue time."""
    return {
        "lead": ("lead", leads, {"standard_name": "forecast_period"}),
        "past": ("past", times - times[-1], {"long_name": "Time of an input frame, from the issue time"}),
        "init_time": ((), times[-1], {"standard_name": "forecast_reference_time"}),
        "valid_time": ("lead", times[-1] + leads, {"standard_name": "time"}),
    }


def usual_attrs(model: str) -> dict[str, Any]:
    return {
        "Conventions": "CF-1.8",
        "format_version": FORMAT_VERSION,
        "software": f"npm-workbench {__version__}",
        "model": model,
        "model_checksum": "",
    }


def laid_out(output: xr.Dataset, past: xr.Dataset, leads: pd.TimedeltaIndex, name: str) -> xr.Dataset:
    """A nowcaster's aligned `output`, with its inputs, its amounts, and every coordinate and attribute."""
    times = past.indexes["time"]
    variables = {
        str(key): data.transpose(..., *FIELD, missing_dims="ignore").to_base_variable()
        for key, data in output.variables.items()
        if key in output.data_vars
    }
    for key in map(str, past.data_vars):
        if key != "rain" or "past_rain" not in variables:
            variables[f"past_{key}"] = xr.Variable(("past", "y", "x"), past[key].values, past[key].attrs)
    for key, variable in variables.items():
        if (kind := key.removeprefix("past_")) in (*CHANNELS, "rain"):
            variable.attrs = variable_attrs(kind)
        elif key in FIELD_ATTRS:
            variable.attrs = FIELD_ATTRS[key]
    coords = {
        **clock_coords(times, leads),
        **Grid.of(past).coords(),
    }
    for key in ("threshold", "rate", "class_mean", "step", "component", "member"):
        if key in output.coords:
            values = output[key].values.astype("f8") if key == "threshold" else output[key].values
            coords[key] = xr.Variable(output[key].dims, values, FIELD_ATTRS.get(key))
    attrs = {**usual_attrs(name), **output.attrs}
    return with_amounts(with_notes(xr.Dataset(variables, coords, attrs), *notes_of(past)))
