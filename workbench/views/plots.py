"""Charts for the dashboards, with hvPlot."""

from collections.abc import Sequence
from html import escape
from threading import Lock
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh  # loads the backend without sending its scripts to a notebook
import hvplot
import numpy as np
import pandas as pd
import panel as pn
from bokeh import models

from workbench.display.charts.chart import Chart, Line
from workbench.display.scales import MUTED, RULE, SHADE
from workbench.views import theme

_RENDERING = Lock()  # HoloViews numbers its options in one table for the whole process


def _elements(line: Line) -> list[Any]:
    table = pd.DataFrame(
        {"x": np.asarray(line.x, float), "value": np.asarray(line.y, float), "series": line.name}
    )
    if line.interval is not None:
        table["low"], table["high"] = line.interval.T
    plot, plain = hvplot.hvPlot(table), {"x": "x", "color": line.colour, "hover": False}
    banded = line.interval is not None and np.isfinite(line.interval).all()
    return [
        *([plot.area(y="low", y2="high", alpha=0.1, line_alpha=0, **plain)] if banded else []),
        plot.line(y="value", line_width=2, line_dash="dashed" if line.dashed else "solid", **plain),
        hv.Scatter(table, "x", ["value", "series"]).opts(color=line.colour, size=5, backend="bokeh"),
    ]


def _bars(chart: Chart, rank: int) -> list[Any]:
    line, (places, width) = chart.drawn[rank], chart.bar_places(rank)
    corners = (places - 0.45 * width, 0 * places, places + 0.45 * width, line.y)
    bars = hv.Rectangles((*corners, line.y, [line.name] * len(places)), vdims=["value", "series"])
    return [bars.opts(color=line.colour, alpha=0.5 if line.dashed else 1, line_alpha=0, backend="bokeh")]


def _render(chart: Chart, height: str) -> models.Plot:
    with _RENDERING:
        parts = [
            _bars(chart, rank) if chart.bars else _elements(line) for rank, line in enumerate(chart.drawn)
        ]
        overlay = hv.Overlay([element for part in reversed(parts) for element in part])
        drawn = hv.renderer("bokeh").get_plot(overlay.opts(show_legend=False, backend="bokeh"))
        # HoloViews hooks the plot to the process's own document, which would keep it for ever.
        hooks = drawn.document.session_destroyed_callbacks
        hooks -= {hook for hook in hooks if getattr(hook, "__self__", None) is drawn}
    plot = drawn.state
    dots = [
        renderer for renderer in plot.renderers if isinstance(renderer.glyph, models.Scatter | models.Quad)
    ]
    if chart.guide:
        plot.line(*chart.guide, line_color=MUTED, line_dash="dotted", level="underlay")
    for start, end in chart.shaded:
        plot.add_layout(
            models.BoxAnnotation(
                left=start, right=end, fill_color=SHADE, fill_alpha=0.7, line_color=None, level="image"
            )
        )
    across, up = chart.limits()
    plot.update(
        name=chart.title, x_range=models.Range1d(*across), y_range=models.Range1d(*up), title=None,
        tools=[models.HoverTool(renderers=dots, tooltips="@series <b>@value{0.00}</b>")], toolbar_location=None,
        sizing_mode="stretch_width", width=None, height=None, outline_line_color=None, min_border=4, margin=0,
        background_fill_color=None, border_fill_color=None, output_backend="canvas",
        stylesheets=[f":host {{ height: {height} !important; }}"],
    )  # fmt: skip
    plot.toolbar.update(active_drag=None, active_scroll=None)
    for axis in plot.axis:
        axis.update(
            axis_line_color=None, major_tick_line_color=None, minor_tick_line_color=None, major_tick_out=0,
            major_label_text_font_size="10.5px", major_label_text_color=MUTED, axis_label="", axis_label_standoff=2,
            axis_label_text_font_size="10.5px", axis_label_text_color=MUTED, axis_label_text_font_style="normal",
        )  # fmt: skip
    ticks = {(int(place) if place % 1 == 0 else float(place)): label for place, label in chart.ticks}
    plot.xaxis[0].update(axis_label=chart.x_label, ticker=list(ticks), major_label_overrides=ticks)
    plot.yaxis[0].ticker.desired_num_ticks = 4
    plot.ygrid[0].update(grid_line_color=RULE, visible=True)
    return plot


def key(colour: str, dashed: bool) -> str:
    return f'<i class="key" style="border-color:{colour};border-top-style:{"dotted" if dashed else "solid"}"></i>'


def keys(lines: Sequence[Line]) -> str:
    entries = (
        f"<span>{key(line.colour, line.dashed)}{escape(line.name)}</span>" for line in lines if line.name
    )
    return f'<div class="keys">{"".join(entries)}</div>'


def chart_card(chart: Chart, height: str, flex: str = "1 1 190px", legend: bool = True) -> pn.Column:
    """`height` is a CSS length."""
    title = theme.html(
        f'<div class="chart-title"><h2>{escape(chart.title)}</h2>{keys(chart.drawn) if legend else ""}</div>'
    )
    if not chart.drawn:
        absent = f'<div class="muted absent" style="height:{height}">{escape(chart.absent)}</div>'
        return theme.column(title, theme.html(absent), flex=flex)
    return theme.column(title, pn.pane.Bokeh(_render(chart, height), margin=0), flex=flex)
