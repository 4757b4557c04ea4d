"""Skill: the output of `nowcast verify`."""

import math
from html import escape
from typing import Any

import panel as pn
import xarray as xr

from npm.verification.files import open_scores
from workbench.catalogue import pick
from workbench.display.charts.skill import SCORE_NAMES, models_of, skill_charts, skill_subtitle
from workbench.figures import skill_figure
from workbench.state import State
from workbench.views import controls, theme
from workbench.views.page import Page
from workbench.views.plots import chart_card, key
from workbench.views.section import Section


def _name(state: State) -> str:
    return state.scores or next(iter(state.catalogue.scores))


def _open(state: State) -> xr.Dataset:
    known = pick(state.catalogue.scores, _name(state), "set of scores")
    return (
        known
        if isinstance(known, xr.Dataset)
        else state.catalogue.cache.get(known, lambda: open_scores(known))
    )


def _ranking(scores: xr.Dataset, threshold: float) -> str:
    """A table of mean CSI that is also the legend."""
    rows = []
    for label, model, colour, reference in models_of(scores.sel(threshold=threshold)):
        csi, (low, high) = float(model["mean_csi"]), model["mean_csi_interval"].values
        interval = "" if math.isnan(low) else f"{low:.2f} to {high:.2f}"
        value = "none" if math.isnan(csi) else f"{csi:.3f}"
        name = key(colour, reference) + escape(label)
        rows.append(f"<tr><td>{name}</td><td>{value}</td><td><small>{interval}</small></td></tr>")
    head = "<thead><tr><th>Model</th><th>CSI</th><th>Interval</th></tr></thead>"
    return f"<h2>CSI at {threshold:g} mm/h, mean over leads</h2><table>{head}<tbody>{''.join(rows)}</tbody></table>"


def _scores(state: State) -> pn.Row:
    scores = _open(state)
    cards = [
        chart_card(chart, "clamp(170px, 50vh - 92px, 440px)", "1 1 42%", legend=False)
        for chart in skill_charts(scores, state.threshold, state.score)
    ]
    notes = [skill_subtitle(scores), "CSI is hits over hits, misses and false alarms: 1 is perfect."]
    if scores["reference"].any():
        notes.append("A reference reads observed rain, which arrives too late for a real forecast.")
    text = "".join(f'<p class="muted">{escape(note)}</p>' for note in notes)
    warning = f'<div class="error">{escape(scores.attrs["note"])}</div>' if scores.attrs["note"] else ""
    side = theme.html(f"{_ranking(scores, state.threshold)}{warning}{text}")
    return theme.row(
        theme.column(theme.row(*cards, gap=26), flex="1000 1 620px"),
        theme.column(side, flex="1 0 320px"),
        gap=30,
    )


class Skill(Page):
    slug, purpose = "skill", "How far to trust it"

    def controls(self) -> list[Any]:
        state = self.state
        names = {name: name for name in state.catalogue.scores}
        figure = controls.download(
            state, "Figure", "skill.png", lambda s: skill_figure(_open(s), s.threshold, s.score).png(150)
        )
        return [
            controls.select(
                state,
                "Scores",
                290,
                lambda: names,
                lambda: _name(state),
                lambda v: setattr(state, "scores", v),
            ),
            controls.buttons(state, "Score", "score", {name: score for score, name in SCORE_NAMES.items()}),
            controls.threshold_buttons(state),
            controls.labelled("Download", figure),
        ]

    def body(self) -> Section:
        self.charts = Section(self.state, _scores, ("scores", "score", "threshold"), height=560)
        return self.charts
