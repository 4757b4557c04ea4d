"""The rain of a forecast in NetCDF or Zarr, by CF attributes and the usual names. pysteps' export is one such."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.readers.cf_axes import is_from_pysteps, placement
from npm.readers.cf_fields import Origin, WindowLoader
from npm.readers.cf_names import RAIN_ROLES, Match, fields_in, matches_in
from npm.readers.cf_packing import packing_of, without_dry_fill
from npm.readers.cf_periods import is_called_running, stated_period
from npm.readers.cf_units import RainUnits, is_dbz, is_not_rain, rain_units, stated_units
from npm.readers.runs.cf_clock import RunClock, run_clock
from npm.readers.runs.maps import AMOUNT, LARGEST_FALL, MEAN_RATE, RATE, Field, StoredMap
from npm.readers.runs.producers import ECMWF, PYSTEPS, Producer, describes_weather_model, producer_named_in
from npm.support.errors import InputError, LimitError
from npm.support.times import HOUR

MAX_MAPS = 1_000_000  # in one file
RUNNING, STEPS = "running", "steps"  # what a user may say of amounts
_PYSTEPS_NAMES = ("precip_intensity", "precip_accum", "reflectivity")
_DESCRIPTIONS = ("title", "source", "model", "institution", "grib_centre", "originating_or_generating_center")


class Choice(NamedTuple):
    """What the user says of the rain in a file. Each part may be empty."""

    name: str = ""
    units: str = ""
    amounts: str = ""  # RUNNING or STEPS

    @classmethod
    def parse(cls, text: str) -> "Choice":
        """From NAME[:UNITS][:running|:steps]."""
        name, *said = (part.strip() for part in text.split(":"))
        units = next((word for word in said if word not in (RUNNING, STEPS)), "")
        return cls(name, units, next((word for word in said if word in (RUNNING, STEPS)), ""))


def _rain_name(dataset: xr.Dataset, chosen: str) -> str:
    fields = fields_in(dataset)
    if chosen:
        if chosen not in fields:
            raise InputError(f"It has no variable {chosen}, only {', '.join(fields) or 'coordinates'}.")
        return chosen
    if is_from_pysteps(dataset):
        return next(name for name in _PYSTEPS_NAMES if name in fields)
    found = [match for match in matches_in(dataset, {}, []) if match.role in RAIN_ROLES]

    def merit(match: Match) -> tuple[int, bool, int]:
        """A weather model's amounts, `tp`, say more than its rates at instants."""
        return match.rank, match.name.lower() not in ("tp", "apcp"), match.doubt

    best = [match.name for match in found if merit(match) == min(map(merit, found))]
    if len(best) != 1:
        doubt = (
            f"Any of {', '.join(best)} could be"
            if best
            else f"None of {', '.join(fields) or 'it'} is known as"
        )
        raise InputError(f"{doubt} the rain. Name the variable after the path: +rain=NAME.")
    return best[0]


def _units(name: str, data: xr.Variable, chosen: str) -> RainUnits:
    own = stated_units(data.attrs)
    if is_dbz(own) and chosen in ("", own):
        return RainUnits(1.0, HOUR)
    if is_not_rain(own) or (units := rain_units(chosen or own)) is None:
        stated = f"the units {chosen or own!r}" if chosen or own else "no units"
        advice = "" if own else f" Look up what they are, and state them after the path: +rain={name}:UNITS."
        raise InputError(
            f"{name} has {stated}. Rain is a rate such as mm/h, an amount such as mm, or dBZ.{advice}"
        )
    return units


def _description(dataset: xr.Dataset) -> str:
    attrs = {str(key).lower(): value for key, value in dataset.attrs.items()}  # WRF's are in capitals
    return " ".join(str(attrs.get(key, "")) for key in _DESCRIPTIONS)


def _producer(dataset: xr.Dataset) -> Producer | None:
    return PYSTEPS if is_from_pysteps(dataset) else producer_named_in(_description(dataset))


def _method_in_time(data: xr.Variable) -> str:
    """What was done along time: "point", "mean", "sum" and so on, or ""."""
    methods = re.findall(r"(\w+):(?: *\w+:)* *(\w+)", str(data.attrs.get("cell_methods", "")).lower())
    stated = [method for axis, method in methods if re.search("time|step|lead|period", axis)]
    from_grib = {"avg": "mean", "max": "maximum", "min": "minimum"}.get(
        data.attrs.get("GRIB_stepType", ""), ""
    )
    return next(iter(stated), from_grib)


def _unknown_period(name: str) -> InputError:
    return InputError(
        f"Nothing says over what period each value of {name} falls. If it is since the start of the run, put "
        f"+rain={name}:running after the path. If it is since the lead before, put +rain={name}:steps. If it is "
        "neither, as in GFS's six-hour buckets, give the file CF time bounds, or give the GRIB."
    )


def _period(dataset: xr.Dataset, name: str, units: RainUnits, choice: Choice) -> pd.Timedelta | str:
    """What each value covers where no bounds say: a length, which is 0 for an instant, or RUNNING or STEPS."""
    data = dataset.variables[name]
    method = _method_in_time(data)
    is_rate = units.per is not None and not units.counted
    if choice.amounts:
        return choice.amounts
    if is_rate and method != "mean":
        return pd.Timedelta(0)
    if units.per and units.counted:
        return units.per
    from_grib = "GRIB_stepType" in data.attrs
    if not is_rate and (is_called_running(name, data.attrs) or (from_grib and _producer(dataset) == ECMWF)):
        return RUNNING
    if period := stated_period(name, data.attrs, ""):
        return period
    if is_from_pysteps(dataset) or (method in ("sum", "mean") and not from_grib):
        return STEPS
    raise _unknown_period(name)


class _Place(NamedTuple):
    """Of one map in its variable, and in its run."""

    position: dict[str, int]
    reference_time: pd.Timestamp
    member: int
    start: pd.Timedelta | None
    end: pd.Timedelta


def _places(name: str, sizes: dict[str, int], clock: RunClock) -> Iterator[_Place]:
    parts = [
        clock.reference_time,
        clock.member,
        clock.lead if clock.start is None else clock.start,
        clock.lead,
    ]
    for dim, size in sizes.items():
        if size != 1 and not any(dim in part.dims for part in parts):
            raise InputError(
                f"{name} has {size} values along {dim}, which is not known as runs, leads or members."
            )
    if (count := math.prod(sizes.values())) > MAX_MAPS:
        raise LimitError(f"{name} has {count:,} maps; the limit is {MAX_MAPS:,} a file.")
    single = {dim: 0 for part in parts for dim in part.dims if dim not in sizes}
    columns = [
        pd.Index(part.isel(single, missing_dims="ignore").set_dims(sizes).values.ravel()) for part in parts
    ]
    for index, reference_time, member, start, end in zip(np.ndindex(*sizes.values()), *columns, strict=True):
        position = dict(zip(sizes, index, strict=True))
        yield _Place(position, reference_time, int(member), None if clock.start is None else start, end)


def _with_starts(places: list[_Place], period: pd.Timedelta | str, name: str) -> list[_Place]:
    if isinstance(period, pd.Timedelta):
        return [place._replace(start=place.end - period) for place in places]
    if period == RUNNING:
        return [place._replace(start=pd.Timedelta(0)) for place in places]
    ends = sorted({place.end for place in places})
    if len(ends) == 1:
        raise InputError(
            f"{name} has one lead, so the length of its step is not known. Give it CF time bounds."
        )
    # The first step is as long as the second, since a file may begin in the middle of its run.
    first = max(ends[0] - (ends[1] - ends[0]), pd.Timedelta(0))
    starts = {end: start for start, end in pairwise([first, *ends])}
    return [place._replace(start=starts[place.end]) for place in places]


def _never_falls(maps: list[StoredMap]) -> bool:
    """Whether the first steps with rain only ever grow, in every cell, as totals do and steps do not."""
    rises = 0
    for earlier, later in pairwise(map(StoredMap.read_whole, maps[:24])):
        if (later < earlier - LARGEST_FALL / 10).any():
            return False
        rises += bool((earlier > 0).any() and (later > earlier).any())
        if rises == 2:
            return bool(len(np.unique(later[later > 0])) > 2)  # an even field shows nothing either way
    return False


def _in_rates_only(load: WindowLoader, rows: slice, columns: slice) -> np.ndarray:
    """pysteps works in decibels, and writes them under the label of mm/h if they are not turned back."""
    if ((values := load(0, rows, columns)) < -1).any():
        raise InputError(
            "Its rain is below 0, as it is in decibels. Undo pysteps' transform before the export."
        )
    return values


def read(dataset: xr.Dataset, origin: Origin, choice: Choice) -> list[StoredMap]:
    name = _rain_name(dataset, choice.name)
    data, place, producer = dataset.variables[name], placement(dataset, name), _producer(dataset)
    sizes = {str(dim): size for dim, size in data.sizes.items() if dim not in (place.y_dim, place.x_dim)}
    clock, units = run_clock(dataset, name, sizes), _units(name, data, choice.units)
    if (method := _method_in_time(data)) not in ("", "point", "mean", "sum"):
        raise InputError(f"{name} is the {method} over a period, not a rate or an amount.")
    is_rate = units.per is not None and not units.counted
    places, period = list(_places(name, sizes, clock)), None
    if clock.start is None or choice.amounts or (is_rate and method == "point"):
        places = _with_starts(places, period := _period(dataset, name, units, choice), name)
    kind = AMOUNT if not is_rate else RATE if all(part.start == part.end for part in places) else MEAN_RATE
    simulated = str(dataset.attrs.get("simulated", 0)).lower() not in ("0", "false")
    where = Path(origin.path) if origin.path else origin.label
    from_weather_model = "GRIB_stepType" in data.attrs or describes_weather_model(_description(dataset))
    field = Field(where, place.grid, kind, producer, from_weather_model, simulated)
    loader = WindowLoader(
        origin.fetch(name),
        tuple(map(str, data.dims)),
        None,
        {},
        place,
        without_dry_fill(packing_of(data)),
        in_dbz=is_dbz(stated_units(data.attrs)),
    )
    maps = []
    for position, reference_time, member, start, end in places:
        assert start is not None
        if start >= pd.Timedelta(0) and (kind == RATE or start < end):
            per_unit = (end - start or HOUR) / units.per if is_rate and units.per else 1
            scaled = replace(loader, position=position, scale=units.millimetres * per_unit)
            load = partial(_in_rates_only, scaled) if producer == PYSTEPS else partial(scaled, 0)
            maps.append(StoredMap(field, reference_time, member, (start, end), load))
    if maps and period == STEPS and kind == AMOUNT and not choice.amounts and producer != PYSTEPS:
        # Programs write "time: sum" on totals from the start too.
        first = (maps[0].reference_time, maps[0].member)
        if _never_falls([part for part in maps if (part.reference_time, part.member) == first]):
            raise _unknown_period(name)
    return maps
