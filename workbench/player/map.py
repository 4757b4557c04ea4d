"""One map of a player: its title, its image, its overlays and its legend."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from bokeh import models

from npm.geo.grid import Grid
from workbench.display import geography, scales
from workbench.display.overlays import overlays
from workbench.display.scales import FONT, Scale
from workbench.layers import Layer
from workbench.player.frames import Frames

if TYPE_CHECKING:
    from workbench.cases.case import CasePlace

LATTICE = 33  # points a side, between which the pointer's longitude and latitude are interpolated

TEXT_CSS = f"""
:host {{ margin: 0; width: 100% !important; font: 12px {FONT}; color: {scales.MUTED}; overflow: visible; }}
.bk-clearfix {{ display: block !important; }}
.title {{ display: flex; justify-content: space-between; align-items: baseline; gap: 8px; height: 22px;
  white-space: nowrap; }}
.title b {{ color: {scales.INK}; font-size: 13.5px; }}
.title * {{ overflow: hidden; text-overflow: ellipsis; }}
.title span {{ flex: 1 1 0; text-align: right; }}
.absent {{ position: absolute; z-index: 5; top: calc(22px + var(--map) / 2); left: 50%;
  transform: translate(-50%, -50%); width: max-content; max-width: 70%; padding: 6px 12px; border-radius: 6px;
  background: white; color: {scales.INK}; text-align: center; pointer-events: none; }}
.legend {{ display: flex; justify-content: center; gap: 7px; height: 23px; margin: 6px 0 0;
  font-size: 10.5px; line-height: 10px; white-space: nowrap; }}
.bar {{ position: relative; flex: 0 1 320px; height: 9px; box-shadow: 0 0 0 1px {scales.RULE}; border-radius: 2px; }}
.bar span {{ position: absolute; top: 12px; transform: translateX(-50%); }}
.legend i {{ flex: none; width: 14px; height: 9px; border-radius: 2px; box-shadow: 0 0 0 1px {scales.RULE}; }}
.gap {{ background: repeating-linear-gradient(135deg, {scales.MISSING_FILL} 0 2px, {scales.MISSING_HATCH} 2px 3px); }}
"""

PLOT_CSS = """
:host { height: var(--map) !important; flex: none !important; outline: none !important; }
:host::after { content: ""; position: absolute; inset: 0; pointer-events: none;
  border: 1px solid #aeb7c6; }
"""

_POSITION = """
const at = (v, low, high) => Math.min(Math.max((v - low) / (high - low), 0), 0.999999) * (size - 1)
const u = at(special_vars.x, edges[0], edges[1]), v = at(special_vars.y, edges[2], edges[3])
const k = Math.floor(v) * size + Math.floor(u), a = u % 1, b = v % 1
const mix = (f) => (1 - b) * ((1 - a) * f[k] + a * f[k + 1]) + b * ((1 - a) * f[k + size] + a * f[k + size + 1])
const north = mix(lat), east = ((mix(lon) + 540) % 360) - 180
return `${Math.abs(north).toFixed(2)}°${north < 0 ? "S" : "N"} ${Math.abs(east).toFixed(2)}°${east < 0 ? "W" : "E"}`
"""
_TICK = """
const share = (tick - range.start) / (range.end - range.start)
if (share < 0.13 || share > 0.93) return ""  // the two axes meet at the start
if (!geographic) return `${Math.round(tick / 1000)} km`
const d = +(((tick + 540) % 360) - 180).toFixed(2)
return `${Math.abs(d)}°${d % 180 == 0 ? "" : letters[+(d < 0)]}`
"""


def _legend(scale: Scale, gaps: bool) -> str:
    gap = '<i class="gap"></i>no data' if gaps else ""
    if scale.names:
        keys = list(zip(scale.names, scale.colours, strict=True))[1:]
        return f"""<div class="legend">{"".join(f'<i style="background:{c}"></i>{n}' for n, c in keys)}{gap}</div>"""
    count = len(scale.colours)
    steps = [f"{colour} {i / count:.2%} {(i + 1) / count:.2%}" for i, colour in enumerate(scale.colours)]
    gradient = ",".join(scale.colours if scale.smooth else steps)
    ticks = "".join(f'<span style="left:{place:.2%}">{label}</span>' for place, label in scale.ticks())
    bar = f'<div class="bar" style="background:linear-gradient(90deg,{gradient})">{ticks}</div>'
    return f'<div class="legend">{bar}{scale.unit}{gap}</div>'


def _header(title: str, note: str, empty: bool) -> str:
    if empty:
        return f'<div class="title"><b>{escape(title)}</b></div><div class="absent">{escape(note)}</div>'
    return f'<div class="title"><b>{escape(title)}</b><span>{escape(note)}</span></div>'


class Shared:
    """What the maps of one player have in common. It is sent to the browser once."""

    def __init__(self, grid: Grid, places: Sequence["CasePlace"], zoom: Sequence[float] | None) -> None:
        self.grid, self.edges = grid, geography.extent(grid)
        left, right, bottom, top = self.edges
        shown = zoom or self.edges
        self.x_range, self.y_range = (
            models.Range1d(
                start,
                end,
                bounds=(low, high),
                reset_start=low,
                reset_end=high,
                min_interval=(high - low) / 60,
            )
            for start, end, low, high in ((*shown[:2], left, right), (*shown[2:], bottom, top))
        )
        self.land, self.coasts, self.borders = (
            models.ColumnDataSource({"x": line[:, 0].copy(), "y": line[:, 1].copy()})
            for line in overlays(grid)
        )
        x, y = geography.to_map(
            grid, np.array([p.longitude for p in places]), np.array([p.latitude for p in places])
        )
        self.places = models.ColumnDataSource({"x": x, "y": y, "name": [place.name for place in places]})
        self.marker = models.ColumnDataSource({"x": [], "y": []}, syncable=False, name="marker")
        lon, lat = grid.to_lonlat(
            *np.meshgrid(np.linspace(left, right, LATTICE), np.linspace(bottom, top, LATTICE))
        )
        lattice = {
            "lon": np.unwrap(np.unwrap(lon, period=360), period=360, axis=0).ravel(),
            "lat": lat.ravel(),
        }
        self.position = models.CustomJSHover(
            code=_POSITION, args={**lattice, "edges": self.edges, "size": LATTICE}
        )


class Map:
    """`script_args` is what `SHOW` needs to put any step on it."""

    def __init__(self, layer: Layer, frames: Frames, shared: Shared, step: int) -> None:
        notes = layer.notes[-len(frames.packed) :]
        self.headers = [_header(layer.title, *pair) for pair in zip(notes, frames.empty, strict=True)]
        codes, palette = frames.preview(step), layer.scale.palette().view("<u4").ravel()
        # Not syncable, or the browser would send each frame back to the server.
        self.source = models.ColumnDataSource(
            {"image": [palette[codes]], "code": [codes]}, syncable=False, name="frame"
        )
        self.header = models.Div(
            text=self.headers[step], stylesheets=[TEXT_CSS], syncable=False, disable_math=True
        )
        self.plot = models.Plot(
            name="map", x_range=shared.x_range, y_range=shared.y_range, toolbar_location=None, title=None,
            min_border=0, outline_line_color=None, border_fill_color=None,
            sizing_mode="stretch_width", width=None, height=None, stylesheets=[PLOT_CSS],
        )  # fmt: skip
        if frames.has_gaps or any(frames.empty):
            self._hatch(shared)
        self._draw_image(layer, shared, frames.shape, frames.pooling)
        self._draw_overlays(layer, shared)
        legend = models.Div(text=_legend(layer.scale, frames.has_gaps), stylesheets=[TEXT_CSS])
        self.card = models.Column(self.header, self.plot, legend, sizing_mode="stretch_width")
        self.frames, self.store = frames, models.ColumnDataSource({"packed": frames.packed})
        self.script_args = {
            "source": self.source,
            "store": self.store,
            "shape": frames.shape,
            "palette": palette,
            "header": self.header,
            "texts": self.headers,
        }

    def _hatch(self, shared: Shared) -> None:
        left, right, bottom, top = shared.edges
        hatch = {
            "hatch_pattern": "/",
            "hatch_color": scales.MISSING_HATCH,
            "hatch_scale": 7,
            "hatch_weight": 0.8,
        }
        quad = models.Quad(
            left=left,
            right=right,
            bottom=bottom,
            top=top,
            fill_color=scales.MISSING_FILL,
            line_color=None,
            **hatch,
        )
        self.plot.add_glyph(models.ColumnDataSource({"one": [1]}), quad, level="image")

    def _draw_image(self, layer: Layer, shared: Shared, shape: tuple[int, ...], pooling: int) -> None:
        left, _, bottom, _ = shared.edges
        wide, high = shape[1] * pooling * shared.grid.dx, shape[0] * pooling * shared.grid.dy
        image = self.plot.add_glyph(
            self.source, models.ImageRGBA(image="image", x=left, y=bottom, dw=wide, dh=high)
        )
        reading = models.CustomJSHover(
            code="return readings[value]", args={"readings": layer.scale.readings()}
        )
        hover = models.HoverTool(
            renderers=[image],
            tooltips=f'<div style="font: 12px {FONT}"><b>@code{{x}}</b><br>$x{{x}}</div>',
            formatters={"@code": reading, "$x": shared.position},
        )
        zoom = models.WheelZoomTool(zoom_on_axis=False, maintain_focus=False)
        self.plot.add_tools(models.PanTool(), zoom, hover)
        self.plot.toolbar.active_scroll = zoom

    def _draw_overlays(self, layer: Layer, shared: Shared) -> None:
        """These lie on the overlay canvas, which a change of frame does not repaint."""
        xy, ink = {"x": "x", "y": "y"}, scales.INK
        drawn: list[tuple[models.ColumnDataSource, models.Glyph]] = [
            (shared.land, models.Patch(**xy, fill_color=scales.LAND, fill_alpha=0.09, line_color=None)),
            (shared.borders, models.Line(**xy, line_color=ink, line_alpha=0.4, line_width=0.6)),
            (shared.coasts, models.Line(**xy, line_color=ink, line_width=0.9)),
        ]
        if layer.has_edge:
            x, y = geography.coverage_edge(layer.values, shared.grid).T
            edge = models.ColumnDataSource({"x": x.copy(), "y": y.copy()}, name="coverage edge")
            drawn.append((edge, models.Line(**xy, line_color=scales.WARM, line_width=1.6)))
        drawn += [
            (shared.places, models.Scatter(**xy, size=5, fill_color=ink, line_color="white")),
            (shared.marker, models.Scatter(**xy, size=13, fill_color=None, line_color="white", line_width=4)),
            (
                shared.marker,
                models.Scatter(**xy, size=13, fill_color=None, line_color=scales.WARM, line_width=2),
            ),
        ]
        for source, glyph in drawn:
            if len(source.data["x"]) or source is shared.marker:
                self.plot.add_glyph(source, glyph, level="overlay")

    def name_places(self, layer: Layer, shared: Shared) -> None:
        ink, paper = ("white", scales.INK) if layer.scale.smooth else (scales.INK, "white")
        names = models.Text(
            x="x", y="y", text="name", y_offset=9, text_align="center", text_baseline="top", text_font_size="10.5px",
            text_color=ink, background_fill_color=paper, background_fill_alpha=0.55, border_radius=3, padding=(0, 2),
        )  # fmt: skip
        if shared.places.data["name"]:
            self.plot.add_glyph(shared.places, names, level="overlay")

    def name_degrees(self, layer: Layer, grid: Grid) -> None:
        """Labels just inside the bottom and left edges. Overlays are not clipped, so a map has no margin."""
        x_range, y_range = self.plot.x_range, self.plot.y_range
        ink = "white" if layer.scale.smooth else scales.MUTED
        for side, letters, along, across in (
            ("above", "EW", x_range, y_range),
            ("right", "NS", y_range, x_range),
        ):
            known = {"letters": letters, "range": along, "geographic": grid.geographic}
            axis = models.LinearAxis(
                ticker=models.BasicTicker(desired_num_ticks=4, num_minor_ticks=0), fixed_location=across.start,
                formatter=models.CustomJSTickFormatter(code=_TICK, args=known), level="overlay", syncable=False,
                axis_line_color=None, major_tick_line_color=None, major_tick_out=0, major_label_standoff=4,
                major_label_text_font_size="10px", major_label_text_color=ink,
            )  # fmt: skip
            across.js_link("start", axis, "fixed_location")
            self.plot.add_layout(axis, side)
