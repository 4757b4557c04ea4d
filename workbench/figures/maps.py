"""Sheets of maps, with matplotlib and cartopy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from npm.geo.grid import Grid
from npm.support.times import HOUR, format_time
from workbench import layers
from workbench.cases import Case
from workbench.display import captions, geography, scales
from workbench.display.geography import Zoom
from workbench.display.marks import Mark
from workbench.display.scales import Scale
from workbench.figures.drawing import MISSING_STYLE, UNSEEN_STYLE, draw_layer, draw_places, label_degrees
from workbench.figures.sheet import MARGIN, WIDTH, Sheet
from workbench.layers import Layer, step_at

LABELS, GAP, TITLE, LEGEND = 0.4, 0.12, 0.3, 0.85  # inches
TALLEST = 4.6
KEY, BETWEEN_KEYS = 0.5, 0.35
SCALE_NAMES = {
    scales.RAIN: "Rain rate",
    scales.TOTAL: "Rain",
    scales.CHANCE: "Chance",
    scales.OUTCOME: "Outcome",
    scales.INFLUENCE: "Influence",
    scales.INFRARED: "Brightness temperature",
    scales.VAPOUR: "Brightness temperature",
}


class Cell(NamedTuple):
    layer: Layer
    step: int  # along the timeline
    caption: str = ""  # at the top right; else the layer's note

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.layer.values[self.step]).any())

    @property
    def has_unseen(self) -> bool:
        return self.layer.unseen is not None and bool(self.layer.unseen[self.step].any())


def _key_axes(sheet: Sheet, left: float, down: float, wide: float, title: str) -> Axes:
    axes = sheet.add_axes(sheet.place(left, down, wide, 0.11))
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(color=scales.BORDER, linewidth=0.4)
    axes.tick_params(length=0, labelsize=8, labelcolor=scales.MUTED)
    axes.set_title(title, fontsize=8.5, color=scales.INK, pad=3)
    return axes


def _draw_bar(axes: Axes, scale: Scale) -> None:
    colours = scale.palette()[: scale.codes_per_class * (len(scale.bounds) - 1)]
    axes.imshow(colours[None], extent=(0, 1, 0, 1), aspect="auto", interpolation="nearest")
    classes = [((index + 0.5) / len(scale.names), name) for index, name in enumerate(scale.names)]
    axes.set_xticks(*zip(*(classes or scale.ticks()), strict=True))


def _draw_legends(sheet: Sheet, cells: Sequence[Cell], down: float) -> None:
    used = list(dict.fromkeys(cell.layer.scale for cell in cells))
    keys = {}
    if any(cell.has_gaps for cell in cells):
        keys["No data"] = MISSING_STYLE
    if any(cell.has_unseen for cell in cells):
        keys[captions.UNSEEN_KEY.capitalize()] = UNSEEN_STYLE
    for_keys = len(keys) * (KEY + BETWEEN_KEYS)
    wide = min(3.6, (WIDTH - 2 * MARGIN - for_keys) / len(used) - BETWEEN_KEYS)
    left = (WIDTH - len(used) * (wide + BETWEEN_KEYS) - for_keys + BETWEEN_KEYS) / 2
    for scale in used:
        name = SCALE_NAMES.get(scale, "Difference")
        _draw_bar(_key_axes(sheet, left, down, wide, f"{name} ({scale.unit})" if scale.unit else name), scale)
        left += wide + BETWEEN_KEYS
    for name, style in keys.items():
        _key_axes(sheet, left, down, KEY, name).patch.set(**style)
        left += KEY + BETWEEN_KEYS


def _draw_title(axes: Axes, cell: Cell, wide: float, high: float) -> None:
    layer = cell.layer
    is_empty = np.isnan(layer.values[cell.step]).all()
    note = cell.caption or ("" if is_empty else layer.notes[cell.step].split(",")[0])
    style: dict[str, Any] = {"transform": axes.transAxes, "va": "bottom", "parse_math": False}
    above, title_inches = 1 + 0.04 / high, 0.085 * len(layer.title)
    axes.text(
        0,
        above,
        layer.title,
        size=9.5 * min(1, wide / title_inches),
        weight="bold",
        color=scales.INK,
        **style,
    )
    if title_inches + 0.065 * len(note) < wide:
        axes.text(1, above, note, size=8.5, color=scales.MUTED, ha="right", **style)


def map_sheet(
    forecast: xr.Dataset,
    rows: Sequence[Sequence[Cell]],
    case: Case | None = None,
    *,
    places: Sequence[Mark] | None = None,
    zoom: Zoom | None = None,
    title: str = "",
    subtitle: str = "",
    footnote: str = "",
) -> Sheet:
    """Rows of maps on the forecast's grid, with a legend for each scale and the forecast's limits."""
    grid, columns = Grid.of(forecast), max(map(len, rows))
    cells = [cell for row in rows for cell in row]
    aspect = geography.aspect(grid, zoom)
    room = (WIDTH - 2 * MARGIN - LABELS - GAP * (columns - 1)) / columns
    high = min(TALLEST, room / aspect)
    wide = high * aspect
    footnote = footnote or captions.limits(forecast)
    if any(cell.has_unseen for cell in cells):
        footnote = f"{footnote} {captions.UNSEEN_NOTE}".strip()
    if places is None:
        places = case.marks if case else []
    sheet = Sheet(
        title or captions.headline(forecast, case.title if case else ""),
        subtitle or captions.provenance(forecast),
        footnote,
        len(rows) * (high + TITLE) + LEGEND,
    )
    start = MARGIN + LABELS + columns * (room - wide) / 2
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            place = sheet.place(start + j * (wide + GAP), TITLE + i * (high + TITLE) - 0.05, wide, high)
            axes = sheet.add_axes(place, projection=geography.projection(grid)[0])
            draw_layer(axes, grid, cell.layer, cell.step, zoom)
            label_degrees(axes, grid, zoom, left=j == 0, bottom=i == len(rows) - 1)
            draw_places(axes, grid, places, named=j == 0)
            _draw_title(axes, cell, wide, high)
    _draw_legends(sheet, cells, len(rows) * (high + TITLE) + 0.45)
    return sheet


def view_figure(
    forecast: xr.Dataset,
    shown: Sequence[Layer],
    hours: float | None = None,
    case: Case | None = None,
    *,
    columns: int | None = None,
    places: Sequence[Mark] | None = None,
    zoom: Zoom | None = None,
    title: str = "",
    footnote: str = "",
) -> Sheet:
    """Several layers at one time.

    Parameters
    ----------
    hours
        From the issue time; by default, the last lead.
    places
        What to mark; by default, the places of `case`.
    zoom
        Left, right, bottom and top, in the grid's units.
    """
    step = step_at(forecast, hours)
    offset = layers.timeline(forecast)[step]
    if columns is None:
        is_wide = geography.aspect(Grid.of(forecast), zoom) > 1.2
        columns = {4: 2 if is_wide else 4}.get(len(shown), min(len(shown), 3))
    cells = [Cell(layer, step) for layer in shown]
    when = f"{format_time(captions.issued(forecast) + offset)} ({captions.format_offset(offset)})"
    return map_sheet(
        forecast,
        [cells[start : start + columns] for start in range(0, len(cells), columns)],
        case,
        places=places,
        zoom=zoom,
        title=title,
        subtitle=f"{when} · {captions.provenance(forecast)}",
        footnote=footnote,
    )


def _by_lead(forecast: xr.Dataset, shown: Sequence[Layer]) -> list[list[Cell]]:
    steps, last = layers.timeline(forecast), forecast.indexes["lead"][-1] / HOUR
    hours = [1, max(last / 2, 1), last]
    if geography.aspect(Grid.of(forecast)) <= 1.4:  # there is room for the issue time too
        hours.insert(0, 0)
    chosen = dict.fromkeys(step_at(forecast, hour) for hour in hours)
    issued: pd.Timestamp = captions.issued(forecast)
    return [
        [
            Cell(layer, step, f"{captions.format_offset(steps[step])} · {issued + steps[step]:%H:%M} UTC")
            for step in chosen
        ]
        for layer in shown
    ]


def forecast_figure(
    forecast: xr.Dataset, scene: xr.DataTree | None = None, case: Case | None = None
) -> Sheet:
    """Clouds and rain at a few leads, above whatever rain `scene` observed then."""
    shown = [layers.cloud_layer(forecast).titled("Forecast clouds")] if "ir105" in forecast else []
    shown.append(layers.rain_layer(forecast).titled("Forecast rain"))
    truths = [layers.observed_layer(forecast, scene, name) for name in layers.truths_of(scene)]
    shown += [truth for truth in truths if not truth.empty()[forecast.sizes["past"] :].all()]
    rows = _by_lead(forecast, shown)
    for row in rows[: 1 + ("ir105" in forecast)]:
        if row[0].step < forecast.sizes["past"]:
            clouds = row[0].layer.scale is scales.INFRARED
            row[0] = row[0]._replace(layer=row[0].layer.titled("Last image" if clouds else "Estimated rain"))
    return map_sheet(forecast, rows, case)


def comparison_figure(
    forecast: xr.Dataset, scene: xr.DataTree | None, case: Case | None = None, hours: float | None = None
) -> Sheet:
    """Forecast, IMERG and radar totals side by side, as in the paper's Figure 5. Absent truth is named."""
    shown = [layers.total_layer(forecast).titled(f"Forecast by {forecast.attrs['model']}")]
    expected = ["imerg", *(["radar"] if case and case.sources.radar else [])]
    for name in dict.fromkeys([*expected, *layers.truths_of(scene)]):
        shown.append(layers.observed_total_layer(forecast, scene, name))
    length = layers.timeline(forecast)[step_at(forecast, hours)] / HOUR
    title = f"{'Simulated rain' if captions.is_simulated(forecast) else 'Rain'} in {length:g} hours"
    return view_figure(forecast, shown, hours, case, title=f"{title}: {case.title}" if case else title)


def chance_figure(forecast: xr.Dataset, case: Case | None = None) -> Sheet:
    """The chance of each threshold at a few leads."""
    thresholds = forecast["threshold"].values if "chance" in forecast else [1.0]
    rows = _by_lead(forecast, [layers.chance_layer(forecast, threshold) for threshold in thresholds])
    return map_sheet(forecast, [[c for c in row if c.step >= forecast.sizes["past"]] for row in rows], case)


def members_figure(
    forecast: xr.Dataset, scene: xr.DataTree | None = None, case: Case | None = None, hours: float | None = 3
) -> Sheet:
    """The forecast rate and a few of its equally likely storms, beside what was observed."""
    truths = [layers.observed_layer(forecast, scene, name) for name in layers.truths_of(scene)]
    members = [layers.member_layer(forecast, number) for number in range(1, 6 - len(truths))]
    return view_figure(
        forecast, [layers.rain_layer(forecast).titled("Forecast"), *members, *truths], hours, case
    )
