"""The explorer: one forecast, from the observed past to the last lead."""

import math
import tempfile
from html import escape
from pathlib import Path
from typing import Any

import panel as pn

import npm
from npm.support.times import HOUR
from workbench import layers
from workbench.display.charts.point import point_series
from workbench.figures import view_figure
from workbench.layers import Layer
from workbench.player import Room
from workbench.state import State
from workbench.views import controls, theme
from workbench.views.page import FORECAST, Page, framed
from workbench.views.plots import chart_card
from workbench.views.section import Section

MAPS = {
    "Infrared": "ir",
    "Vapour": "wv",
    "Rain": "rain",
    "Total": "total",
    "Chance": "chance",
    "Observed": "observed",
}


def chosen_maps(state: State) -> list[str]:
    if chosen := [key for key in MAPS.values() if key in state.maps.split(",")]:
        return chosen
    return ["ir", "rain"] if state.subject.wide else ["ir", "rain", "total"]


def explorer_layers(state: State) -> list[Layer]:
    forecast, scene = state.forecast(), state.scene()

    def vapour() -> Layer:
        channel = "wv073" if "wv073" in scene["images"] and "wv063" not in scene["images"] else "wv063"
        return state.cached(channel, lambda: layers.cloud_layer(forecast, channel, scene))

    builders = {
        "ir": lambda: [state.cached("ir105", lambda: layers.cloud_layer(forecast))],
        "wv": lambda: [vapour()],
        "rain": lambda: [state.cached("rain", lambda: layers.rain_layer(forecast))],
        "total": lambda: [state.cached("total", lambda: layers.total_layer(forecast))],
        "chance": lambda: [layers.chance_layer(forecast, state.threshold)],
        "observed": lambda: [state.observed(truth) for truth in layers.truths_of(scene) or ["imerg"]],
    }
    return [layer for key in chosen_maps(state) for layer in builders[key]()]


def _netcdf(state: State) -> bytes:
    forecast = state.forecast()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "forecast.nc"
        state.catalogue.cache.exclusively(lambda: npm.save_forecast(forecast, path))
        return path.read_bytes()


def _figure(state: State) -> bytes:
    return view_figure(state.forecast(), explorer_layers(state), state.lead, state.subject.case).png(150)


def _point(state: State) -> pn.Row:
    forecast = state.forecast()
    observed = {
        truth: (state.observed(truth), state.observed_total(truth))
        for truth in layers.truths_of(state.scene())
    }
    series = point_series(forecast, *state.position(), observed)
    case = state.subject.case
    name = (
        case.places[0].name
        if case and not state.point
        else "This cell"
        if state.point
        else "The wettest cell"
    )
    totals = "".join(
        f'<div class="figure">{escape(source)}<b>{"no data" if math.isnan(mm) else f"{mm:.1f} mm"}</b></div>'
        for source, mm in series.totals.items()
    )
    hours = forecast.indexes["lead"][-1] / HOUR
    absent = "" if observed else '<div class="muted">Observed rain is absent.</div>'
    summary = theme.html(
        f'<div class="point"><h2>{escape(name)}</h2><div class="muted">{series.position} · {hours:g}-hour total</div>'
        f'{totals}{absent}<div class="muted" style="margin-top:4px">Click a map for another place.</div></div>'
    )
    cards = [chart_card(chart, "clamp(125px, 18.5vh, 230px)") for chart in series.charts]
    return theme.row(
        theme.column(summary, flex="0 0 195px"),
        *cards,
        gap=24,
        border_top=f"1px solid {theme.RULE}",
        padding_top="9px",
        margin_top="7px",
    )


class Explorer(Page):
    slug, purpose = "explorer", "Six hours of rain, from infrared images alone"

    def controls(self) -> list[Any]:
        state = self.state
        maps = pn.widgets.CheckButtonGroup(options=MAPS, **controls.STYLE)
        controls.bind(
            maps,
            state,
            lambda: {"value": chosen_maps(state)},
            lambda keys: setattr(state, "maps", ",".join(keys)),
        )
        return [
            *controls.forecast_choices(state),
            controls.labelled("Maps", maps),
            controls.threshold_buttons(state, "Chance of, mm/h"),
            controls.labelled(
                "Download",
                controls.download(state, "NetCDF", "forecast.nc", _netcdf),
                controls.download(state, "Figure", "forecast.png", _figure),
            ),
        ]

    def body(self) -> pn.Column:
        self.maps = Section(
            self.state,
            self._maps,
            (*FORECAST, "maps", "threshold"),
            ("lead", "zoom", "point"),
            440,
            first=True,
        )
        self.point = Section(self.state, _point, (*FORECAST, "point"))
        return theme.column(self.maps, self.point)

    def _maps(self, snapshot: State) -> pn.Column:
        state, forecast = self.state, snapshot.forecast()
        player = self.play(snapshot, forecast, explorer_layers(snapshot), room=Room(40, 385))
        player.on_click(lambda lon, lat: state.report(point=f"{lon:.4f},{lat:.4f}"), snapshot.position())
        return framed(player, forecast)
