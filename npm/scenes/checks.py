"""A tree that a user built or changed is checked as a file would be, before its values are trusted."""

import pandas as pd
import xarray as xr

from npm.readers.discovery import survey
from npm.readers.frames import RAIN_CHILDREN, check_not_celsius, is_impossible
from npm.readers.global_rain import DELAY, HOUR_NAMES
from npm.scenes.regions import Assembly
from npm.scenes.stack import DIMS, unread_stack
from npm.support.errors import InputError
from npm.support.quantities import CHANNELS, GLOBAL_RAIN, variable_attrs

SAMPLE_SHAPE = (4, 24, 24)  # the frames, rows and columns that are looked at


def _usual_attrs(name: str) -> dict[str, str]:
    """The attributes of a channel or of rain, observed or forecast. An extra field has only its own."""
    return variable_attrs(name) if name in (*CHANNELS, "rain", *HOUR_NAMES) else {}


def _is_laid_out(child: xr.Dataset, names: list[str]) -> bool:
    """Whether a child has a scene's names, units and order. No units at all are taken as a scene's."""
    for name in names:
        units = _usual_attrs(name).get("units")
        if child[name].dims != DIMS or (units and child[name].attrs.get("units", units) != units):
            return False
    axes = [child.indexes.get(dim) for dim in ("time", "y", "x")]
    ascending = all(axis is not None and axis.is_monotonic_increasing and axis.is_unique for axis in axes)
    return bool(names) and ascending and isinstance(axes[0], pd.DatetimeIndex) and axes[0].tz is None


def _with_sound_values(field: xr.DataArray) -> xr.DataArray:
    """`field` with fill values as NaN. Only a thin sample is searched for them, since this runs often."""
    variable = field.variable
    if unread_stack(variable):
        return field
    steps = (size // wanted + 1 for size, wanted in zip(variable.shape, SAMPLE_SHAPE, strict=True))
    sample = variable[tuple(slice(None, None, step) for step in steps)].to_numpy()
    name = str(field.name)
    if name in CHANNELS:
        check_not_celsius(sample, name)
    if is_impossible(sample, name).any():
        return field.where(~is_impossible(field, name))
    return field


def _checked_runs(child: xr.Dataset) -> xr.Dataset:
    hours = list(map(str, child.data_vars))
    if not (DELAY in child.attrs and HOUR_NAMES.issuperset(hours) and _is_laid_out(child, hours)):
        raise InputError(
            f"The scene's {GLOBAL_RAIN} is not laid out as npm.open_scene gives it. Pass the global model's "
            "files, or its Dataset with a reference time and leads, to npm.open_scene beside the images."
        )
    return child


def checked_child(scene: xr.DataTree, name: str) -> xr.Dataset:
    """The child `name` in a scene's layout and units. One that is so already is returned as it is."""
    child = scene.children[name].to_dataset()
    if name == GLOBAL_RAIN:
        return _checked_runs(child)
    is_extra = name in child.data_vars and name not in RAIN_CHILDREN
    expected = CHANNELS if name == "images" else [name if is_extra else "rain"]
    names = [variable for variable in expected if variable in child]
    if _is_laid_out(child, names):
        fields = {variable: child[variable] for variable in names}
        masked = {
            key: sound for key, field in fields.items() if (sound := _with_sound_values(field)) is not field
        }
        return child.assign(masked) if masked else child
    stated = {key: child[key].assign_attrs({**_usual_attrs(key), **child[key].attrs}) for key in names}
    findings = survey(xr.DataTree.from_dict({name: _with_crs(child.assign(stated))}))
    if not is_extra:
        findings.check({})
    frames = [part for part in findings.frames if part.variable in expected]
    if not frames:
        raise InputError(f"The scene's {name} holds no {'channel' if name == 'images' else 'rain'}.")
    (converted, *_) = Assembly(frames).scenes[0].children.values()
    return converted.to_dataset().assign_attrs(child.attrs)


def _with_crs(child: xr.Dataset) -> xr.Dataset:
    """`child` with a `crs`. If it has none, its `x` and `y` are longitude and latitude."""
    if "crs" in child.variables or not {"x", "y"} <= set(child.coords):
        return child
    return child.assign_coords(crs=xr.Variable((), 0, {"grid_mapping_name": "latitude_longitude"}))
