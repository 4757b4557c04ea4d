"""Compare: the forecast beside what was observed, and beside its rivals."""

from html import escape
from typing import Any

import panel as pn
import xarray as xr

from workbench import layers
from workbench.comparison import pooled, rival_scores
from workbench.display import captions
from workbench.display.charts.chart import Chart, Line, colour_of, hour_ticks
from workbench.figures import view_figure
from workbench.layers import Layer
from workbench.player import Room
from workbench.state import State
from workbench.views import controls, theme
from workbench.views.page import FORECAST, Page, framed
from workbench.views.plots import chart_card
from workbench.views.section import Section

SIDE = 300  # pixels


def _truth(state: State) -> str:
    return (
        state.truth
        if state.truth in captions.TRUTH_NAMES
        else next(iter(layers.truths_of(state.scene())), "imerg")
    )


def _forecasts(state: State) -> list[xr.Dataset]:
    return [state.forecast(), *([state.copy(model=state.second).forecast()] if state.second else [])]


def compare_layers(state: State) -> list[Layer]:
    forecasts, present = _forecasts(state), layers.truths_of(state.scene())
    build, observed = (
        (layers.rain_layer, state.observed)
        if state.field == "rate"
        else (layers.total_layer, state.observed_total)
    )
    shown = [
        layers.onto(build(f), f, forecasts[0]).titled(f"Forecast by {f.attrs['model']}") for f in forecasts
    ]
    # A second model takes the panel of a radar that is not there.
    truths = dict.fromkeys(["imerg", *(["radar"] if not state.second else []), *present])
    outcomes = layers.outcome_layer(
        layers.rain_layer(forecasts[0]), state.observed(_truth(state)), state.threshold
    )
    return [*shown, *map(observed, truths), outcomes]


def _scores(state: State) -> pn.Column:
    truth = state.observed(_truth(state))
    if truth.empty()[state.forecast().sizes["past"] :].all():
        return theme.column(
            theme.html(
                f'<h2>No scores</h2><p class="muted">{escape(truth.title)} is absent for these hours.</p>'
            )
        )
    scores = rival_scores(state, _truth(state))
    rows = scores[scores["threshold"] == state.threshold]
    lines = [
        Line(str(model), own["lead_hours"], own["csi"], colour_of(index))
        for index, (model, own) in enumerate(rows.groupby("model", sort=False))
    ]
    title = f"CSI at {state.threshold:g} mm/h against {truth.title}"
    chart = Chart(
        title, lines, "Lead, hours", hour_ticks(lines[0].x), absent="No rain reached this threshold"
    )
    table = pooled(scores, state.threshold).set_axis(["CSI", "POD", "FAR", "Bias"], axis=1).rename_axis(None)
    table = table.reset_index(names="All leads").to_html(
        index=False, float_format="%.2f", na_rep="none", border=0
    )
    seen = rows["overlaps_training"].any()
    caveat = (
        "A model was trained on this day. " * bool(seen)
        + "One forecast is a small sample; the Skill page has many."
    )
    return theme.column(
        chart_card(chart, "clamp(170px, 36vh, 420px)", flex="none"),
        theme.html(f'{table}<p class="muted">{caveat}</p>', margin=(8, 0, 0, 0)),
    )


def _figure(state: State) -> bytes:
    footnote = captions.limits(*_forecasts(state))
    return view_figure(
        state.forecast(), compare_layers(state), state.lead, state.subject.case, footnote=footnote
    ).png(150)


class Compare(Page):
    slug, purpose = "compare", "The forecast beside what fell"

    def controls(self) -> list[Any]:
        state = self.state
        truths = {"Automatic": "", **{name: key for key, name in captions.TRUTH_NAMES.items()}}
        return [
            *controls.forecast_choices(state),
            controls.choice(
                state, "Second model", "second", 135, lambda: {"None": "", **controls.model_options(state)}
            ),
            controls.buttons(state, "Show", "field", {"Rate": "rate", "Total": "total"}),
            controls.threshold_buttons(state),
            controls.choice(state, "Score against", "truth", 125, lambda: truths),
            controls.labelled("Download", controls.download(state, "Figure", "compare.png", _figure)),
        ]

    def body(self) -> pn.Row:
        choices = (*FORECAST, "second", "truth", "threshold")
        self.maps = Section(self.state, self._maps, (*choices, "field"), ("lead", "zoom"), 560, first=True)
        self.scores = Section(self.state, _scores, choices, height=400)
        return theme.row(
            theme.column(self.maps, flex="1000 1 620px"),
            theme.column(self.scores, flex=f"1 0 {SIDE}px"),
            gap=26,
        )

    def _maps(self, snapshot: State) -> pn.Column:
        forecasts = _forecasts(snapshot)
        player = self.play(snapshot, forecasts[0], compare_layers(snapshot), room=Room(SIDE + 66, 218))
        radar = "radar" in layers.truths_of(snapshot.scene())
        note = (
            "The orange line is the edge of radar coverage."
            if radar
            else "Radar is absent." * bool(snapshot.second)
        )
        return framed(player, *forecasts, note=f"{note} {snapshot.scene().attrs.get('notes', '')}".strip())
