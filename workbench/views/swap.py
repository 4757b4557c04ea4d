"""Day swap: the same images, with the network told two different dates."""

import contextlib
from html import escape
from typing import Any

import panel as pn

from npm.support.errors import NowcastError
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
    shown = day_swap.effective(state)
    height = "clamp(100px, 15vh, 220px)" if shown.subject.wide else "clamp(150px, 30vh, 340px)"
    return theme.row(
        *(chart_card(chart, height, legend=False) for chart in day_swap.year_charts(shown)), gap=36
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
            controls.bind(widget, state, lambda: {"visible": not day_swap.shows_demo(state)}, lambda _: None)
        presets = [pn.widgets.Button(label=label, **controls.STYLE) for label in ("Jul, Jan", "True, +6 m")]
        presets[0].on_click(lambda _: self._july_and_january())
        presets[1].on_click(lambda _: self._true_dates())
        figure = controls.download(
            state, "Figure", "day-swap.png", lambda s: swap_figure(day_swap.effective(s), s.lead).png(150)
        )
        dates = [*self._date(0, "a"), *self._date(1, "b")]
        return [
            controls.labelled("Weather", weather),
            *choices,
            *dates,
            controls.labelled("Presets", *presets),
            controls.labelled("Download", figure),
        ]

    def _date(self, index: int, letter: str) -> list[Any]:
        state, day, hour = self.state, f"day_{letter}", f"hour_{letter}"
        picker = pn.widgets.DatePicker(label=f"Date {letter.upper()}", width=98, **controls.STYLE)
        controls.bind(
            picker, state, lambda: {"value": day_swap.dates(day_swap.effective(state))[index].date()},
            lambda date: setattr(state, day, date.isoformat() if date else ""),
        )  # fmt: skip
        hours = controls.choice(state, "Hour, UTC", hour, 76, lambda: HOURS)
        return [pn.Row(picker, hours, margin=0, styles={"gap": "4px"})]

    def _true_dates(self) -> None:
        self.state.param.update(day_a="", day_b="", hour_a="", hour_b="")

    def _july_and_january(self) -> None:
        year = day_swap.effective(self.state).subject.default_time.year
        self.state.param.update(day_a=f"{year}-07-15", day_b=f"{year}-01-15")

    def body(self) -> pn.Column:
        choices = (*FORECAST, "weather")
        self.training = Section(self.state, _training, choices, height=36)
        self.maps = Section(
            self.state,
            self._maps,
            (*choices, "day_a", "day_b", "hour_a", "hour_b"),
            ("lead", "zoom"),
            460,
            first=True,
        )
        self.year = Section(self.state, _year, (*choices, "hour_a"), height=120)
        wall = theme.column(self.maps)

        def arrange(*_: object) -> None:
            """The curves go under wide maps, and beside others."""
            with contextlib.suppress(NowcastError):
                wide = day_swap.effective(self.state).subject.wide
                wall.stylesheets = [theme.flex_css("1 1 100%" if wide else "1000 1 700px")]

        arrange()
        self.state.param.watch(arrange, list(choices))
        return theme.column(self.training, theme.row(wall, theme.column(self.year, flex="1 0 270px"), gap=24))

    def _maps(self, snapshot: State) -> pn.Column:
        shown = day_swap.effective(snapshot)
        pair = day_swap.swapped(shown)
        options = {
            "room": Room(40, 372 if shown.subject.wide else 235),
            "columns": 4,
            "past": False,
            "places": False,
        }
        return framed(self.play(shown, pair[0], day_swap.swap_layers(shown), **options), *pair)
