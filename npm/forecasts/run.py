"""From a scene to a forecast."""

from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from npm import __version__
from npm.forecasts.files import FORMAT_VERSION
from npm.forecasts.inputs import input_frames, issue_time, with_past_rain
from npm.geo.grid import Grid
from npm.geo.terrain import FINE, terrain
from npm.nowcasters.protocol import Nowcaster, Swappable, name_of, needs_of
from npm.nowcasters.registry import ModelLike, load_model
from npm.scenes.scene import images_of, is_simulated, rain_of
from npm.support.errors import InputError, ModelError
from npm.support.quantities import CHANNELS, variable_attrs
from npm.support.times import TimeLike

MAX_HOURS = 24


def check_hours(hours: float) -> None:
    if not isinstance(hours, Real) or not 1 <= hours <= MAX_HOURS:
        raise InputError(f"A forecast runs for 1 to {MAX_HOURS} hours, not {hours!r}.")


def forecast(
    scene: xr.DataTree,
    time: TimeLike | None = None,
    model: ModelLike = "npm",
    hours: int = 6,
    day: TimeLike | None = None,
    hour: float | None = None,
    *,
    device: str = "auto",
    fill_gaps: bool = False,
) -> xr.Dataset:
    """Forecast rain from the images of `scene` up to `time`.

    Parameters
    ----------
    time
        The last input frame; None is the latest. UTC unless it names an offset.
    model
        A name, a model folder, or an object with the nowcaster protocol.
    hours
        Up to 24. Past a network's trained range it runs on its own output, and `limits` says so.
    day, hour
        A date and a UTC hour that replace the true ones in the embedding. Nothing else changes.
    device
        Where a network runs: "auto" for the best there is, or "cpu", "cuda", "cuda:1", "mps".
    fill_gaps
        Interpolate one missing input frame, and say so in `repairs`.

    Returns
    -------
    `rain(lead, y, x)` in mm/h on the model's grid, NaN where an input was missing; the inputs as
    `past_ir105(past, y, x)` and so on; and, where the model has them, `past_rain`, `chance` and the
    forecast channels.
    """
    nowcaster = load_model(model, device)
    needs = needs_of(nowcaster)
    check_hours(hours)
    if day is not None or hour is not None:
        if not isinstance(nowcaster, Swappable):
            raise ModelError(f"{name_of(nowcaster)} has no day or hour embedding to swap.")
        nowcaster = nowcaster.swapped(day, hour)
    images = images_of(scene)
    past = input_frames(images, issue_time(images, time), needs, fill_gaps=fill_gaps)
    if needs.past_rain:
        past = with_past_rain(past, rain_of(scene), needs, name_of(nowcaster))
    result = run_nowcaster(nowcaster, past, needs.leads(hours))
    if needs.resolution < FINE:
        result.attrs["terrain"] = terrain(Grid.of(past)).attrs["source"]
    simulated = is_simulated(scene) or bool(result.attrs.get("simulated"))
    return result.assign_attrs(
        title="Simulated rain forecast" if simulated else "Rain forecast",
        inputs=str(images.attrs.get("source", "unknown")),
        simulated=int(simulated),
    )


def run_nowcaster(nowcaster: Nowcaster, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
    """Run a model on frames that are already on its grid, and give the result the forecast layout."""
    output = nowcaster.forecast(past.copy(deep=True), leads)
    grid, name = Grid.of(past), name_of(nowcaster)
    sizes = {"lead": len(leads), "y": grid.ny, "x": grid.nx}
    if not isinstance(output, xr.Dataset) or "rain" not in output or dict(output["rain"].sizes) != sizes:
        raise ModelError(f"{name} must return a Dataset with `rain` of sizes {sizes}.")
    times = past.indexes["time"]
    coords = {
        "lead": ("lead", leads, {"standard_name": "forecast_period"}),
        "past": ("past", times - times[-1], {"long_name": "Time of an input frame, from the issue time"}),
        "init_time": ((), times[-1], {"standard_name": "forecast_reference_time"}),
        "valid_time": ("lead", times[-1] + leads, {"standard_name": "time"}),
        **grid.coords(),
    }
    result = xr.Dataset(coords=coords)
    for key, data in output.data_vars.items():
        result[key] = data.variable.transpose(..., *(dim for dim in sizes if dim in data.dims))
    for key in map(str, past.data_vars):
        result[f"past_{key}"] = (("past", "y", "x"), past[key].values)
    if "chance" in result:
        result.coords["threshold"] = ("threshold", np.asarray(output["threshold"], "f8"), {"units": "mm/h"})
        result["chance"].attrs = {"units": "1", "long_name": "Chance that rain reaches the threshold"}
    for key in map(str, result.data_vars):
        if (kind := key.removeprefix("past_")) in (*CHANNELS, "rain"):
            result[key].attrs = variable_attrs(kind)
        result[key].encoding = {"grid_mapping": "crs"}
    return result.assign_attrs(
        {
            "Conventions": "CF-1.8",
            "format_version": FORMAT_VERSION,
            "software": f"npm-workbench {__version__}",
            "model": name,
            "model_checksum": "",
            "repairs": past.attrs.get("repairs", ""),
            "limits": "",
            **({"reference": 1} if needs_of(nowcaster).past_rain else {}),
            **output.attrs,
        }
    )
