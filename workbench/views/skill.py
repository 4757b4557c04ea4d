"""Skill: the output of `nowcast verify`."""

from functools import partial
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import panel as pn
import xarray as xr

from npm.support.times import HOUR
from npm.verification.summary import describe_scores
from workbench.display import marks
from workbench.display.charts import odds, skill
from workbench.display.charts.breakdowns import breakdown_charts, check_breakdowns
from workbench.display.charts.chart import Chart
from workbench.display.charts.storms import storm_score_charts
from workbench.fields.atlas import Atlas
from workbench.fields.score_maps import READING, score_atlas
from workbench.figures import breakdown_figure, skill_figure, storm_skill_figure, totals_skill_figure
from workbench.figures.atlas import atlas_sheet
from workbench.figures.sheet import Sheet
from workbench.player import Player, Room
from workbench.player.charts import key
from workbench.player.frames import pack_layers
from workbench.player.timeline import Step
from workbench.state import State
from workbench.views import controls, downloads, theme
from workbench.views.page import Page
from workbench.views.section import Section

MEANINGS = {
    "csi": "CSI is hits over hits, misses and false alarms: 1 is perfect.",
    "pod": "Detection is the share of the observed rain area that was forecast: 1 is perfect.",
    "far": "The false alarm ratio is the share of the forecast rain area that stayed dry: 0 is perfect.",
    "bias": "Frequency bias is the area forecast over the area observed: 1 is right.",
    "crps": "CRPS is the error of the members as a whole: 0 is perfect. For a model with no members it is "
    "the mean absolute error.",
    "position": "Storms of 10,000 km² or more at the issue time are followed in the forecast and in the true images. "
    "Structure, amplitude and location (SAL) are of the rain over the whole map.",
    "rmse": "These files held no observed rain, so only the forecast clouds are scored.",
}
TOPICS = {
    "Rates": "rates",
    "Totals and odds": "totals",
    "Where and when": "where",
    "Maps": "maps",
    "Storms": "storms",
}
CROWDED = "The best four by CSI have colours, and a chosen model is black. Point at a grey dot for its name."
REFERENCE = "A reference reads observed rain, which arrives too late for a real forecast."


class Ranking(NamedTuple):
    """One number for each model."""

    title: str
    score: str  # a key of MEANINGS
    values: xr.DataArray
    intervals: xr.DataArray | None


def _name(state: State) -> str:
    return state.scores or next(iter(state.catalogue.scores))


def _open(state: State) -> xr.Dataset:
    return state.catalogue.open_scores(_name(state))


def _topic(state: State) -> str:
    """Scores of the clouds alone have only one."""
    return state.topic if skill.has_rain(_open(state)) else "rates"


def _model(state: State) -> str:
    """The chosen one, or the best if these scores lack it."""
    names = skill.best_first(_open(state))
    return state.scored if state.scored in names else names[0]


def _coloured(state: State) -> xr.Dataset:
    return skill.picked_out(_open(state), _model(state))


def ranking(state: State) -> Ranking:
    scores = _open(state)
    if not skill.has_rain(scores):
        return Ranking(
            "Infrared RMSE in K, mean over leads", "rmse", scores["mean_rmse"], scores["mean_rmse_interval"]
        )
    if _topic(state) == "totals":
        last = odds.at_area(scores, state.area).isel(lead=-1)
        hours = scores.indexes["lead"][-1] / HOUR
        title = f"CRPS of the {hours:g}-hour total over {float(last['area']):,.0f} km², mm"
        return Ranking(title, "crps", last["total_crps"], None)
    if _topic(state) == "storms" and "storms_matched" in scores:
        errors = scores["storm_position_error"].mean("lead")
        return Ranking("Error of a storm's position in km, mean over leads", "position", errors, None)
    threshold = skill.nearest_threshold(scores, state.threshold)
    chosen = scores.sel(threshold=threshold)
    title = f"{skill.SCORE_NAMES[state.score]} at {threshold:g} mm/h, mean over leads"
    means = chosen[state.score].mean("lead", skipna=False)
    return Ranking(title, state.score, means, chosen.get(f"mean_{state.score}_interval"))


def _ranking_table(scores: xr.Dataset, ranked: Ranking) -> str:
    """A row of HTML for each model, with its score. Each name has its line's colour, so the charts need no legend."""
    best = skill.best_of(ranked.values.where(~skill.out_of_the_running(scores)), ranked.score)
    rows = []
    for index, model in enumerate(skill.models_of(scores)):
        low, high = (np.nan, np.nan) if ranked.intervals is None else ranked.intervals.values[index]
        interval = "" if np.isnan(low) else f"{low:.2f} to {high:.2f}"
        name = key(model.colour, "dotted" if model.reference else "solid") + escape(model.label)
        value = theme.score_cell(
            ranked.values.values[index], best[index], 0 if ranked.score == "position" else 3
        )
        rows.append(f"<td>{name}</td>{value}<td><small>{interval}</small></td>")
    if skill.is_crowded(scores):
        rows = [rows[index] for index in np.argsort(skill.losses(ranked.values, ranked.score), kind="stable")]
    heads = ["Model", "Score", "" if ranked.intervals is None else "Interval"]
    return f"<h2>{escape(ranked.title)}</h2>{theme.table(heads, rows)}"


def _charts(state: State) -> list[Chart]:
    scores = _coloured(state)
    match _topic(state):
        case "totals":
            return odds.totals_charts(scores, state.area)
        case "where":
            return [chart for row in breakdown_charts(scores, state.threshold, state.score) for chart in row]
        case "storms":
            return storm_score_charts(scores)
        case "maps":
            return []
    return skill.skill_charts(scores, state.threshold, state.score)


def _atlas(state: State) -> Atlas:
    return score_atlas(_open(state), state.threshold, _model(state))


def _warning(scores: xr.Dataset) -> str:
    return f'<div class="error">{escape(scores.attrs["note"])}</div>' if scores.attrs["note"] else ""


def _maps(live: State, state: State) -> pn.Column:
    """Linked maps. They have one step, so of the timeline only the button that undoes a zoom is left."""
    scores, atlas = _open(state), _atlas(state)
    packed = pack_layers([cell.layer for cell in atlas.cells], atlas.grid)
    places = marks.visible(state.catalogue.marks, atlas.grid)
    player = Player(packed, [Step("", "")], places=places, zoom=state.skill_zoom, room=Room(40, 240))
    player.on_zoom(lambda edges: live.report(skill_zoom=edges))
    for part in player.timeline.row.children:
        part.visible = part is player.timeline.whole_map
    notes = [
        f"{describe_scores(scores)}. {READING} Hatching is where nothing was scored, or no rain was forecast or seen."
    ]
    words = theme.html(f"{theme.paragraphs(notes)}{_warning(scores)}")
    return theme.column(pn.pane.Bokeh(player.layout, margin=0, autodispatch=False), words)


def _scores(live: State, state: State) -> pn.Row | pn.Column:
    if _topic(state) == "maps":
        return _maps(live, state)
    scores, ranked, charts = _coloured(state), ranking(state), _charts(state)
    notes = [
        CROWDED if skill.is_crowded(scores) else "",
        skill.skill_subtitle(scores),
        MEANINGS[ranked.score],
        REFERENCE if scores["reference"].any() else "",
    ]
    side = theme.html(f"{_ranking_table(scores, ranked)}{_warning(scores)}{theme.paragraphs(notes)}")
    grid = theme.charts(
        charts,
        columns={4: 2, 8: 4}.get(len(charts), 3),
        lowest=230,
        least=220 if len(charts) == 8 else 280,
        legend=False,
    )
    return theme.row(
        theme.column(grid, flex="1000 1 620px"), theme.column(side, flex="1 0 320px"), gap=30, flex=theme.FILL
    )


def numbers(state: State) -> downloads.Numbers:
    scores, ranked = _open(state), ranking(state)
    table = pd.DataFrame(
        {"model": scores["model"].values, "score": ranked.title, "value": ranked.values.values}
    )
    if ranked.intervals is not None:
        table[["low", "high"]] = ranked.intervals.values
    maps = None
    if _topic(state) == "maps":
        check_breakdowns(scores)
        maps = scores[["csi_map", "bias_map", "volume_bias_map"]].sel(model=[_model(state)])
    return downloads.Numbers(bool(scores.attrs["simulated"]), _charts(state), maps, {"ranking.csv": table})


def figure(state: State) -> Sheet:
    scores, model = _open(state), _model(state)
    match _topic(state):
        case "totals":
            return totals_skill_figure(scores, state.area, model)
        case "where":
            return breakdown_figure(scores, state.threshold, state.score, model)
        case "storms":
            return storm_skill_figure(scores, model)
        case "maps":
            atlas = _atlas(state)
            return atlas_sheet(atlas, marks.visible(state.catalogue.marks, atlas.grid), state.skill_zoom)
    return skill_figure(scores, state.threshold, state.score, model)


class Skill(Page):
    """Scores from `npm.verify`, as charts and maps; by default, those of the shipped model.

    `scores` picks one set of the catalogue's, `topic` what is shown, and `score` and `threshold` what is
    drawn. The parameters are those of `Page`.

    Examples
    --------
    >>> from workbench.views import Skill
    >>> page = Skill(score="pod", threshold=4)
    """

    label = "Skill"
    purpose = "How far to trust it"

    def controls(self) -> list[Any]:
        state = self.state

        def of_rates() -> bool:
            return state.topic not in ("totals", "storms") and skill.has_rain(_open(state))

        def in_charts() -> bool:
            return of_rates() and state.topic != "maps"

        def of_one_model() -> bool:
            return _topic(state) == "maps" or skill.is_crowded(_open(state))

        def models() -> dict[str, str]:
            return {name: name for name in _open(state)["model"].values.tolist()}

        def of_totals() -> bool:
            return state.topic == "totals" and odds.has_totals(_open(state))

        def thresholds() -> dict[str, Any]:
            if not skill.has_rain(scores := _open(state)):
                return {}
            options = {f"{rate:g}": float(rate) for rate in scores["threshold"].values}
            return {"options": options, "value": skill.nearest_threshold(scores, state.threshold)}

        def areas() -> dict[str, float]:
            return {f"{area:,.0f}": float(area) for area in _open(state).get("area", xr.DataArray([])).values}

        def area() -> float:
            return float(odds.at_area(_open(state), state.area)["area"])

        def choose_scores(name: str) -> None:
            state.param.update(scores=name, skill_zoom=None)

        names = {name: name for name in state.catalogue.scores}
        topics = controls.buttons(state, "Of", "topic", TOPICS)
        scores = controls.buttons(
            state, "Score", "score", {name: key for key, name in skill.SCORE_NAMES.items()}
        )
        rates = pn.widgets.RadioButtonGroup(**controls.style())
        controls.bind(rates, state, thresholds, partial(setattr, state, "threshold"))
        sizes = controls.select(state, "Area, km²", 100, areas, area, partial(setattr, state, "area"))
        model = controls.select(
            state, "Model", 140, models, partial(_model, state), partial(setattr, state, "scored")
        )
        return [
            controls.select(state, "Scores", 240, lambda: names, partial(_name, state), choose_scores),
            controls.shown_if(state, lambda: skill.has_rain(_open(state)), topics),
            controls.shown_if(state, in_charts, scores),
            controls.shown_if(state, of_rates, controls.labelled("Rate, mm/h", rates)),
            controls.shown_if(state, of_totals, sizes),
            controls.shown_if(state, of_one_model, model),
            self.downloads.buttons(
                lambda state: f"{downloads.plain_name(_name(state))}_{state.topic}", numbers, figure
            ),
        ]

    def body(self) -> Section:
        build = partial(_scores, self.state)
        self.charts = Section(
            self.state, build, follows=["skill_zoom"], height=560, flex=theme.FILL, first=True
        )
        return self.charts
