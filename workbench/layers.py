"""The fields of one forecast, laid along its timeline: the input frames, then the leads.

What a field holds, and its title and colours, are decided in `workbench.fields`, for these as for the accessor.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import MEANS
from npm.forecasts.clouds import CORE_LEVELS
from npm.forecasts.members import has_members
from npm.geo.grid import Grid
from npm.geo.regrid import regrid_values
from npm.support.times import HOUR
from npm.totals.cloud_credit import CloudCredit
from workbench.display import scales
from workbench.display.captions import CHANNEL_NAMES, issued
from workbench.display.scales import ColourScale
from workbench.display.storms import storm_lines
from workbench.fields import odds
from workbench.fields.field import TITLES, Field, field_of
from workbench.fields.layer import Layer, absent_layer, notes_for
from workbench.fields.observed import TOTALS_START, observed_at, observed_means, observed_since, truths_of

# The `rain` of a model with odds is made to look like rain, so its peaks are above the expected rate.
SHARPENED = "sharpened: do not sum"
NO_MEMBERS = "This forecast has no members"


def timeline(forecast: xr.Dataset) -> pd.TimedeltaIndex:
    """The steps from the issue time: the input frames, then the leads."""
    return pd.TimedeltaIndex([*forecast.indexes["past"], *forecast.indexes["lead"]])


def step_at(forecast: xr.Dataset, hours: float | None = None) -> int:
    """The step of the timeline nearest `hours` from the issue time. None is the last."""
    steps = timeline(forecast)
    return len(steps) - 1 if hours is None else int(np.abs(steps - hours * HOUR).argmin())


class _Side(NamedTuple):
    """What a layer shows on one side of the issue time."""

    field: Field | None
    present: str  # the note for a step that has values
    absent: str


def _held(forecast: xr.Dataset, name: str) -> Field | None:
    return field_of(forecast, name) if name in forecast else None


def _layer(forecast: xr.Dataset, title: str, scale: ColourScale, past: _Side, future: _Side) -> Layer:
    values, notes = [], []
    for dim, side in (("past", past), ("lead", future)):
        shape = (forecast.sizes[dim], forecast.sizes["y"], forecast.sizes["x"])
        nothing = np.broadcast_to(np.float32("nan"), shape)
        frames = nothing if side.field is None else side.field.data.transpose(dim, "y", "x").values
        values.append(frames)
        notes += notes_for(frames, side.present, side.absent)
    unseen = future.field.unseen() if future.field else None
    before = [(forecast.sizes["past"], 0), (0, 0), (0, 0)]
    dotted = None if unseen is None else np.pad(unseen.values.astype(bool), before)
    return Layer(title, scale, np.concatenate(values), notes, unseen=dotted)


_NO_TOTALS_YET = _Side(None, "", TOTALS_START)


def channels_of(forecast: xr.Dataset) -> list[str]:
    return [name for name in CHANNEL_NAMES if f"past_{name}" in forecast]


def cloud_layer(forecast: xr.Dataset, channel: str = "ir105", scene: xr.DataTree | None = None) -> Layer:
    """A channel that the model did not read is shown up to the issue time, if `scene` has it."""
    name = f"past_{channel}"
    if name not in forecast and scene is not None and channel in scene.children.get("images", ()):
        times = issued(forecast) + forecast.indexes["past"]
        images = observed_at(scene, "images", times, Grid.of(forecast), channel).values
        forecast = forecast.assign({name: (("past", "y", "x"), images)})
    return _layer(
        forecast,
        TITLES[channel],
        scales.OF_CHANNEL[channel],
        _Side(_held(forecast, name), "observed", "No image at this time"),
        _Side(_held(forecast, channel), "forecast", "This model does not forecast this channel"),
    )


def storms_layer(forecast: xr.Dataset, tracks: pd.DataFrame) -> Layer:
    """The cloud, with the storms of `tracks` at each step."""
    lines = [storm_lines(tracks, time, Grid.of(forecast)) for time in issued(forecast) + timeline(forecast)]
    return replace(cloud_layer(forecast), title="Storms", storms=lines)


def _past_rain(forecast: xr.Dataset) -> _Side:
    source = "observed" if forecast.attrs.get("reference") else "estimated from the images"
    note = f"estimated; {SHARPENED}" if "odds" in forecast else source
    return _Side(_held(forecast, "past_rain"), note, "No estimate at this time")


def rain_layer(forecast: xr.Dataset) -> Layer:
    """The rate in mm/h: the model's estimate up to the issue time, then `rain`."""
    note = (
        SHARPENED if "odds" in forecast else "mean of the step" if forecast.attrs.get(MEANS) else "forecast"
    )
    future = _Side(field_of(forecast, "rain"), note, "No forecast at this time")
    return _layer(forecast, TITLES["rain"], scales.RAIN, _past_rain(forecast), future)


def total_layer(forecast: xr.Dataset) -> Layer:
    """The expected mm since the issue time."""
    total = field_of(forecast, "total")
    future = _Side(total, "forecast, from the issue time", "A frame is missing")
    return _layer(forecast, total.title, scales.TOTAL, _NO_TOTALS_YET, future)


def chance_layer(forecast: xr.Dataset, threshold: float) -> Layer:
    """The chance, in percent, of a rate of `threshold` mm/h."""
    absent = (
        "This model gives no chance of this rate" if "chance" in forecast else "This model gives no chances"
    )
    return _layer(
        forecast,
        f"Chance of {threshold:g} mm/h",
        scales.CHANCE,
        _Side(None, "", "Chances start after the issue time"),
        _Side(odds.rate_chance(forecast, threshold), "forecast", absent),
    )


def total_chance_layer(forecast: xr.Dataset, amount: float) -> Layer:
    """The chance, in percent, of `amount` mm since the issue time."""
    chance = odds.total_chance(forecast, amount) if has_members(forecast) else None
    future = _Side(chance, "in a cell, from the issue time", NO_MEMBERS)
    return _layer(forecast, f"Chance of {amount:g} mm", scales.CHANCE, _NO_TOTALS_YET, future)


def member_layer(forecast: xr.Dataset, number: int, field: str = "rate") -> Layer:
    """One of the equally likely storms, counted from 1, as a "rate" or a "total"."""
    absent = f"This forecast has no member {number}" if has_members(forecast) else NO_MEMBERS
    title = f"Member {number}"
    if field == "total":
        totals = _Side(odds.member_field(forecast, number, "total"), "one possible total", absent)
        return _layer(forecast, title, scales.TOTAL, _NO_TOTALS_YET, totals)
    rates = _Side(odds.member_field(forecast, number, "rain"), "one possible storm", absent)
    return _layer(forecast, title, scales.RAIN, _past_rain(forecast), rates)


def correction_layer(forecast: xr.Dataset) -> Layer:
    """The factor that the last day's observed rain put on the odds of 1 mm/h. It is the same at every step."""
    shape = (len(timeline(forecast)), *Grid.of(forecast).shape)
    if (field := _held(forecast, "correction")) is None:
        return absent_layer(
            TITLES["correction"], scales.CORRECTION, shape, "Choose the model npm-local for this"
        )
    values = np.broadcast_to(field.data.transpose("y", "x").values, shape)
    return Layer(field.title, scales.CORRECTION, values, ["odds of 1 mm/h"] * shape[0])


def cloud_credit_layer(forecast: xr.Dataset, credit: CloudCredit, title: str) -> Layer:
    """Each input image, with the clouds that bring a place's rain coloured by their share. A lead shows the last."""
    images, leads = forecast["past_ir105"].values, forecast.sizes["lead"]
    shares = np.array([0, *(100 * cloud.rain_mm / credit.total_mm for cloud in credit.clouds)], "f4")
    values = np.where(images < max(CORE_LEVELS), shares[credit.cells.values], np.float32(0))
    values[np.isnan(images)] = np.nan
    steps = [*range(len(images)), *[-1] * leads]
    notes = [*notes_for(values, "observed", "No image at this time"), *["in the last image"] * leads]
    return Layer(title, scales.CLOUD_CREDIT, values[steps], notes, backdrop=images[steps])


def observed_layer(
    forecast: xr.Dataset, scene: xr.DataTree | None, child: str, variable: str = "rain"
) -> Layer:
    """What was seen at each step, as area means on the forecast's grid. Beside means of rain, it is such means."""
    now, grid = issued(forecast), Grid.of(forecast)
    if variable != "rain" or not forecast.attrs.get(MEANS):
        return observed_at(scene, child, now + timeline(forecast), grid, variable)
    past = observed_at(scene, child, now + forecast.indexes["past"], grid)
    ahead = observed_means(scene, child, now, forecast.indexes["lead"], grid)
    return replace(
        ahead, values=np.concatenate([past.values, ahead.values]), notes=[*past.notes, *ahead.notes]
    )


def observed_total_layer(forecast: xr.Dataset, scene: xr.DataTree | None, child: str) -> Layer:
    """The mm that fell since the issue time."""
    fell = observed_since(scene, child, issued(forecast), forecast.indexes["lead"], Grid.of(forecast))
    past = forecast.sizes["past"]
    values = np.pad(fell.values, [(past, 0), (0, 0), (0, 0)], constant_values=np.nan)
    before = TOTALS_START if child in truths_of(scene) else fell.notes[0]
    return replace(fell, values=values, notes=[*[before] * past, *fell.notes])


def outcome_layer(forecast: Layer, truth: Layer, threshold: float, model: str = "Forecast") -> Layer:
    """Hits, misses and false alarms of rain at or above `threshold`."""
    said, seen = forecast.values >= threshold, truth.values >= threshold
    values = np.select([said & seen, seen, said], np.array([1, 2, 3], "f4"), np.float32(0))
    values[np.isnan(forecast.values) | np.isnan(truth.values)] = np.nan
    notes = notes_for(values, f"against {truth.title}", "No truth to compare with")
    return Layer(f"{model}: outcome at {threshold:g} mm/h", scales.OUTCOME, values, notes, truth.has_edge)


def difference_layer(first: Layer, second: Layer, title: str) -> Layer:
    """`second` minus `first`."""
    notes = [
        ours if we_lack else theirs if they_lack else ""
        for ours, we_lack, theirs, they_lack in zip(
            first.notes, first.empty(), second.notes, second.empty(), strict=True
        )
    ]
    return Layer(title, scales.CHANGE_OF[first.scale], second.values - first.values, notes)


def onto(layer: Layer, source: xr.Dataset, target: xr.Dataset) -> Layer:
    """A layer of the forecast `source`, on the grid and timeline of `target`."""
    steps, wanted = timeline(source), timeline(target)

    def moved(values: np.ndarray) -> np.ndarray:
        field = xr.DataArray(values, {"step": steps, **Grid.of(source).coords()}, ("step", "y", "x"))
        return regrid_values(field.reindex(step=wanted), Grid.of(target))

    notes = pd.Series(layer.notes, steps).reindex(wanted, fill_value="No forecast at this time")
    unseen = None if layer.unseen is None else moved(layer.unseen.astype("f4")) > 0.5
    return replace(layer, values=moved(layer.values), notes=notes.tolist(), unseen=unseen)
