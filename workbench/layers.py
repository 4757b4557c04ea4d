"""What a map shows at each step of a forecast's timeline. Figures, dashboards and reports all draw these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.geo.regrid import regrid_values, sample_frames
from npm.totals import forecast_totals, observed_totals
from workbench.display import scales
from workbench.display.captions import CHANNEL_NAMES, TRUTH_NAMES, issued
from workbench.display.scales import Scale


@dataclass(frozen=True)
class Layer:
    title: str
    scale: Scale
    values: np.ndarray  # (step, y, x) on the forecast's grid
    notes: Sequence[str]  # for each step: where the values come from, or why there are none
    has_edge: bool = False  # draw the edge of its coverage

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def empty(self) -> np.ndarray:
        """For each step, whether no cell is known."""
        return np.array([np.isnan(frame).all() for frame in self.values])

    def titled(self, title: str) -> "Layer":
        return replace(self, title=title)

    def noted(self, note: str) -> "Layer":
        """With `note` at every step that has values."""
        return replace(
            self, notes=[old if empty else note for old, empty in zip(self.notes, self.empty(), strict=True)]
        )


def timeline(forecast: xr.Dataset) -> pd.TimedeltaIndex:
    """The steps from the issue time: the input frames, then the leads."""
    return pd.TimedeltaIndex([*forecast.indexes["past"], *forecast.indexes["lead"]])


def _layer(
    forecast: xr.Dataset, title: str, scale: Scale, *halves: tuple[xr.DataArray | None, str, str]
) -> Layer:
    """From the past and the future half, each with a note for if it is there and one for if it is not."""
    values, notes = [], []
    for dim, (field, present, absent) in zip(("past", "lead"), halves, strict=True):
        shape = (forecast.sizes[dim], forecast.sizes["y"], forecast.sizes["x"])
        frames = np.broadcast_to(np.float32("nan"), shape) if field is None else field.values
        values.append(frames)
        notes += [absent if np.isnan(frame).all() else present for frame in frames]
    return Layer(title, scale, np.concatenate(values), notes)


def channels_of(forecast: xr.Dataset) -> list[str]:
    return [name for name in CHANNEL_NAMES if f"past_{name}" in forecast]


def truths_of(scene: xr.DataTree | None) -> list[str]:
    return [name for name in TRUTH_NAMES if scene is not None and name in scene.children]


def cloud_layer(forecast: xr.Dataset, channel: str = "ir105", scene: xr.DataTree | None = None) -> Layer:
    """A channel that the model did not read is shown up to the issue time, if `scene` has it."""
    past = forecast.get(f"past_{channel}")
    if past is None and scene is not None and channel in scene.children.get("images", ()):
        times = issued(forecast) + forecast.indexes["past"]
        past = xr.DataArray(sample_frames(scene["images"].to_dataset()[channel], times, Grid.of(forecast)))
    return _layer(
        forecast,
        CHANNEL_NAMES[channel],
        scales.INFRARED if channel == "ir105" else scales.VAPOUR,
        (past, "observed", "No image at this time"),
        (forecast.get(channel), "forecast", "This model does not forecast this channel"),
    )


def rain_layer(forecast: xr.Dataset) -> Layer:
    source = "observed" if forecast.attrs.get("reference") else "estimated from the images"
    return _layer(
        forecast,
        "Rain rate",
        scales.RAIN,
        (forecast.get("past_rain"), source, "No estimate at this time"),
        (forecast["rain"], "forecast", "No forecast at this time"),
    )


def total_layer(forecast: xr.Dataset) -> Layer:
    return _layer(
        forecast,
        "Accumulation",
        scales.TOTAL,
        (None, "", "Totals start at the issue time"),
        (forecast_totals(forecast), "forecast, from the issue time", "A frame is missing"),
    )


def chance_layer(forecast: xr.Dataset, threshold: float) -> Layer:
    known = "chance" in forecast and threshold in forecast["threshold"]
    return _layer(
        forecast,
        f"Chance of {threshold:g} mm/h",
        scales.CHANCE,
        (None, "", "Chances start after the issue time"),
        (
            100 * forecast["chance"].sel(threshold=threshold) if known else None,
            "forecast",
            "This model gives no chances",
        ),
    )


def observed_layer(
    forecast: xr.Dataset, scene: xr.DataTree | None, child: str, variable: str = "rain"
) -> Layer:
    """What was seen at each step, as area means on the forecast's grid."""
    times, grid = issued(forecast) + timeline(forecast), Grid.of(forecast)
    title, scale = (
        (TRUTH_NAMES[child], scales.RAIN) if variable == "rain" else ("True clouds", scales.INFRARED)
    )
    if scene is None or child not in scene.children:
        nothing = np.broadcast_to(np.float32("nan"), (len(times), *grid.shape))
        return Layer(title, scale, nothing, [f"{title} is absent for this case"] * len(times))
    values = sample_frames(scene.children[child].to_dataset()[variable], times, grid)
    notes = ["Nothing was observed at this time" if np.isnan(frame).all() else "observed" for frame in values]
    if scene.attrs.get("simulated"):
        title = "IMERG-like truth" if child == "imerg" else title
        notes = ["simulated" if note == "observed" else note for note in notes]
    return Layer(title, scale, values, notes, has_edge=child == "radar")


def observed_total_layer(forecast: xr.Dataset, scene: xr.DataTree | None, child: str) -> Layer:
    if scene is None or child not in scene.children:
        return replace(observed_layer(forecast, None, child), scale=scales.TOTAL)
    simulated = scene.attrs.get("simulated")
    totals = observed_totals(scene.children[child].to_dataset()["rain"], forecast)
    layer = _layer(
        forecast,
        "IMERG-like truth" if simulated and child == "imerg" else TRUTH_NAMES[child],
        scales.TOTAL,
        (None, "", "Totals start at the issue time"),
        (totals, f"{'simulated' if simulated else 'observed'}, from the issue time", "A frame is missing"),
    )
    return replace(layer, has_edge=child == "radar")


def outcome_layer(forecast: Layer, truth: Layer, threshold: float) -> Layer:
    """Hits, misses and false alarms of rain at or above `threshold`."""
    said, seen = forecast.values >= threshold, truth.values >= threshold
    values = np.select([said & seen, seen, said], np.array([1, 2, 3], "f4"), np.float32(0))
    values[np.isnan(forecast.values) | np.isnan(truth.values)] = np.nan
    notes = [
        "No truth to compare with" if np.isnan(frame).all() else f"against {truth.title}" for frame in values
    ]
    return Layer(f"Outcome at {threshold:g} mm/h", scales.OUTCOME, values, notes, truth.has_edge)


def difference_layer(first: Layer, second: Layer, title: str) -> Layer:
    scale = scales.RAIN_CHANGE if first.scale is scales.RAIN else scales.CLOUD_CHANGE
    return Layer(title, scale, second.values - first.values, [""] * len(first.notes))


def onto(layer: Layer, source: xr.Dataset, target: xr.Dataset) -> Layer:
    """A layer of the forecast `source`, on the grid and timeline of `target`."""
    field = xr.DataArray(
        layer.values, {"step": timeline(source), **Grid.of(source).coords()}, ("step", "y", "x")
    )
    notes = pd.Series(layer.notes, timeline(source)).reindex(
        timeline(target), fill_value="No forecast at this time"
    )
    values = regrid_values(field.reindex(step=timeline(target)), Grid.of(target))
    return replace(layer, values=values, notes=notes.tolist())
