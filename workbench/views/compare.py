"""Compare: the forecast beside what was observed, and beside its rivals."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from html import escape
from typing import Any

import pandas as pd
import panel as pn
import xarray as xr

from npm.forecasts.amounts import MEANS, on_one_footing
from npm.forecasts.members import has_members
from npm.scenes.scene import rain_of
from npm.support.errors import NowcastError
from workbench import layers
from workbench.comparison import Entrant, mean_over_leads, rival_scores, with_rivals
from workbench.display import captions
from workbench.display.charts.chart import Chart, Line, colour_of, hour_ticks
from workbench.display.charts.skill import best_of
from workbench.fields.layer import Layer
from workbench.fields.observed import truths_of
from workbench.figures import view_figure
from workbench.figures.sheet import Sheet
from workbench.player import Room
from workbench.player.frames import Packed
from workbench.state import SAVED, State
from workbench.views import controls, downloads, maps, place, theme
from workbench.views.page import Page
from workbench.views.section import Change, InPlace, Section

SIDE = 290  # pixels
SCORES = {"csi": "CSI", "pod": "POD", "far": "FAR", "bias": "Bias"}
MARKS = {
    "reference": "A reference starts from the truth itself, which is not known in time.",
    "flattered": "A flattered model was handed the past of the rain that it is scored against.",
}
OVER_STEPS = "One model gives rain over periods, so every rate is the mean of its step."
SAMPLE = "Each score is the mean over the leads, as in nowcast verify. One forecast is a small sample."


def _models(state: State) -> dict[str, State]:
    """The state of the chosen model and those of the second and the third, by the names to show."""
    states = [state, *(state.rival(name) for name in (state.second, state.third) if name)]
    return {
        f"{own.forecast().attrs['model']}, as saved" if own.model_name == SAVED else own.model_name: own
        for own in states
    }


def _amounts(state: State, name: str) -> Layer:
    """A model's total, or its chance, whichever is chosen."""
    if state.field == "chance":
        return state.total_chance().titled(f"{name}: chance of {state.amount_mm:g} mm")
    return layers.total_layer(state.forecast()).titled(f"Forecast by {name}")


def _observed_rates(state: State, scored: xr.Dataset, truth: str) -> Layer:
    """`scored` is the state's forecast as it is scored, which may be as means over its steps."""
    if not scored.attrs.get(MEANS):
        return state.observed(truth)
    return layers.onto(layers.observed_layer(scored, state.scene(), truth), scored, state.forecast())


def _shows_member(state: State) -> bool:
    return has_members(state.forecast()) and len(_models(state)) == 1 and state.field != "chance"


def compare_layers(state: State) -> list[Layer]:
    """The forecasts; the difference of two, or a member of one; what fell; and each forecast's outcome."""
    models, forecast = _models(state), state.forecast()
    scored = on_one_footing([own.forecast() for own in models.values()])
    rates = {
        name: layers.onto(layers.rain_layer(own), own, forecast)
        for name, own in zip(models, scored, strict=True)
    }
    if state.field == "rate":
        shown = [rain.titled(f"Forecast by {name}") for name, rain in rates.items()]
    else:
        shown = [layers.onto(_amounts(own, name), own.forecast(), forecast) for name, own in models.items()]
    if len(shown) == 2:
        shown.append(layers.difference_layer(shown[0], shown[1], " minus ".join(reversed(models))))
    elif _shows_member(state):
        shown.append(layers.member_layer(forecast, state.member, state.field))
    elif has_members(forecast) and len(shown) == 1:
        shown.append(layers.total_layer(forecast))
    observed_rates = cache(partial(_observed_rates, state, scored[0]))
    observed: Callable[[str], Layer] = observed_rates if state.field == "rate" else state.observed_total
    if (truth := state.truth_in_use) is None:
        return shown
    outcomes = [
        layers.outcome_layer(rain, observed_rates(truth), state.threshold, name)
        for name, rain in rates.items()
    ]
    truths = truths_of(state.scene())
    if len(models) < 3:
        return [*shown, *map(observed, truths), *outcomes]
    # In rows of four, each outcome lies under its forecast.
    return [*shown, observed(truth), *outcomes, *(observed(other) for other in truths if other != truth)]


def _columns(state: State) -> int | None:
    return 3 + bool(state.truth_in_use) if len(_models(state)) == 3 else None


def _packed(state: State) -> Packed:
    return maps.packed_layers(state, compare_layers)


def _entrant(state: State, model: str) -> Entrant:
    own = state.rival(model)
    return Entrant(own.forecast(), own.nowcaster())


def _scores(state: State) -> pd.DataFrame | None:
    """The rows at the chosen threshold. None if no rain was observed in the forecast's hours."""
    truth = state.truth_in_use
    if truth is None or state.observed(truth).empty()[state.forecast().sizes["past"] :].all():
        return None
    chosen = {name: _entrant(state, own.model_name) for name, own in _models(state).items()}
    entrants = with_rivals(chosen, partial(_entrant, state))
    return rival_scores(entrants, rain_of(state.scene(), truth), [state.threshold], truth=truth)


def _score_chart(state: State, scores: pd.DataFrame) -> Chart:
    lines = [
        Line(str(model), own["lead_hours"], own["csi"], colour_of(index))
        for index, (model, own) in enumerate(scores.groupby("model", sort=False))
    ]
    title = f"CSI at {state.threshold:g} mm/h against {state.observed(state.truth_in_use or '').title}"
    return Chart(title, lines, "Lead, hours", hour_ticks(lines[0].x), absent="No rain reached this threshold")


def _marks(scores: pd.DataFrame) -> dict[str, str]:
    """For each model that was handed the truth, the word for that. A reference is called no more."""
    return {
        model: mark for mark in reversed(MARKS) if mark in scores for model in scores["model"][scores[mark]]
    }


def score_table(scores: pd.DataFrame, threshold: float) -> str:
    """The means over the leads, as HTML. The best of each score is bold, of the models that carry no mark."""
    table, marks = mean_over_leads(scores, threshold), _marks(scores)
    best = {score: best_of(table[score].mask(table.index.isin(list(marks))), score) for score in SCORES}
    rows = []
    for index, (model, own) in enumerate(table.iterrows()):
        mark = f" <small>({marks[str(model)]})</small>" if model in marks else ""
        cells = "".join(theme.score_cell(own[score], best[score][index]) for score in SCORES)
        rows.append(f"<td>{escape(str(model))}{mark}</td>{cells}")
    return theme.table(["Mean of leads", *SCORES.values()], rows)


def _score_card(state: State) -> Any:
    if (scores := _scores(state)) is None:
        return theme.html('<h2>No scores</h2><p class="muted">Observed rain is absent for these hours.</p>')
    seen = scores["model"][scores["overlaps_training"]].unique()
    notes = [f"Trained on this day: {', '.join(seen)}. {SAMPLE}" if len(seen) else SAMPLE]
    if any(own.forecast().attrs.get(MEANS) for own in _models(state).values()):
        notes.append(OVER_STEPS)
    notes.append(" ".join(words for mark, words in MARKS.items() if mark in _marks(scores).values()))
    return theme.column(
        theme.charts([_score_chart(state, scores)], columns=1, lowest=165),
        theme.html(score_table(scores, state.threshold) + theme.paragraphs(notes)),
        flex=theme.FILL,
    )


def _place_summary(state: State) -> pn.pane.HTML:
    figures = [
        place.forecast_figures(place.series_of(own, state.chosen_mark()), name, state.amount_mm)
        for name, own in _models(state).items()
    ]
    return theme.html(place.summary(state, place.series_of(state), "".join(figures)))


def numbers(state: State) -> downloads.Numbers:
    models, scores = _models(state), _scores(state)
    tables = {
        "place.csv": pd.concat([place.series_of(own, state.chosen_mark()).table for own in models.values()])
    }
    if scores is not None:
        tables |= {"scores.csv": scores, "means.csv": mean_over_leads(scores, state.threshold).reset_index()}
    return downloads.Numbers(
        captions.is_simulated(state.forecast()),
        [] if scores is None else [_score_chart(state, scores)],
        downloads.forecast_maps(compare_layers(state), state.forecast()),
        tables,
        {f"forecast-{downloads.plain_name(name)}.nc": own.forecast() for name, own in models.items()},
    )


def figure(state: State) -> Sheet:
    shown = compare_layers(state)
    return view_figure(
        state.forecast(),
        shown,
        maps.opening_lead(state, shown),
        state.subject.case,
        columns=_columns(state),
        places=state.marks(),
        zoom=state.zoom,
        footnote=captions.limits(*(own.forecast() for own in _models(state).values())),
    )


def _amended(snapshot: State, shown: maps.Maps) -> Change:
    return maps.amendment(shown, _packed(snapshot), snapshot.chosen_mark())


def _truth_select(state: State, snapshot: State) -> Any:
    """It lists the truths that the scene has. That means opening it, so a section builds this."""
    with suppress(NowcastError):  # the maps say what is wrong
        names = {captions.TRUTH_NAMES[truth]: truth for truth in truths_of(snapshot.scene())}
        if truth := snapshot.truth_in_use:
            shown = captions.TRUTH_NAMES[truth]
            widget = pn.widgets.Select(
                label="Score against", options=list(names), value=shown, width=90, **controls.style()
            )
            widget.param.watch(lambda event: setattr(state, "truth", names[event.new]), "value")
            return widget
    return theme.html("")


class Compare(Page):
    """Up to three forecasts beside what fell, with their hits, misses, false alarms and scores.

    `second` and `third` name the other models, `field` what is mapped, and `truth` what is scored against.
    The parameters are those of `Page`.

    Examples
    --------
    >>> from workbench.views import Compare
    >>> from workbench.catalogue import Catalogue
    >>> from workbench.state import State
    >>> state = State(Catalogue([npm.simulate(hours=12, bbox=(60, -8, 64, -5))]))
    >>> page = Compare(state, model="gpi", second="advection", field="total")
    """

    label = "Compare"
    purpose = "The forecast beside what fell"

    def controls(self) -> list[Any]:
        state = self.state
        self.truths = Section(state, partial(_truth_select, state), height=46, flex="0 0 90px")
        self.stepper = controls.member_stepper(state)
        fields = {"Rate": "rate", "Total": "total", "Chance": "chance"}

        def others() -> dict[str, str]:
            return {"None": "", **controls.model_options(state)}

        choices = controls.forecast_choices(state)
        choices[0].width = 160
        third = controls.choice(state, "Third model", "third", 105, others)
        return [
            *choices,
            controls.choice(state, "Second model", "second", 105, others),
            controls.shown_if(state, lambda: bool(state.second or state.third), third),
            controls.buttons(state, "Show", "field", fields),
            self.stepper,
            controls.shown_if(state, lambda: state.field == "chance", controls.amount_input(state)),
            controls.threshold_buttons(state),
            self.truths,
            self.downloads.buttons(
                lambda state: f"{downloads.forecast_name(state)}_compare", numbers, figure
            ),
        ]

    def body(self) -> pn.Row:
        state = self.state
        self.maps = Section(
            state,
            self._maps,
            follows=("lead", "zoom"),
            in_place=InPlace(("member", *place.PLACE), _amended),
            height=560,
            first=True,
            then=self._offer_members,
        )

        def arrange() -> dict[str, Any]:
            """The maps of three models take the whole width, and the scores go under them."""
            return {
                "stylesheets": [
                    theme.flex_css("1 1 100%" if state.second and state.third else "1000 1 620px")
                ]
            }

        controls.bind(self.maps.box, state, arrange)
        self.scores = Section(state, _score_card, height=300, flex=f"2 0 {SIDE}px")
        self.point = Section(state, _place_summary, height=90)
        at_place = theme.column(
            controls.place_select(state, SIDE), self.point, flex=f"1 0 {SIDE}px", gap="4px"
        )
        side = theme.row(self.scores, at_place, gap=30, flex=f"1 0 {SIDE}px")
        return theme.row(self.maps, side, gap=22, flex=theme.FILL)

    def _offer_members(self, shown: maps.Maps) -> None:
        self.stepper.visible = any(item.frames.title.startswith("Member") for item in shown.player.maps)

    def _maps(self, snapshot: State) -> maps.Maps:
        scene = snapshot.scene()
        edge = "The orange line is the edge of radar coverage." if "radar" in scene.children else ""
        models = _models(snapshot)
        shown = maps.forecast_maps(
            self.state,
            snapshot,
            _packed(snapshot),
            [own.forecast() for own in models.values()],
            f"{edge} {scene.attrs.get('notes', '')}".strip(),
            places=snapshot.marks(),
            room=Room(40 if len(models) == 3 else SIDE + 62, 196),
            columns=_columns(snapshot),
        )
        shown.pick_on_click(snapshot.chosen_mark())
        return shown
