"""From a Dataset that follows CF, loosely, to frames. NetCDF, Zarr, GeoTIFF and memory all come through here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from npm.readers.cf_axes import Order, Placement, placement
from npm.readers.cf_extras import extras_in
from npm.readers.cf_names import CHOSEN, RAIN_ROLES, Match, best_match, fields_in, is_rain_name, matches_in
from npm.readers.cf_packing import Packing, packing_of, with_valid_range, without_dry_fill
from npm.readers.cf_periods import is_running_total, timing_of
from npm.readers.cf_times import Clock, clock_of
from npm.readers.cf_units import is_dbz, is_not_rain, kelvin_offset, rain_units, stated_units
from npm.readers.file_names import words_in
from npm.readers.frames import (
    AMOUNTS,
    RAIN_CHILDREN,
    USUAL_CHILDREN,
    Found,
    Frames,
    by_satellite,
    check_not_celsius,
)
from npm.readers.global_rain import DELAY, HOUR_NAMES
from npm.readers.rain_values import rain_from_dbz
from npm.readers.remarks import Remark
from npm.readers.runs.cf_clock import is_forecast
from npm.support.errors import InputError, LimitError
from npm.support.quantities import CHANNELS, CHECK_IMAGES, GLOBAL_RAIN
from npm.support.times import HOUR

Key = tuple[int | slice, ...]
Fetch = Callable[[Key], np.ndarray]  # stored numbers, not decoded. It must pickle.

USUAL_KELVIN = (200.0, 300.0)  # what any valid range of temperatures holds
USUAL_RAIN = (0.01, 30.0)  # and of rain, in mm/h
USUAL_DBZ = (10.0, 50.0)


@dataclass(frozen=True)
class Origin:
    """Where a Dataset comes from, and what is known of it besides what it says."""

    label: str  # for messages: the file
    fetch: Callable[[str], Fetch]  # given a variable's name
    product: str  # the `source` attribute to give it, if it has none
    path: PurePath | None = None  # whose name may give a time or a role
    group: str | None = None
    inherited: Mapping[Any, Any] = field(default_factory=dict)  # the attributes of the root
    units: Mapping[str, str] = field(default_factory=dict)  # for each role, if the variable states none


def _run_and_order(order: Order, window: slice) -> tuple[slice, slice | np.ndarray]:
    """For a window of one axis: the unbroken run of the file to read, and the order to put its cells in."""
    wanted = order[window]
    if isinstance(wanted, range):
        low, high = sorted((wanted[0], wanted[-1]))
        return slice(low, high + 1), slice(None, None, wanted.step)
    return slice(int(wanted.min()), int(wanted.max()) + 1), wanted - wanted.min()


@dataclass(frozen=True, eq=False)
class WindowLoader:
    """Reads one window of one map of a variable, with row 0 south."""

    fetch: Fetch
    dims: tuple[str, ...]
    time_dim: str | None
    position: Mapping[str, int]  # along any other dimension
    place: Placement
    packing: Packing
    scale: float = 1.0  # to K or mm/h
    offset: float = 0.0
    in_dbz: bool = False
    said_to_be_kelvin: str = ""  # the variable's name, if it is

    def __call__(self, index: int, rows: slice, columns: slice) -> np.ndarray:
        place = self.place
        ys, row_order = _run_and_order(place.rows, rows)
        xs, column_order = _run_and_order(place.columns, columns)
        picks: dict[Any, int | slice] = {
            **self.position,
            self.time_dim: index,
            place.y_dim: ys,
            place.x_dim: xs,
        }
        values = self.packing(self.fetch(tuple(picks.get(dim, 0) for dim in self.dims)))
        if self.said_to_be_kelvin:
            check_not_celsius(values, self.said_to_be_kelvin)
        if self.in_dbz:
            values = rain_from_dbz(values)
        if self.dims.index(place.x_dim) < self.dims.index(place.y_dim):
            values = values.T
        return values[row_order][:, column_order] * self.scale + self.offset


def _units_error(match: Match, units: str, wanted: str) -> InputError:
    """The error for absent or unfit units. It suggests none, since any that are pasted in would give a number."""
    if units:
        return InputError(
            f"{match.name} has units {units!r}. As {match.role}, it must be {wanted}. Convert it first."
        )
    return InputError(
        f"{match.name} has no units. As {match.role}, it must be {wanted}. Look up what its maker says they "
        f"are, and state them: --variable {match.role}={match.name}:UNITS."
    )


def _images(
    dataset: xr.Dataset, match: Match, frames: Frames, load: WindowLoader, stated: Mapping
) -> Iterator[Frames]:
    data, units = dataset.variables[match.name], frames.attrs["stored_units"]
    if (offset := kelvin_offset(units)) is None:
        raise _units_error(match, units, "K or degC")
    packing = with_valid_range(load.packing, data, (USUAL_KELVIN[0] - offset, USUAL_KELVIN[1] - offset))
    load = replace(load, packing=packing, offset=offset, said_to_be_kelvin="" if offset else match.name)
    seen_from = dataset.variables.get("satellite_longitude", stated.get("satellite_longitude"))
    if seen_from is None or np.size(seen_from) not in (1, len(frames.times)):
        seen_from = frames.grid.satellite_longitude
    yield from by_satellite(replace(frames, load=load), seen_from)


def _is_imerg(dataset: xr.Dataset, frames: Frames) -> bool:
    """Whether rain is IMERG: by its role, or by marks that NASA's files keep when renamed or merged."""
    marked = frames.attrs["variable"] == "precipitationCal" or "IMERG" in str(dataset.attrs.get("FileHeader"))
    return (frames.child == "imerg" or marked) and "simulated" not in frames.attrs


def _rain(
    dataset: xr.Dataset, match: Match, frames: Frames, load: WindowLoader, clock: Clock
) -> Iterator[Found]:
    data, stated = dataset.variables[match.name], frames.attrs["stored_units"]
    if is_not_rain(own := stated_units(data.attrs)) and stated != own:
        raise InputError(
            f"{match.name} says that it is in {own}, so it cannot be read as {stated}. State no units."
        )
    if is_dbz(stated):
        yield Remark(
            frames.origin, f"{match.name} is reflectivity, and becomes rain by Z = 200 R^1.6.", "assumed"
        )
        load = replace(load, packing=with_valid_range(load.packing, data, USUAL_DBZ), in_dbz=True)
        yield replace(frames, child="radar", load=load)
        return
    if (units := rain_units(stated)) is None:
        raise _units_error(match, stated, "a rate such as mm/h, an amount such as mm, or dBZ")
    if match.running or is_running_total(dataset, match.name, clock, units):
        if units.per and not units.counted:
            raise InputError(f"{match.name} is a rate, in {stated}, so it cannot be a running total.")
        load = replace(load, packing=without_dry_fill(load.packing), scale=units.millimetres)
        ends = clock.times if clock.bounds is None else clock.bounds[1]
        yield replace(frames, times=ends, load=load, attrs={**frames.attrs, AMOUNTS: "running"})
        return
    timing = timing_of(dataset, match.name, clock, units, imerg=_is_imerg(dataset, frames))
    if units.per is None or units.counted:
        frames = replace(frames, attrs={**frames.attrs, AMOUNTS: "bounded" if clock.bounds else "unbounded"})
    if timing.assumed:
        yield Remark(frames.origin, timing.assumed, "assumed")
    packing = without_dry_fill(load.packing)
    if packing.fills != load.packing.fills:
        yield Remark(frames.origin, f"The fill value of {match.name} is 0, and is read as dry.", "assumed")
    for period in timing.periods.unique():
        scale = units.millimetres * (HOUR / (units.per or period))
        ranged = with_valid_range(packing, data, (USUAL_RAIN[0] / scale, USUAL_RAIN[1] / scale))
        timed = replace(
            frames,
            times=timing.starts,
            load=replace(load, packing=ranged, scale=scale),
            period=pd.Timedelta(period),
            mean_from_step=timing.mean_from_step,
        )
        yield timed.take(np.flatnonzero(timing.periods == period))


def _extra(data: xr.Variable, frames: Frames, clock: Clock) -> Frames:
    """The frames of an extra field. A period is stamped at its end, so that no model is handed it early."""
    described = {"long_name": str(data.attrs.get("long_name", frames.variable))}
    if units := frames.attrs["stored_units"]:
        described["units"] = units
    times = clock.times if clock.bounds is None else clock.bounds[1]
    return replace(frames, times=times, attrs={**frames.attrs, "field_attrs": described})


def _child_of(role: str, described: str) -> str:
    """The child for a role. Rain goes by the words in `described`, its group or its source."""
    if role == "rain":
        return next((child for child in RAIN_CHILDREN if child in described.lower()), "other")
    return "images" if role in CHANNELS else role


def _frames_of(dataset: xr.Dataset, match: Match, origin: Origin, asked_as: str) -> list[Found]:
    name, data = match.name, dataset.variables[match.name]
    place = placement(dataset, name)
    clock = clock_of(dataset, name, (place.y_dim, place.x_dim), origin.path.name if origin.path else "")
    position = match.position or {}
    for dim, size in data.sizes.items():
        if size != 1 and dim not in (clock.dim, place.y_dim, place.x_dim, *position):
            raise InputError(f"{name} has {size} values along {dim}, which is neither time nor a map axis.")
    load = WindowLoader(
        origin.fetch(name), tuple(map(str, data.dims)), clock.dim, position, place, packing_of(data)
    )
    stated = {**origin.inherited, **dataset.attrs, **data.attrs}
    attrs: dict[str, Any] = {
        "source": str(stated.get("source", origin.product)),
        "variable": name,
        "asked_as": asked_as,
        "stored_units": match.units or stated_units(data.attrs) or origin.units.get(match.role, ""),
    }
    if str(stated.get("simulated", 0)).lower() not in ("0", "false"):
        attrs["simulated"] = 1
    if CHECK_IMAGES in stated:
        attrs[CHECK_IMAGES] = str(stated[CHECK_IMAGES])
    if "bbox" in dataset.attrs and origin.group and not place.grid.geographic:  # a saved scene
        attrs["bbox"] = str(dataset.attrs["bbox"])
    child = _child_of(match.role, origin.group or attrs["source"])
    variable = "rain" if child in RAIN_CHILDREN else match.role
    frames = Frames(child, variable, clock.times, place.grid, load, origin.label, attrs, rank=match.rank)
    if child == "images":
        return list(_images(dataset, match, frames, load, stated))
    if child not in RAIN_CHILDREN:
        return [_extra(data, frames, clock)]
    return list(_rain(dataset, match, frames, load, clock))


def _runs_of_a_scene(dataset: xr.Dataset, origin: Origin) -> list[Found]:
    """The frames of a scene's own child `global_rain`, as it was saved or passed on."""
    if DELAY not in dataset.attrs:
        return [Remark(origin.label, f"Its {GLOBAL_RAIN} does not say when a run arrives, in {DELAY}.")]
    delay = {DELAY: float(dataset.attrs[DELAY])}
    return [
        replace(frames, child=GLOBAL_RAIN, attrs={**frames.attrs, **delay})
        for name in sorted(HOUR_NAMES.intersection(dataset.data_vars))
        for frames in _frames_of(dataset, Match(name, name, CHOSEN), origin, name)
        if isinstance(frames, Frames)
    ]


def _remarks_on_unused(
    dataset: xr.Dataset, matches: Sequence[Match], used: Sequence[Match], label: str
) -> Iterator[Remark]:
    """A remark on each variable that is not read as a channel or as rain."""
    for match in matches:
        if match not in used and match.band and not match.role:
            yield Remark(label, f"{match.name} holds another channel ({match.band}).", "stray")
    explained = {match.name for match in matches if match in used or (match.band and not match.role)}
    rivals = [match.name for match in matches if match.role and match.name not in explained]
    if rivals and used:
        yield Remark(label, f"Another variable is used in place of {', '.join(rivals)}.", "stray")
    if unknown := [name for name in fields_in(dataset) if name not in {match.name for match in matches}]:
        advice = "If one is, name it: --variable ir105=NAME or --variable rain=NAME."
        text = f"Not known as infrared or rain: {', '.join(unknown)}. {advice}"
        if kept := [match.name for match in used if match.name in unknown]:
            text += f" Kept as an extra field, for a model that asks for it: {', '.join(kept)}."
        yield Remark(label, text, "stray" if matches else "left out")
    for name, data in dataset.variables.items():
        if data.ndim == 1 and is_rain_name(str(name)):
            yield Remark(
                label, f"{name} is a series at a point, as from a gauge, not a grid.", "unusable rain"
            )


def holds_a_run(dataset: xr.Dataset, variables: Mapping[str, str]) -> bool:
    """Whether it is another program's forecast of rain, which must never pass for rain that was observed."""
    if "format_version" in dataset.attrs or not is_forecast(dataset):
        return False
    matches = matches_in(dataset, variables, [])
    return not any(match.role in CHANNELS or match.doubt == CHOSEN for match in matches)


def read_dataset(dataset: xr.Dataset, origin: Origin, variables: Mapping[str, str]) -> list[Found]:
    """The frames of each variable that has a role, and a remark on every other.

    A fault in the images is an error. One in the rain is a remark, since a forecast may not need rain.
    """
    if origin.group == GLOBAL_RAIN:
        return _runs_of_a_scene(dataset, origin)
    if origin.group in dataset.data_vars and origin.group not in USUAL_CHILDREN:  # a scene's extra field
        name = str(origin.group)
        return _frames_of(dataset, Match(name, name, CHOSEN), origin, name)
    matches = matches_in(dataset, variables, words_in(origin.path) if origin.path else [])
    found: list[Found] = []
    used: list[Match] = []
    for role in (*CHANNELS, *RAIN_ROLES):
        try:
            if match := best_match(matches, role):
                used.append(match)
                found += _frames_of(
                    dataset, match, origin, variables.get(role, "") if not match.doubt else ""
                )
        except (InputError, LimitError) as error:
            if role in CHANNELS:
                raise
            found.append(Remark(origin.label, str(error), "unusable rain"))
    for match in extras_in(dataset, matches):
        try:
            found += _frames_of(dataset, match, origin, variables.get(match.role, ""))
            used.append(match)
        except (InputError, LimitError):
            if match.doubt == CHOSEN:
                raise
    return [*found, *_remarks_on_unused(dataset, matches, used, origin.label)]
