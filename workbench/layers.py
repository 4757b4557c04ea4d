"""What a map shows at each step of a forecast's timeline. Figures, dashboards and reports all draw these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from npm.forecasts.members import has_members, members_of
from npm.geo.grid import Grid
from npm.geo.regrid import regrid_values, sample_frames
from npm.scenes.scene import images_of, is_simulated, rain_of
from npm.support.times import HOUR
from npm.totals import forecast_totals
from npm.totals.observed import observed_totals
from workbench.display import scales
from workbench.display.captions import CHANNEL_NAMES, TRUTH_NAMES, issued, truth_name
from workbench.display.scales import Scale

MAP_MEMBERS = 40  # behind a map of the chance of a total; a place's chance comes from more
NO_MEMBERS = "This forecast has no members"
TOTALS_START = "Totals start at the issue time"


@dataclass(frozen=True)
class Layer:
    title: str
    scale: Scale
    values: np.ndarray  # (step, y, x) on the forecast's grid
    notes: Sequence[str]  # for each step: where the values come from, or why there are none
    has_edge: bool = False  # draw the edge of its coverage
    unseen: np.ndarray | None = None  # (step, y, x): where weather from outside the images can be
    backdrop: np.ndarray | None = None  # (step, y, x) in K: the cloud, for a scale that can be seen through

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def codes(self, step: int) -> np.ndarray:
        """A byte a cell, to look up in the scale's palette."""
        if self.backdrop is None:
            return self.scale.encode(self.values[step])
        return self.scale.encode_over(self.values[step], self.backdrop[step])

    def empty(self) -> np.ndarray:
        """For each step, whether no cell is known."""
        return np.array([np.isnan(frame).all() for frame in self.values])

    def titled(self, title: str) -> "Layer":
        return replace(self, title=title)

    def from_step(self, first: int) -> "Layer":
        unseen = None if self.unseen is None else self.unseen[first:]
        backdrop = None if self.backdrop is None else self.backdrop[first:]
        return replace(
            self, values=self.values[first:], notes=self.notes[first:], unseen=unseen, backdrop=backdrop
        )

    def noted(self, note: str) -> "Layer":
        """With `note` at every step that has values."""
        return replace(
            self, notes=[old if empty else note for old, empty in zip(self.notes, self.empty(), strict=True)]
        )


def timeline(forecast: xr.Dataset) -> pd.TimedeltaIndex:
    """The steps from the issue time: the input frames, then the leads."""
    return pd.TimedeltaIndex([*forecast.indexes["past"], *forecast.indexes["lead"]])


def step_at(forecast: xr.Dataset, hours: float | None = None) -> int:
    """The step of the timeline nearest `hours` from the issue time. None is the last."""
    steps = timeline(forecast)
    return len(steps) - 1 if hours is None else int(np.abs(steps - hours * HOUR).argmin())


class _Half(NamedTuple):
    """The past or the future part of a layer."""

    frames: ArrayLike | None  # (step, y, x); None if there are none
    present: str  # the note for a step that has values
    absent: str


def _layer(forecast: xr.Dataset, title: str, scale: Scale, past: _Half, future: _Half) -> Layer:
    values, notes = [], []
    for dim, half in (("past", past), ("lead", future)):
        shape = (forecast.sizes[dim], forecast.sizes["y"], forecast.sizes["x"])
        frames = np.broadcast_to(np.float32("nan"), shape) if half.frames is None else np.asarray(half.frames)
        values.append(frames)
        notes += [half.absent if np.isnan(frame).all() else half.present for frame in frames]
    return Layer(title, scale, np.concatenate(values), notes)


def _forecast_layer(forecast: xr.Dataset, title: str, scale: Scale, past: _Half, future: _Half) -> Layer:
    """A layer whose future is the model's, and so is marked where that rests on weather it has not seen."""
    layer = _layer(forecast, title, scale, past, future)
    if "unseen" not in forecast or future.frames is None:
        return layer
    unseen = np.pad(forecast["unseen"].values.astype(bool), [(forecast.sizes["past"], 0), (0, 0), (0, 0)])
    return replace(layer, unseen=unseen)


def channels_of(forecast: xr.Dataset) -> list[str]:
    return [name for name in CHANNEL_NAMES if f"past_{name}" in forecast]


def truths_of(scene: xr.DataTree | None) -> list[str]:
    return [name for name in TRUTH_NAMES if scene is not None and name in scene.children]


def cloud_layer(forecast: xr.Dataset, channel: str = "ir105", scene: xr.DataTree | None = None) -> Layer:
    """A channel that the model did not read is shown up to the issue time, if `scene` has it."""
    past = forecast.get(f"past_{channel}")
    if past is None and scene is not None and channel in scene.children.get("images", ()):
        times = issued(forecast) + forecast.indexes["past"]
        past = xr.DataArray(sample_frames(images_of(scene)[channel], times, Grid.of(forecast)))
    return _forecast_layer(
        forecast,
        CHANNEL_NAMES[channel],
        scales.INFRARED if channel == "ir105" else scales.VAPOUR,
        _Half(past, "observed", "No image at this time"),
        _Half(forecast.get(channel), "forecast", "This model does not forecast this channel"),
    )


def _past_rain(forecast: xr.Dataset) -> _Half:
    source = "observed" if forecast.attrs.get("reference") else "estimated from the images"
    return _Half(forecast.get("past_rain"), source, "No estimate at this time")


def rain_layer(forecast: xr.Dataset) -> Layer:
    """The rate in mm/h: the model's estimate up to the issue time, then `rain`."""
    future = _Half(forecast["rain"], "forecast", "No forecast at this time")
    return _forecast_layer(forecast, "Rain rate", scales.RAIN, _past_rain(forecast), future)


def total_layer(forecast: xr.Dataset) -> Layer:
    """The expected mm since the issue time."""
    title = "Expected total" if "total" in forecast else "Sum of the rain maps"
    future = _Half(forecast_totals(forecast), "forecast, from the issue time", "A frame is missing")
    return _forecast_layer(forecast, title, scales.TOTAL, _Half(None, "", TOTALS_START), future)


def chance_layer(forecast: xr.Dataset, threshold: float) -> Layer:
    """The chance, in percent, of a rate of `threshold` mm/h."""
    known = "chance" in forecast and threshold in forecast["threshold"]
    percent = 100 * forecast["chance"].sel(threshold=threshold) if known else None
    return _forecast_layer(
        forecast,
        f"Chance of {threshold:g} mm/h",
        scales.CHANCE,
        _Half(None, "", "Chances start after the issue time"),
        _Half(percent, "forecast", "This model gives no chances"),
    )


def total_chance(forecast: xr.Dataset, amount: float) -> np.ndarray:
    """(lead, y, x): the share of the members whose total reaches `amount` mm."""
    reached, count = np.zeros(forecast["rain"].shape, "f4"), 0
    for member in members_of(forecast, MAP_MEMBERS):
        reached += member.total >= amount
        count += 1
    return np.where(np.isnan(forecast_totals(forecast).values), np.float32("nan"), reached / count)


def total_chance_layer(forecast: xr.Dataset, amount: float) -> Layer:
    """The chance, in percent, of `amount` mm since the issue time."""
    percent = 100 * total_chance(forecast, amount) if has_members(forecast) else None
    future = _Half(percent, "in a cell, from the issue time", NO_MEMBERS)
    title = f"Chance of {amount:g} mm"
    return _forecast_layer(forecast, title, scales.CHANCE, _Half(None, "", TOTALS_START), future)


def member_layer(forecast: xr.Dataset, number: int, field: str = "rate") -> Layer:
    """One of the equally likely storms, counted from 1, as a "rate" or a "total"."""
    members = members_of(forecast, number) if has_members(forecast) else iter(())
    member = next(islice(members, number - 1, None), None)
    absent = f"This forecast has no member {number}" if has_members(forecast) else NO_MEMBERS
    title = f"Member {number}"
    if field == "total":
        totals = _Half(member and member.total, "one possible total", absent)
        return _forecast_layer(forecast, title, scales.TOTAL, _Half(None, "", TOTALS_START), totals)
    rates = _Half(member and member.rain, "one possible storm", absent)
    return _forecast_layer(forecast, title, scales.RAIN, _past_rain(forecast), rates)


def influence_layer(forecast: xr.Dataset, influence: xr.DataArray, title: str) -> Layer:
    """The result of `npm.explain` over each input image; and at every lead, all of it over the last."""

    def in_percent(values: np.ndarray) -> np.ndarray:
        return values / (np.nanmax(np.abs(values)) or 1) * 100

    each, leads = influence.values, forecast.sizes["lead"]
    together = np.repeat(each.sum(axis=0, keepdims=True), leads, axis=0)
    notes = [f"this image: {np.nansum(frame):+.1f} mm" for frame in each]
    notes += [f"all images: {np.nansum(each):+.1f} mm"] * leads
    images = forecast[f"past_{channels_of(forecast)[0]}"].values
    backdrop = np.concatenate([images, np.repeat(images[-1:], leads, axis=0)])
    values = np.concatenate([in_percent(each), in_percent(together)])
    return Layer(title, scales.INFLUENCE, values, notes, backdrop=backdrop)


def absent_layer(title: str, scale: Scale, shape: tuple[int, ...], why: str = "") -> Layer:
    """A map with nothing on it; by default, a truth that the scene lacks. `shape` is (step, y, x)."""
    nothing = np.broadcast_to(np.float32("nan"), shape)
    return Layer(title, scale, nothing, [why or f"{title} is absent for this case"] * shape[0])


def observed_at(
    scene: xr.DataTree | None, child: str, times: pd.DatetimeIndex, grid: Grid, variable: str = "rain"
) -> Layer:
    """What was seen at each of `times`, as area means on `grid`."""
    simulated = scene is not None and is_simulated(scene)
    is_rain = variable == "rain"
    title = truth_name(child, simulated) if is_rain else "True clouds"
    scale = scales.RAIN if is_rain else scales.INFRARED
    if scene is None or child not in scene.children:
        return absent_layer(title, scale, (len(times), *grid.shape))
    values = sample_frames(rain_of(scene, child) if is_rain else images_of(scene)[variable], times, grid)
    present = "simulated" if simulated else "observed"
    notes = ["Nothing was observed at this time" if np.isnan(frame).all() else present for frame in values]
    return Layer(title, scale, values, notes, has_edge=child == "radar")


def observed_layer(
    forecast: xr.Dataset, scene: xr.DataTree | None, child: str, variable: str = "rain"
) -> Layer:
    """What was seen at each step, as area means on the forecast's grid."""
    return observed_at(scene, child, issued(forecast) + timeline(forecast), Grid.of(forecast), variable)


def observed_total_layer(forecast: xr.Dataset, scene: xr.DataTree | None, child: str) -> Layer:
    """The mm that fell since the issue time."""
    if scene is None or child not in scene.children:
        return replace(observed_layer(forecast, None, child), scale=scales.TOTAL)
    simulated = is_simulated(scene)
    fell = _Half(
        observed_totals(rain_of(scene, child), forecast),
        f"{'simulated' if simulated else 'observed'}, from the issue time",
        "A frame is missing",
    )
    layer = _layer(forecast, truth_name(child, simulated), scales.TOTAL, _Half(None, "", TOTALS_START), fell)
    return replace(layer, has_edge=child == "radar")


def outcome_layer(forecast: Layer, truth: Layer, threshold: float, model: str = "Forecast") -> Layer:
    """Hits, misses and false alarms of rain at or above `threshold`."""
    said, seen = forecast.values >= threshold, truth.values >= threshold
    values = np.select([said & seen, seen, said], np.array([1, 2, 3], "f4"), np.float32(0))
    values[np.isnan(forecast.values) | np.isnan(truth.values)] = np.nan
    notes = [
        "No truth to compare with" if np.isnan(frame).all() else f"against {truth.title}" for frame in values
    ]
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
