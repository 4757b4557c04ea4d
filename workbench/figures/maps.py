"""Sheets of maps, with matplotlib and cartopy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import patheffects
from matplotlib.collections import PolyCollection
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from npm.geo.grid import Grid, wrap_longitude
from npm.support.times import HOUR, format_time
from workbench import layers
from workbench.display import captions, geography, scales
from workbench.figures.sheet import MARGIN, WIDTH, Sheet
from workbench.layers import Layer

if TYPE_CHECKING:
    from workbench.cases import Case

LABELS, GAP, TITLE, LEGEND = 0.4, 0.12, 0.3, 0.85  # inches
TALLEST = 4.6


class Cell(NamedTuple):
    layer: Layer
    step: int  # along the timeline
    caption: str = ""  # at the top right; else the layer's note


def draw_outlines(axes: Any, grid: Grid) -> None:
    """Frame cartopy axes on `grid`, at true aspect, with land, coasts and borders."""
    _, shift = geography.projection(grid)
    left, right, bottom, top = geography.extent(grid)
    land, coasts, borders = (
        [
            geography.to_map(grid, *line.T).T - [shift, 0] if not grid.geographic else line - [shift, 0]
            for line in lines
        ]
        for lines in geography.outlines(grid)
    )
    tint = PolyCollection(land, facecolor=scales.LAND, alpha=0.09, linewidth=0, zorder=3)
    axes.add_collection(tint, autolim=False)
    axes.plot(*geography.joined(borders).T, color=scales.INK, alpha=0.45, linewidth=0.35, zorder=4)
    axes.plot(*geography.joined(coasts).T, color=scales.INK, linewidth=0.6, zorder=4)
    axes.set(xlim=(left - shift, right - shift), ylim=(bottom, top), aspect="auto")
    axes.spines["geo"].set(edgecolor=scales.BORDER, linewidth=0.6)


def draw_layer(axes: Any, grid: Grid, layer: Layer, step: int) -> None:
    _, shift = geography.projection(grid)
    left, right, bottom, top = geography.extent(grid)
    values = layer.values[step]
    if np.isnan(values).any():
        hatch = {"facecolor": scales.MISSING_FILL, "edgecolor": scales.MISSING_HATCH, "hatch": "////"}
        axes.add_patch(Rectangle((0, 0), 1, 1, transform=axes.transAxes, linewidth=0, zorder=0, **hatch))  # type: ignore[arg-type]
    colours = layer.scale.palette()[layer.scale.encode(values)]
    axes.imshow(colours, origin="lower", extent=(left - shift, right - shift, bottom, top), zorder=1)
    if layer.has_edge:
        edge = geography.coverage_edge(layer.values, grid) - [shift, 0]
        axes.plot(*edge.T, color=scales.WARM, linewidth=1.1, zorder=5)
    if np.isnan(values).all():
        box = {"facecolor": "white", "edgecolor": "none", "pad": 4}
        style = {"ha": "center", "va": "center", "size": 8.5, "color": scales.INK, "zorder": 9}
        axes.text(0.5, 0.5, layer.notes[step], transform=axes.transAxes, bbox=box, **style)
    draw_outlines(axes, grid)


def draw_places(axes: Any, grid: Grid, case: "Case", named: bool = True) -> None:
    _, shift = geography.projection(grid)
    halo = [patheffects.withStroke(linewidth=2.2, foreground="white")]
    for place in case.places:
        x, y = geography.to_map(grid, place.longitude, place.latitude) - [shift, 0]
        axes.plot(
            x,
            y,
            "o",
            markersize=3.5,
            color=scales.INK,
            markeredgecolor="white",
            markeredgewidth=0.7,
            zorder=7,
        )
        if named:
            axes.annotate(
                place.name, (x, y), (4, 3), textcoords="offset points", size=7.5, color=scales.INK,
                path_effects=halo, parse_math=False, zorder=8,
            )  # fmt: skip


def _label_degrees(axes: Any, grid: Grid, left: bool, bottom: bool) -> None:
    style = {"size": 7.5, "color": scales.MUTED}
    if not grid.geographic:
        sides = ["left"] * left + ["bottom"] * bottom
        lines = {"color": scales.RULE, "linewidth": 0.3, "x_inline": False, "y_inline": False}
        axes.gridlines(
            draw_labels=sides, xlabel_style=style, ylabel_style=style, rotate_labels=False, **lines
        )
        return
    _, shift = geography.projection(grid)
    west, east, south, north = geography.extent(grid)
    for shown, axis, low, high, origin, letters in (
        (bottom, axes.xaxis, west, east, shift, "EW"),
        (left, axes.yaxis, south, north, 0, "NS"),
    ):
        inset = (high - low) / 25
        ticks = [
            t
            for t in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
            if low + inset < t < high - inset
        ]
        texts = [
            f"{abs(d):g}°{letters[d < 0] if d % 180 else ''}" for d in map(wrap_longitude, map(float, ticks))
        ]
        axis.set_visible(shown)
        axis.set_ticks(np.array(ticks) - origin, texts, **style)
    axes.tick_params(length=2, pad=2, color=scales.BORDER)


def _draw_legends(sheet: Sheet, cells: Sequence[Cell], down: float) -> None:
    names = {
        scales.RAIN: "Rain rate",
        scales.TOTAL: "Rain",
        scales.CHANCE: "Chance",
        scales.OUTCOME: "Outcome",
    }
    names |= dict.fromkeys((scales.INFRARED, scales.VAPOUR), "Brightness temperature")
    used = list(dict.fromkeys(cell.layer.scale for cell in cells))
    gaps = any(np.isnan(cell.layer.values[cell.step]).any() for cell in cells)
    wide = min(3.6, (WIDTH - 2 * MARGIN - 0.7 * gaps) / len(used) - 0.35)
    left = (WIDTH - len(used) * (wide + 0.35) + 0.35 - 0.85 * gaps) / 2
    for scale in [*used, *[None] * gaps]:
        bar = sheet.add_axes(sheet.place(left, down, wide if scale else 0.5, 0.11))
        left += wide + 0.35
        bar.set(xticks=[], yticks=[])
        bar.spines[:].set(color=scales.BORDER, linewidth=0.4)
        bar.tick_params(length=0, labelsize=8, labelcolor=scales.MUTED)
        if scale is None:
            bar.patch.set(facecolor=scales.MISSING_FILL, edgecolor=scales.MISSING_HATCH, hatch="////")
            bar.set_title("No data", fontsize=8.5, color=scales.INK, pad=3)
            continue
        colours = scale.palette()[: scale.codes_per_class * (len(scale.bounds) - 1)]
        bar.imshow(colours[None], extent=(0, 1, 0, 1), aspect="auto", interpolation="nearest")
        classes = [((index + 0.5) / len(scale.names), name) for index, name in enumerate(scale.names)]
        bar.set_xticks(*zip(*(classes or scale.ticks()), strict=True))
        label = names.get(scale, "Difference") + (f" ({scale.unit})" if scale.unit else "")
        bar.set_title(label, fontsize=8.5, color=scales.INK, pad=3)


def map_sheet(
    forecast: xr.Dataset,
    rows: Sequence[Sequence[Cell]],
    case: "Case | None" = None,
    *,
    title: str = "",
    subtitle: str = "",
    footnote: str = "",
) -> Sheet:
    """Rows of maps on the forecast's grid, with a legend for each scale and the forecast's limits."""
    grid, columns = Grid.of(forecast), max(map(len, rows))
    room = (WIDTH - 2 * MARGIN - LABELS - GAP * (columns - 1)) / columns
    high = min(TALLEST, room / geography.aspect(grid))
    wide = high * geography.aspect(grid)
    sheet = Sheet(
        title or captions.headline(forecast, case.title if case else ""),
        subtitle or captions.provenance(forecast),
        footnote or captions.limits(forecast),
        len(rows) * (high + TITLE) + LEGEND,
    )
    start = MARGIN + LABELS + columns * (room - wide) / 2
    for i, row in enumerate(rows):
        for j, (layer, step, caption) in enumerate(row):
            place = sheet.place(start + j * (wide + GAP), TITLE + i * (high + TITLE) - 0.05, wide, high)
            axes = sheet.add_axes(place, projection=geography.projection(grid)[0])
            draw_layer(axes, grid, layer, step)
            _label_degrees(axes, grid, left=j == 0, bottom=i == len(rows) - 1)
            if case:
                draw_places(axes, grid, case, named=j == 0)
            note = caption or ("" if np.isnan(layer.values[step]).all() else layer.notes[step].split(",")[0])
            style: dict[str, Any] = {"transform": axes.transAxes, "va": "bottom", "parse_math": False}
            above = 1 + 0.04 / high
            axes.text(0, above, layer.title, size=9.5, weight="bold", color=scales.INK, **style)
            if 0.085 * len(layer.title) + 0.065 * len(note) < wide:
                axes.text(1, above, note, size=8.5, color=scales.MUTED, ha="right", **style)
    _draw_legends(sheet, [cell for row in rows for cell in row], len(rows) * (high + TITLE) + 0.45)
    return sheet


def step_at(forecast: xr.Dataset, hours: float | None = None) -> int:
    """The step of the timeline nearest `hours` from the issue time. None is the last."""
    steps = layers.timeline(forecast)
    return len(steps) - 1 if hours is None else int(np.abs(steps - hours * HOUR).argmin())


def view_figure(
    forecast: xr.Dataset, shown: Sequence[Layer], hours: float | None = None, case: "Case | None" = None,
    *, columns: int | None = None, title: str = "", footnote: str = "",
) -> Sheet:  # fmt: skip
    """Several layers at one time."""
    step = step_at(forecast, hours)
    offset = layers.timeline(forecast)[step]
    wide = geography.aspect(Grid.of(forecast)) > 1.2
    columns = columns or (2 if len(shown) == 4 and wide else len(shown) if len(shown) <= 4 else 3)
    cells = [Cell(layer, step) for layer in shown]
    when = f"{format_time(captions.issued(forecast) + offset)} ({captions.format_offset(offset)})"
    return map_sheet(
        forecast,
        [cells[start : start + columns] for start in range(0, len(cells), columns)],
        case,
        title=title,
        subtitle=f"{when} · {captions.provenance(forecast)}",
        footnote=footnote,
    )


def _by_lead(forecast: xr.Dataset, shown: Sequence[Layer]) -> list[list[Cell]]:
    steps, last = layers.timeline(forecast), forecast.indexes["lead"][-1] / HOUR
    hours = [1, last / 2, last] if geography.aspect(Grid.of(forecast)) > 1.4 else [0, 1, last / 2, last]
    chosen = dict.fromkeys(step_at(forecast, hour and max(hour, 1)) for hour in hours)
    issued: pd.Timestamp = captions.issued(forecast)
    return [
        [
            Cell(layer, step, f"{captions.format_offset(steps[step])} · {issued + steps[step]:%H:%M} UTC")
            for step in chosen
        ]
        for layer in shown
    ]


def forecast_figure(
    forecast: xr.Dataset, scene: xr.DataTree | None = None, case: "Case | None" = None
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
    forecast: xr.Dataset, scene: xr.DataTree | None, case: "Case | None" = None, hours: float | None = None
) -> Sheet:
    """Forecast, IMERG and radar totals side by side, as in the paper's Figure 5. Absent truth is named."""
    shown = [layers.total_layer(forecast).titled(f"Forecast by {forecast.attrs['model']}")]
    expected = ["imerg", *(["radar"] if case and case.sources.radar else [])]
    for name in dict.fromkeys([*expected, *layers.truths_of(scene)]):
        shown.append(layers.observed_total_layer(forecast, scene, name))
    length = layers.timeline(forecast)[step_at(forecast, hours)] / HOUR
    title = f"{'Simulated rain' if captions.is_simulated(forecast) else 'Rain'} in {length:g} hours"
    return view_figure(forecast, shown, hours, case, title=f"{title}: {case.title}" if case else title)


def chance_figure(forecast: xr.Dataset, case: "Case | None" = None) -> Sheet:
    """The chance of each threshold at a few leads."""
    thresholds = forecast["threshold"].values if "chance" in forecast else [1.0]
    rows = _by_lead(forecast, [layers.chance_layer(forecast, threshold) for threshold in thresholds])
    return map_sheet(forecast, [[c for c in row if c.step >= forecast.sizes["past"]] for row in rows], case)
