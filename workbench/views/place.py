"""The numbers of the chosen place."""

from contextlib import suppress
from html import escape

import numpy as np
import pandas as pd

from npm.scenes.scene import rain_of
from npm.storms.bringing import storms_over
from npm.support.errors import NowcastError
from npm.support.numbers import format_chance
from npm.support.times import HOUR
from npm.totals.arrival import HEAVY_RAIN, is_worth_a_time
from npm.totals.table import chance_column
from workbench.display import captions
from workbench.display.charts.place import PlaceSeries, place_series
from workbench.display.marks import Mark
from workbench.fields.observed import truths_of
from workbench.state import State
from workbench.views import storms

PLACE = ("place", "point")  # the choices that make it


def series_of(state: State, mark: Mark | None = None) -> PlaceSeries:
    """At `mark`, or else at the state's chosen place."""
    scene, mark = state.scene(), mark or state.chosen_mark()
    observed = {truth: rain_of(scene, truth) for truth in truths_of(scene)}
    return state.cached(
        ("place", mark, state.amount_mm),
        lambda: place_series(state.forecast(), mark, observed, state.amount_mm, state.fallen()),
    )


def _figure(name: str, value: str, kind: str = "") -> str:
    return f'<div class="figure {kind}">{escape(name)}<b>{value}</b></div>'


def _mm(value: float) -> str:
    return "no data" if pd.isna(value) else f"{value:.1f} mm"


def forecast_figures(series: PlaceSeries, name: str, amount: float) -> str:
    """The total over the whole forecast, its range and the chance of `amount` mm."""
    last = series.table.iloc[-1]
    parts = [_figure(name, _mm(last["rain_mm"]))]
    if pd.notna(last["low_mm"]):
        parts.append(_figure("10-90% range", captions.format_range(last["low_mm"], last["high_mm"]), "minor"))
        parts.append(_figure(f"Chance of {amount:g} mm", format_chance(last[chance_column(amount)]), "minor"))
    elif pd.notna(last["rain_mm"]):
        parts.append('<div class="muted">No range: this forecast has no odds.</div>')
    if 0 < last["coverage"] < 0.995:
        parts.append(f'<div class="muted caution">Over the {last["coverage"]:.0%} of it that is known.</div>')
    if series.unseen:
        parts.append('<div class="muted caution">Unseen weather can reach it.</div>')
    return "".join(parts)


def fallen_before(state: State, series: PlaceSeries) -> str:
    """The rain that had fallen by the issue time. Pointing at it says where the figure comes from."""
    last = series.table.iloc[-1]
    if pd.isna(last.get("fallen_mm")):
        return ""
    sources = captions.sources_of_fallen(last["fallen_from"], captions.is_simulated(state.forecast()))
    name = f"{'Estimated' if 'estimate' in last['fallen_from'] else 'Fell'} in the {last['fallen_hours']:g} h before"
    return f'<div title="{escape(sources)}">{_figure(name, _mm(last["fallen_mm"]), "minor")}</div>'


def arrival(state: State, series: PlaceSeries) -> str:
    """When heavy rain would begin, if that is likely enough to matter; and its storm, if the storms are shown."""
    last = series.table.iloc[-1]
    if not is_worth_a_time(last["heavy_rain_chance"], last["onset_h"]):
        return ""
    likely, early, late = (
        f"{(state.issued + last[name] * HOUR).round('10min'):%H:%M}"
        for name in ("onset_h", "onset_early_h", "onset_late_h")
    )
    said = f"From {likely} UTC ({early} to {late})" if last["onset_late_h"] else "It has begun"
    if storms.KEY in state.maps:
        with suppress(NowcastError):
            onset = pd.DatetimeIndex([state.issued + last["onset_h"] * HOUR])
            (number,) = storms_over(np.array([state.chosen_mark().place.shape]), onset, state.storms())
            said += "" if pd.isna(number) else f", storm {number}"
    chance = _figure(f"Chance of {HEAVY_RAIN:g} mm/h", format_chance(last["heavy_rain_chance"]), "minor")
    return f'<div style="break-inside:avoid">{chance}<div class="muted">{said}.</div></div>'


def summary(state: State, series: PlaceSeries, forecasts: str, *, is_past: bool = True) -> str:
    """Where the place is, the markup `forecasts`, and what fell there, which is missed only if it `is_past`."""
    last = series.table.iloc[-1]
    fell = []
    for truth, name in series.truths.items():
        share = last[f"{truth}_coverage"]
        fell.append(
            _figure(f"{name}, over {share:.0%}" if 0 < share < 0.995 else name, _mm(last[f"{truth}_mm"]))
        )
    if is_past and not fell:
        fell.append('<div class="muted">Observed rain is absent.</div>')
    observed = "".join(fell)
    where = f"{captions.format_offset(last['hours'] * HOUR).lstrip('+')}, {state.chosen_mark().covers}"
    figures = forecasts + observed + fallen_before(state, series)
    return f'<div class="point"><div class="muted">{escape(where)}</div>{figures}</div>'
