"""Another program's runs in the layout that every forecast has."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import MEAN_FROM, RATE_ATTRS, TOTAL_ATTRS, marked_as_means
from npm.forecasts.layout import FIELD_ATTRS, clock_coords, usual_attrs
from npm.forecasts.members import MAX_MEMBER_VALUES, MEMBER_FIELD
from npm.geo.grid import Box, Grid
from npm.nowcasters.outside import OutsideModel
from npm.nowcasters.protocol import FIELD
from npm.readers.global_rain import DELAY
from npm.readers.runs.opening import open_runs
from npm.readers.runs.run import Run, Runs
from npm.support.errors import InputError, LimitError
from npm.support.notes import Limit, with_notes
from npm.support.quantities import THRESHOLDS, variable_attrs
from npm.support.times import HOUR, MINUTE, format_duration, format_time


def _fields(run: Run, edges: pd.DatetimeIndex, grid: Grid) -> dict[str, np.ndarray]:
    """The variables of a forecast that is issued at the first of `edges`, and valid at the others."""
    shape = (run.members, len(edges) - 1, *grid.shape)
    hours = np.asarray(np.diff(edges) / HOUR, "f4")[:, None, None]
    rain, total = np.empty((2, *shape), "f4")
    for member in range(run.members):
        means = run.member_means(edges, grid, member) if hours.all() else np.zeros(shape[1:], "f4")
        rain[member] = means if run.holds_means else run.member_instants(edges[1:], grid, member)
        np.cumsum(means * hours, axis=0, out=total[member])
    if run.members == 1:
        return {"rain": rain[0], "mean_rain": rain[0], "total": total[0]}
    mean = rain.mean(axis=0)
    chance = np.stack([(rain >= threshold).mean(axis=0, dtype="f4") for threshold in THRESHOLDS])
    chance[:, np.isnan(mean)] = np.nan
    fields = {"rain": mean, "mean_rain": mean, "total": total.mean(axis=0), "chance": chance}
    return fields | {"member_rain": rain, "member_total": total}


def _dims(run: Run) -> dict[str, tuple[str, ...]]:
    of_members: dict[str, tuple[str, ...]] = {
        "chance": ("threshold", *FIELD),
        "member_rain": MEMBER_FIELD,
        "member_total": MEMBER_FIELD,
    }
    return {"rain": FIELD, "mean_rain": FIELD, "total": FIELD, **(of_members if run.members > 1 else {})}


def _without_fields(
    runs: Runs, run: Run, issued: pd.Timestamp, leads: pd.TimedeltaIndex, grid: Grid
) -> xr.Dataset:
    if (count := run.members * len(leads) * grid.nx * grid.ny) > MAX_MEMBER_VALUES:
        raise LimitError(
            f"A forecast of {runs.name} would hold {count:,} values; the limit is {MAX_MEMBER_VALUES:,}. "
            "Give a smaller box."
        )
    coords = {**clock_coords(pd.DatetimeIndex([issued]), leads), **grid.coords()}
    if run.members > 1:
        coords["member"] = np.arange(run.members, dtype="i4")
        coords["threshold"] = ("threshold", np.array(THRESHOLDS, "f8"), FIELD_ATTRS["threshold"])
    attrs = {
        **usual_attrs(runs.name),
        "title": "Simulated rain forecast" if runs.simulated else "Rain forecast",
        "inputs": "none",
        "simulated": int(runs.simulated),
    }
    forecast = xr.Dataset(coords=coords, attrs=attrs)
    return marked_as_means(forecast) if run.holds_means else forecast


def _variable(name: str, dims: tuple[str, ...], values: object, run: Run) -> xr.Variable:
    attrs = {"rain": variable_attrs("rain"), **FIELD_ATTRS, **RATE_ATTRS, **TOTAL_ATTRS}[name]
    over_steps = {"cell_methods": "lead: mean"} if run.holds_means and name.endswith("rain") else {}
    return xr.Variable(dims, values, {**attrs, **over_steps}, {"grid_mapping": "crs"})


def _with_fields(forecast: xr.Dataset, run: Run, fields: dict[str, np.ndarray]) -> xr.Dataset:
    return forecast.assign(
        {name: _variable(name, dims, fields[name], run) for name, dims in _dims(run).items()}
    )


def _rain_in_words(run: Run) -> str:
    over = format_duration(run.usual_step).replace("60 minutes", "hour")
    means = f" Its rain is the mean over the {over} before a lead." if run.holds_means else ""
    return means + (f" The map is the mean of {run.members} members." if run.members > 1 else "")


def look_up(model: OutsideModel, issued: pd.Timestamp, hours: float | None, grid: Grid) -> xr.Dataset:
    """What was left at `issued` of the newest run that had arrived, with its leads counted from then."""
    if hours is not None and hours * HOUR >= (longest := model.needs.longest_lead) + model.needs.step:
        raise InputError(
            f"Once they arrive, the runs of {model.name} go {longest / HOUR:g} h on, not {hours:g}."
        )
    leads = model.needs.leads(hours)
    model = model.ready_for(pd.DatetimeIndex([issued]), leads[-1] / HOUR)
    run = model.run_at(issued, leads[-1] / HOUR)
    forecast = _without_fields(model.runs, run, issued, leads, grid)
    fields = _fields(run, issued + leads.insert(0, pd.Timedelta(0)), grid)
    limits = f"Another program's run of {format_time(run.reference_time)}, the newest that had arrived."
    return with_notes(_with_fields(forecast, run, fields), Limit(limits + _rain_in_words(run)))


def runs_as_forecasts(runs: Runs, box: Box | None) -> xr.Dataset:
    """Each run from its own start. One is read into memory; several stay lazy, along `init_time`."""
    grid = runs.grid if box is None else OutsideModel(runs).grid_over(box)
    fullest = max(runs.runs, key=lambda run: len(run.spans))
    if len({run.members for run in runs.runs}) > 1:
        raise InputError(
            f"The runs of {runs.name} differ in their number of members. Open them one at a time."
        )
    # The start of a step after a gap is a lead too, so that the gap is missing and the step is not.
    edges = pd.TimedeltaIndex(sorted({pd.Timedelta(0), *(lead for span in fullest.spans for lead in span)}))
    edges = (edges if len(edges) > 1 else edges.repeat(2)).as_unit("ns")  # it may hold lead 0 alone
    forecast = _without_fields(runs, fullest, fullest.reference_time, edges[1:], grid)
    late = f" It would have arrived {format_duration(runs.delay)} after its start." if runs.delay else ""
    forecast = with_notes(forecast, Limit(f"Another program's run.{late}{_rain_in_words(fullest)}"))
    forecast.attrs[DELAY] = runs.delay / MINUTE  # since at their `init_time` nobody had them yet
    if len(runs.runs) == 1:
        return _with_fields(forecast, fullest, _fields(fullest, fullest.reference_time + edges, grid))
    return _stacked(forecast, runs, edges, grid)


def _stacked(forecast: xr.Dataset, runs: Runs, edges: pd.TimedeltaIndex, grid: Grid) -> xr.Dataset:
    """`forecast`, which has no fields yet, with those of every run. Each is read when it is wanted."""
    import dask
    import dask.array

    starts = xr.Variable("init_time", runs.reference_times, forecast["init_time"].attrs)
    valid = xr.Variable(
        ("init_time", "lead"), (starts + forecast["lead"].variable).data, forecast["valid_time"].attrs
    )
    forecast = forecast.drop_vars("init_time").assign_coords(init_time=starts, valid_time=valid)
    each = [dask.delayed(partial(_fields, run, run.reference_time + edges, grid))() for run in runs.runs]
    for name, dims in _dims(runs.runs[0]).items():
        shape = tuple(forecast.sizes[dim] for dim in dims)
        values = dask.array.stack([dask.array.from_delayed(fields[name], shape, "f4") for fields in each])
        forecast[name] = _variable(name, ("init_time", *dims), values, runs.runs[0])
    return forecast


def model_of_dataset(forecasts: xr.Dataset) -> OutsideModel:
    """Of a Dataset in another program's layout, or of what `runs_as_forecasts` made of one."""
    if DELAY not in forecasts.attrs:
        return OutsideModel(open_runs(forecasts))
    rain = forecasts["member_rain" if "member_rain" in forecasts else "rain"].to_dataset(name="rain")
    if MEAN_FROM in rain.coords:
        rain["lead_bounds"] = xr.Variable.concat([rain[MEAN_FROM].variable, rain["lead"].variable], "bound")
        rain["lead"] = rain["lead"].assign_attrs(bounds="lead_bounds")
    return OutsideModel(open_runs(rain.assign_attrs(forecasts.attrs), forecasts.attrs[DELAY] * MINUTE))
