"""Frames between a model's own leads, from those on either side, moved along the wind."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import MEANS, marked_as_means, with_amounts
from npm.forecasts.inputs import check_size
from npm.forecasts.packing import PACKINGS
from npm.forecasts.unseen import with_unseen
from npm.geo.grid import Grid
from npm.support.errors import InputError
from npm.support.numbers import parse_duration
from npm.support.quantities import CHANNELS
from npm.support.times import HOUR, MINUTE, format_duration

SHORTEST_STEP = pd.Timedelta(minutes=5)


def parts_of_a_step(own_step: pd.Timedelta, step: str | pd.Timedelta | None) -> int:
    """Into how many parts `step` cuts a model's `own_step`."""
    wanted = own_step if step is None else parse_duration(step, "the step")
    if wanted != own_step and (wanted < SHORTEST_STEP or own_step % wanted or wanted % MINUTE):
        raise InputError(
            f"The step must divide the model's own, {format_duration(own_step)}, into whole minutes, and be "
            f"{format_duration(SHORTEST_STEP)} or more. {format_duration(wanted)} does not."
        )
    return own_step // wanted


class _Between:
    """Fills the `parts` of each step. `moves` (x and y, y, x) is in cells a step."""

    def __init__(self, moves: np.ndarray, parts: int) -> None:
        self.parts = parts
        cells = np.indices(moves.shape[1:], "f4")[::-1]
        # Where the air of each cell was, or will be, so many parts earlier.
        self.places = {count: cells - moves * np.float32(count / parts) for count in range(1 - parts, parts)}

    def _moved(self, field: np.ndarray, count: int) -> np.ndarray:
        import cv2

        columns, rows = self.places[count]
        moved = cv2.remap(field, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        # A hole stays where it is, and beside it the cell keeps its own value.
        return np.where(np.isnan(moved) | np.isnan(field), field, moved) if np.isnan(field).any() else moved

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """(..., step, y, x), from the issue time on, with the frames between."""
        *series, steps, rows, columns = frames.shape
        fine = np.empty((*series, (steps - 1) * self.parts + 1, rows, columns), "f4")
        fine[..., :: self.parts, :, :] = frames
        for index in np.ndindex(*series):
            for at in range(fine.shape[-3]):
                if part := at % self.parts:
                    before = self._moved(fine[index][at - part], part)
                    after = self._moved(fine[index][at - part + self.parts], part - self.parts)
                    fine[index][at] = before + np.float32(part / self.parts) * (after - before)
        return fine

    def of_rain(self, frames: np.ndarray) -> np.ndarray:
        """The same on a logarithmic scale, on which heavy rain in one frame does not spread light rain."""
        fine = np.expm1(self(np.log1p(frames)))
        fine[..., :: self.parts, :, :] = frames
        return fine


def _from_the_issue_time(forecast: xr.Dataset, name: str, past_name: str) -> np.ndarray:
    """(..., step, y, x). Where nothing is known of the issue time, the first lead is held."""
    later = forecast[name].transpose(..., "lead", "y", "x").values
    first = later[..., :1, :, :]
    if past_name in forecast:
        first = np.broadcast_to(forecast[past_name].values[-1], first.shape)
    return np.concatenate([first, later], axis=-3)


def with_finer_steps(forecast: xr.Dataset, step: str | pd.Timedelta | None) -> xr.Dataset:
    """A whole forecast at every `step`. Its fields at the model's own leads, `total` among them, stay as they are."""
    own_leads = forecast.indexes["lead"]
    parts = parts_of_a_step(own_leads[0], step)
    if parts == 1:
        return forecast
    check_size(Grid.of(forecast), len(own_leads) * parts)
    steps = pd.timedelta_range(0, own_leads[-1], freq=own_leads[0] / parts, unit="ns")
    still = np.zeros((2, forecast.sizes["y"], forecast.sizes["x"]), "f4")
    hourly = np.nan_to_num(forecast["motion"].values) if "motion" in forecast else still
    between = _Between((hourly * (own_leads[0] / HOUR)).astype("f4"), parts)

    fine = forecast.drop_dims(["lead", "step"], errors="ignore").assign_coords(
        lead=("lead", steps[1:], forecast["lead"].attrs),
        valid_time=(
            "lead",
            forecast["init_time"].values + steps[1:].to_numpy(),
            forecast["valid_time"].attrs,
        ),
    )

    def put(name: str, values: np.ndarray, axis: str = "lead") -> None:
        own = forecast[name].variable.transpose(..., axis, "y", "x")
        fine[name] = xr.Variable(own.dims, values, own.attrs, own.encoding)

    if forecast.attrs.get(MEANS):  # nothing is known of when the rain falls within a step
        for name in {"rain", "mean_rain", "member_rain", "chance"} & set(forecast.data_vars):
            put(str(name), forecast[name].transpose(..., "lead", "y", "x").values.repeat(parts, axis=-3))
        for total, rate in (("total", "mean_rain"), ("member_total", "member_rain")):
            if total in forecast:
                put(total, (fine[rate].values * np.float32(steps[1] / HOUR)).cumsum(axis=-3))
        return marked_as_means(fine)

    fields: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
        **{name: (f"past_{name}", between) for name in CHANNELS},
        "rain": ("past_rain", between.of_rain),
        "member_rain": ("past_rain", between),
    }
    if "odds" in forecast:
        unit = np.float32(PACKINGS["odds"].step)
        fine.coords["step"] = ("step", steps, forecast["step"].attrs)
        put("odds", np.rint(between(forecast["odds"].values) / unit) * unit, "step")
        if "chance" in forecast:
            put("chance", fine["odds"].sel(rate=forecast["threshold"].values).values[:, 1:])
    else:
        fields |= {"mean_rain": ("past_rain", between), "chance": ("", between)}
    for name, (past_name, fill) in fields.items():
        if name in forecast:
            put(name, fill(_from_the_issue_time(forecast, name, past_name))[..., 1:, :, :])
    fine = with_unseen(with_amounts(fine), np.isnan(forecast["rain"].values[0]))
    put("total", _meeting(fine["total"].values, forecast["total"].values))
    for field in fine.data_vars.values():
        field.encoding = {"grid_mapping": "crs"}
    return fine.assign_attrs(model_step_minutes=fine.attrs.get("model_step_minutes", own_leads[0] // MINUTE))


def _meeting(fine: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Running totals with the timing of `fine`, which equal the model's `own` at each of its leads."""
    by_step = (
        np.diff(fine, axis=0, prepend=np.float32(0)).reshape(len(own), -1, *own.shape[1:]).cumsum(axis=1)
    )
    whole = by_step[:, -1:]
    evenly = np.linspace(0, 1, by_step.shape[1] + 1, dtype="f4")[1:, None, None]
    shares = np.divide(by_step, whole, out=np.broadcast_to(evenly, by_step.shape).copy(), where=whole > 0)
    before = np.concatenate([np.zeros_like(own[:1]), own[:-1]])
    totals = np.minimum(before[:, None] + shares * (own - before)[:, None], own[:, None])
    totals[:, -1] = own
    return totals.reshape(fine.shape)
