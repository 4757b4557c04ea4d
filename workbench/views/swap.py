"""Day swap: the same images, with the network told two different dates."""

from html import escape
from typing import Any

import pandas as pd
import panel as pn

from workbench import day_swap
from workbench.figures import swap_figure
from workbench.player import Room
from workbench.state import State
from workbench.views import controls, theme
from workbench.views.page import FORECAST, Page, framed
from workbench.views.plots import chart_card
from workbench.views.section import Section

HOURS = {"True": "", **{f"{hour:02}:00": str(hour) for hour in range(24)}}


def _training(state: State) -> pn.pane.HTML:
    shown = day_swap.effective(state)
    mark = "<b>Simulated demo.</b> " * day_swap.shows_demo(state)
    style = "padding:5px 12px;margin-bottom:8px;border-radius:7px;background:#f1f5fb;font-size:12.5px"
    return theme.html(f'<div style="{style}">{mark}{escape(day_swap.training_days(shown))}</div>')


def _year(state: State) -> pn.Row:
    charts = day_swap.year_charts(day_swap.effective(state))
    return theme.row(
        *(chart_card(chart, "clamp(100px, 13.5vh, 220px)", legend=False) for chart in charts), gap=36
    )


class DaySwap(Page):
    slug, purpose = "day_swap", "What the date alone does to a forecast"

    def controls(self) -> list[Any]:
        state = self.state
        weather = pn.widgets.RadioButtonGroup(
            options={"Demo": "demo", "Chosen case": "chosen"}, **controls.STYLE
        )
        controls.bind(
            weather, state, lambda: {"value": "demo" if day_swap.shows_demo(state) else "chosen"},
            lambda value: state.param.update(weather=value, day_a="", day_b="", zoom=""),
        )  # fmt: skip
        choices = controls.forecast_choices(state)
        for widget, width in zip(choices, (175, 100, 175), strict=True):
            widget.width = width
            controls.bind(widget, state, lambda: {"disabled": day_swap.shows_demo(state)}, lambda _: None)
        presets = [pn.widgets.Button(label=label, **controls.STYLE) for label in ("Jul, Jan", "True, +6 m")]
        presets[0].on_click(lambda _: self._july_and_january())
        presets[1].on_click(lambda _: state.param.update(day_a="", day_b="", hour_a="", hour_b=""))
        figure = controls.download(
            state, "Figure", "day-swap.png", lambda s: swap_figure(day_swap.effective(s), s.lead).png(150)
        )
        dates = [*self._date(0, "a"), *self._date(1, "b")]
        return [
            controls.labelled("Weather", weather),
            *choices,
            *dates,
            controls.labelled("Presets", *presets),
            figure,
        ]

    def _date(self, index: int, letter: str) -> list[Any]:
        state, day, hour = self.state, f"day_{letter}", f"hour_{letter}"
        picker = pn.widgets.DatePicker(label=f"Date {letter.upper()}", width=98, **controls.STYLE)
        controls.bind(
            picker, state, lambda: {"value": day_swap.dates(day_swap.effective(state))[index].date()},
            lambda date: setattr(state, day, date.isoformat() if date else ""),
        )  # fmt: skip
        hours = controls.select(
            state,
            "Hour, UTC",
            76,
            lambda: HOURS,
            lambda: getattr(state, hour),
            lambda v: setattr(state, hour, v),
        )
        return [pn.Row(picker, hours, margin=0, styles={"gap": "4px"})]

    def _july_and_january(self) -> None:
        year = pd.Timestamp(day_swap.effective(self.state).issued).year
        self.state.param.update(day_a=f"{year}-07-15", day_b=f"{year}-01-15")

    def body(self) -> pn.Column:
        choices = (*FORECAST, "weather")
        self.training = Section(self.state, _training, choices, height=36)
        self.maps = Section(
            self.state, self._maps, (*choices, "day_a", "day_b", "hour_a", "hour_b"), ("lead", "zoom"), 460
        )
        self.year = Section(self.state, _year, (*choices, "hour_a"), height=120)
        return theme.column(self.training, self.maps, self.year)

    def _maps(self, snapshot: State) -> pn.Column:
        shown = day_swap.effective(snapshot)
        pair = day_swap.swapped(shown)
        options = {"room": Room(40, 352), "columns": 4, "past": False, "axes": False, "places": False}
        return framed(self.play(shown, pair[0], day_swap.swap_layers(shown), **options), *pair)
