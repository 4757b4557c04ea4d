"""What goes on one map, with matplotlib and cartopy. The axes' x is the grid's, less the projection's shift."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.collections import PolyCollection
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from npm.geo.grid import Grid, wrap_longitude
from workbench.display import geography, marks, scales
from workbench.display.geography import Zoom
from workbench.display.marks import Mark
from workbench.layers import Layer

MISSING_STYLE: dict[str, Any] = {
    "facecolor": scales.MISSING_FILL,
    "edgecolor": scales.MISSING_HATCH,
    "hatch": "////",
}
UNSEEN_STYLE: dict[str, Any] = {"edgecolor": (scales.UNSEEN, 0.55), "hatch": "....", "fill": False}


def _shifted(points: np.ndarray, grid: Grid) -> np.ndarray:
    return points - [geography.projection(grid)[1], 0]


def draw_outlines(axes: Any, grid: Grid, zoom: Zoom | None = None) -> None:
    """Frame cartopy axes on `grid`, or on `zoom`, with land, coasts and borders."""

    def on_axes(line: np.ndarray) -> np.ndarray:
        return _shifted(line if grid.geographic else geography.to_map(grid, *line.T).T, grid)

    land, coasts, borders = (list(map(on_axes, lines)) for lines in geography.outlines(grid))
    tint = PolyCollection(land, facecolor=scales.LAND, alpha=0.09, linewidth=0, zorder=3)
    axes.add_collection(tint, autolim=False)
    axes.plot(*geography.joined(borders).T, color=scales.INK, alpha=0.45, linewidth=0.35, zorder=4)
    axes.plot(*geography.joined(coasts).T, color=scales.INK, linewidth=0.6, zorder=4)
    _, shift = geography.projection(grid)
    left, right, bottom, top = geography.window(grid, zoom)
    axes.set(xlim=(left - shift, right - shift), ylim=(bottom, top), aspect="auto")
    axes.spines["geo"].set(edgecolor=scales.BORDER, linewidth=0.6)


def _dot_unseen(axes: Any, grid: Grid, mask: np.ndarray) -> None:
    for rings in geography.patches(mask, grid):
        path = Path.make_compound_path(*(Path(_shifted(ring, grid), closed=True) for ring in rings))
        axes.add_patch(PathPatch(path, linewidth=0.4, zorder=2, gid="unseen", **UNSEEN_STYLE))


def draw_layer(axes: Any, grid: Grid, layer: Layer, step: int, zoom: Zoom | None = None) -> None:
    _, shift = geography.projection(grid)
    left, right, bottom, top = geography.extent(grid)
    values = layer.values[step]
    if np.isnan(values).any():
        axes.add_patch(
            Rectangle((0, 0), 1, 1, transform=axes.transAxes, linewidth=0, zorder=0, **MISSING_STYLE)
        )
    colours = layer.scale.palette()[layer.codes(step)]
    axes.imshow(colours, origin="lower", extent=(left - shift, right - shift, bottom, top), zorder=1)
    if layer.unseen is not None:
        _dot_unseen(axes, grid, layer.unseen[step])
    if layer.has_edge:
        edge = _shifted(geography.coverage_edge(layer.values, grid), grid)
        axes.plot(*edge.T, color=scales.WARM, linewidth=1.1, zorder=5)
    if np.isnan(values).all():
        box = {"facecolor": "white", "edgecolor": "none", "pad": 4}
        style = {"ha": "center", "va": "center", "size": 8.5, "color": scales.INK, "zorder": 9}
        axes.text(0.5, 0.5, layer.notes[step], transform=axes.transAxes, bbox=box, **style)
    draw_outlines(axes, grid, zoom)


def draw_places(axes: Any, grid: Grid, places: Sequence[Mark], named: bool = True) -> None:
    towns = _shifted(marks.dots([mark for mark in places if not mark.outlined], grid), grid)
    dot = {"markersize": 3.5, "color": scales.INK, "markeredgecolor": "white", "markeredgewidth": 0.7}
    axes.plot(*towns.T, "o", zorder=7, scalex=False, scaley=False, **dot)
    edges = _shifted(marks.outlines(places, grid), grid)
    axes.plot(*edges.T, color=scales.AREA, linewidth=0.8, zorder=6, scalex=False, scaley=False)
    if not named or len(places) > marks.MAX_NAMED:
        return
    halo = [patheffects.withStroke(linewidth=2.2, foreground="white")]
    style = {"size": 7.5, "color": scales.INK, "path_effects": halo, "parse_math": False, "zorder": 8}
    for mark, position in zip(places, _shifted(marks.dots(places, grid), grid), strict=True):
        axes.annotate(mark.name, position, (4, 3), textcoords="offset points", **style)


def _degrees(value: float, letters: str) -> str:
    value = wrap_longitude(value)
    letter = "" if value % 180 == 0 else letters[1] if value < 0 else letters[0]
    return f"{abs(value):g}°{letter}"


def label_degrees(axes: Any, grid: Grid, zoom: Zoom | None, *, left: bool, bottom: bool) -> None:
    style = {"size": 7.5, "color": scales.MUTED}
    if not grid.geographic:
        sides = [side for side, shown in (("left", left), ("bottom", bottom)) if shown]
        lines = {"color": scales.RULE, "linewidth": 0.3, "x_inline": False, "y_inline": False}
        axes.gridlines(
            draw_labels=sides, xlabel_style=style, ylabel_style=style, rotate_labels=False, **lines
        )
        return
    _, shift = geography.projection(grid)
    west, east, south, north = geography.window(grid, zoom)
    for shown, axis, low, high, origin, letters in (
        (bottom, axes.xaxis, west, east, shift, "EW"),
        (left, axes.yaxis, south, north, 0, "NS"),
    ):
        inset = (high - low) / 25
        ticks = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))
        ticks = ticks[(ticks > low + inset) & (ticks < high - inset)]
        axis.set_visible(shown)
        axis.set_ticks(ticks - origin, [_degrees(float(tick), letters) for tick in ticks], **style)
    axes.tick_params(length=2, pad=2, color=scales.BORDER)
