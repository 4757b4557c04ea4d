"""Whether the rain of a CF file is at instants or over periods, and which periods."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from npm.readers.cf_times import Clock
from npm.readers.cf_units import RainUnits, duration_in
from npm.readers.file_names import without_times
from npm.readers.frames import INSTANT
from npm.support.errors import InputError
from npm.support.times import HOUR, format_duration, shortest_step

HALF_HOUR = pd.Timedelta(minutes=30)
DAY = pd.Timedelta(days=1)

_PERIOD_KEYS = r"(accum\w*|integration|sum)_?(period|interval|time|duration|length)|period|duration"
_RUNNING = (
    r"cumulative|running total|since (?!(the )?(last|previous) (?!reset))|from( the)? (start|beginning)"
)


class Timing(NamedTuple):
    starts: pd.DatetimeIndex
    periods: pd.TimedeltaIndex  # 0 for an instant
    mean_from_step: pd.Timedelta | None = None  # as in `Frames`
    assumed: str = ""


def _equal_periods(starts: pd.DatetimeIndex, period: pd.Timedelta) -> Timing:
    return Timing(starts, pd.TimedeltaIndex([period]).repeat(len(starts)))


def _cell_method(data: xr.Variable, clock: Clock) -> str:
    """What `cell_methods` says was done along time, or ""."""
    axis = rf"(?:time|{re.escape(clock.dim or 't')})"
    found = re.search(rf"\b{axis}:(?: *\w+:)* *(\w+)", str(data.attrs.get("cell_methods", "")).lower())
    return found[1] if found else ""


def _from_bounds(clock: Clock, is_amount: bool) -> Timing | None:
    if clock.bounds is None:
        return None
    starts, ends = clock.bounds
    periods = (ends - starts).round("min")
    # A period may end on its last second. Other odd lengths are the duration of a scan.
    if not is_amount and (abs(ends - starts - periods) > pd.Timedelta(seconds=1)).any():
        return None
    if is_amount and (periods == INSTANT).any():
        raise InputError("It holds amounts of rain, but some of its time bounds have no length.")
    return Timing(starts, periods)


def stated_period(name: str, attrs: Mapping[Any, Any], file_name: str) -> pd.Timedelta | None:
    texts = [value for key, value in attrs.items() if re.fullmatch(_PERIOD_KEYS, str(key).lower())]
    texts += [attrs.get("long_name", ""), name, attrs.get("description", "")]
    # "00h" in a file's name is more likely an hour of the day than a period, and "daily" how files are split.
    texts += re.findall(r"(?<![a-z\d])[1-9]\d*(?:min|hr?)(?![a-z\d])", without_times(file_name).lower())[:1]
    return next(filter(None, (duration_in(str(text)) for text in texts)), None)


def _of_amounts(dataset: xr.Dataset, name: str, clock: Clock, units: RainUnits, imerg: bool) -> Timing:
    """The periods of amounts that have no time bounds."""
    data = dataset.variables[name]
    if clock.end is not None and units.per is None:
        return _equal_periods(clock.times, (clock.end - clock.times[0]).ceil("min"))
    period = units.per or stated_period(name, {**dataset.attrs, **data.attrs}, clock.file_name)
    if period is None and _cell_method(data, clock) == "sum":
        period = shortest_step(clock.times) or duration_in(str(data.attrs["cell_methods"]))
    if period is None:
        depth = {1000.0: "m", 10.0: "cm", 25.4: "in"}.get(units.millimetres, "mm")
        step = shortest_step(clock.times)
        length = (
            "PERIOD" if step is None else f"{step / HOUR:g}h" if step >= HOUR else f"{step.seconds // 60}min"
        )
        raise InputError(
            f"{name} is an amount of rain, and nothing says over what period. If each is of the period that ends at "
            f"its stamp, state that: --variable rain={name}:{depth}/{length}. If each is a total so far, as from a "
            f"weather model: --variable rain={name}:running."
        )
    if imerg or period >= DAY or clock.end is not None:
        return _equal_periods(clock.times, period)
    assumed = (
        f"{name} is the rain of the {format_duration(period)} that end at each stamp. "
        "If they start there, give the file CF time bounds."
    )
    return _equal_periods(clock.times - period, period)._replace(assumed=assumed)


def is_running_total(dataset: xr.Dataset, name: str, clock: Clock, units: RainUnits) -> bool:
    """Whether amounts with no time bounds are described as totals so far."""
    return (
        units.per is None and clock.bounds is None and is_called_running(name, dataset.variables[name].attrs)
    )


def is_called_running(name: str, attrs: Mapping[Any, Any]) -> bool:
    """Whether a variable's name or description says that it is a total so far."""
    words = f"{name} {attrs.get('long_name', '')} {attrs.get('description', '')}".lower()
    return bool(re.search(_RUNNING, words))


def timing_of(dataset: xr.Dataset, name: str, clock: Clock, units: RainUnits, *, imerg: bool) -> Timing:
    """The periods of the rain `name`. `imerg` says that it is known to be that product."""
    method = _cell_method(dataset.variables[name], clock)
    if method not in ("", "point", "mean", "sum"):
        raise InputError(f"{name} is the {method} over a period, not a rate or an amount.")
    saved = dataset.variables.get("period")  # as a scene has it
    if saved is not None and saved.size == len(clock.times):
        lengths = xr.coders.CFTimedeltaCoder(decode_via_units=True).decode(saved).values.ravel()
        if lengths.dtype.kind == "m":
            return Timing(clock.times, pd.TimedeltaIndex(lengths))
    is_amount = units.per is None or units.counted
    if method == "point" and not is_amount:
        return _equal_periods(clock.times, INSTANT)
    if stated := _from_bounds(clock, is_amount):
        return stated
    if is_amount:
        return _of_amounts(dataset, name, clock, units, imerg)
    if imerg and units.per != DAY and shortest_step(clock.times) in (None, HALF_HOUR):
        return _equal_periods(clock.times, HALF_HOUR)
    # Rain that comes once a day is never an instant, whether or not the file says so.
    return _equal_periods(clock.times, INSTANT)._replace(mean_from_step=INSTANT if method else DAY)
