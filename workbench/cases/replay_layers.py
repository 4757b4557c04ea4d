"""The maps of a replay. Their steps are issue times, where those of a forecast are leads."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from npm.support.times import HOUR
from workbench import layers
from workbench.cases.case import HOURS, Case
from workbench.cases.replay_run import ReplayRun
from workbench.display import captions, geography, scales
from workbench.display.scales import Scale
from workbench.layers import Layer

LONGEST_PERIOD = 72  # issue times on one timeline


def periods(case: Case) -> list[pd.DatetimeIndex]:
    """The issue times of each window. A long one comes in pieces."""
    windows = [window.issue_times for window in case.windows]
    return [times[k : k + LONGEST_PERIOD] for times in windows for k in range(0, len(times), LONGEST_PERIOD)]


def period_of(case: Case, issued: pd.Timestamp) -> pd.DatetimeIndex:
    return next(times for times in periods(case) if issued in times)


def valid_times(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The hours that at least one of these issue times forecasts."""
    return pd.date_range(times[0] + HOUR, times[-1] + HOURS * HOUR, freq="h")


def reaching(times: pd.DatetimeIndex, valid: pd.Timestamp) -> pd.DatetimeIndex:
    """The issue times that forecast the hour `valid`."""
    return times[(times < valid) & (times >= valid - HOURS * HOUR)]


def _stored_layer(
    run: ReplayRun,
    times: pd.DatetimeIndex,
    name: str,
    title: str,
    scale: Scale,
    notes: tuple[str, str],
    hour: Callable[[pd.Timestamp], int] | None = None,
) -> Layer:
    """The stored array `name` of each issue time. `notes` are for a step that has values, and one that has none.

    For a forecast, `hour` says which hour of it, from 0, is shown for an issue time.
    """
    values = np.full((len(times), *run.grid.shape), np.nan, "f4")
    unseen = np.zeros(values.shape, bool)
    said = []
    for step, issued in enumerate(times):
        stored = run.store.read(issued, name, "failure", *(["unseen"] if hour else []))
        if stored and name in stored:
            values[step] = stored[name][hour(issued)] if hour and stored[name].ndim == 3 else stored[name]
            if hour and "unseen" in stored:
                unseen[step] = stored["unseen"][hour(issued)]
        if stored is None:
            said.append("Still to come")
        elif hour and "failure" in stored:
            said.append("No forecast: an input image is missing")
        else:
            said.append(notes[1] if np.isnan(values[step]).all() else notes[0])
    return Layer(title, scale, values, said, unseen=unseen if hour else None)


def _last_hour(issued: pd.Timestamp) -> int:
    return HOURS - 1


def _what_fell(run: ReplayRun, times: pd.DatetimeIndex) -> list[Layer]:
    simulated = run.case.simulated
    if not run.truths:
        return [layers.absent_layer("Observed rain", scales.TOTAL, (len(times), *run.grid.shape))]
    notes = (f"{'simulated' if simulated else 'what fell'}, same six hours", "A frame is missing")
    return [
        replace(
            _stored_layer(
                run, times, f"{truth}_map", captions.truth_name(truth, simulated), scales.TOTAL, notes
            ),
            has_edge=truth == "radar",
        )
        for truth in run.truths
    ]


def approach_layers(run: ReplayRun, times: pd.DatetimeIndex) -> list[Layer]:
    """From each issue time: the chance of the threshold, and what then fell; if there is room, the total too."""
    title = f"Chance of {run.case.warning_mm:g} mm"
    notes = (
        "in a cell, next six hours" if run.result().has_odds else "no odds: yes or no",
        "A frame is missing",
    )
    chance = _stored_layer(run, times, "chance_map", title, scales.CHANCE, notes, _last_hour)
    shown = [replace(chance, values=100 * chance.values)]
    if geography.aspect(run.grid) < geography.WIDE and len(run.truths) < 2:
        notes = ("next six hours", "A frame is missing")
        shown.append(
            _stored_layer(run, times, "total_map", "Expected total", scales.TOTAL, notes, _last_hour)
        )
    return [*shown, *_what_fell(run, times)]


def converging_layers(run: ReplayRun, times: pd.DatetimeIndex, valid: pd.Timestamp) -> list[Layer]:
    """The rate at `valid` as each of `times` forecast it, beside what was observed then."""

    def hour(issued: pd.Timestamp) -> int:
        return int((valid - issued) / HOUR) - 1

    title = f"Forecast for {valid:%H:%M} UTC"
    rain = _stored_layer(run, times, "rain", title, scales.RAIN, ("", "No forecast for this hour"), hour)
    ahead = [note or f"made {hour(time) + 1} h ahead" for note, time in zip(rain.notes, times, strict=True)]
    shown = [replace(rain, notes=ahead)]
    for truth in run.truths or ["other"]:
        fell = layers.observed_at(run.scene, truth, pd.DatetimeIndex([valid]), run.grid)
        held = np.broadcast_to(fell.values, rain.values.shape)
        title = f"{fell.title} at {valid:%H:%M} UTC"
        shown.append(replace(fell, title=title, values=held, notes=list(fell.notes) * len(times)))
    return shown
