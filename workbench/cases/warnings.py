"""The warnings of a replay: which were right, which were missed, and how much notice they gave."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from npm.support.times import HOUR, format_time
from npm.totals.observed import ObservedAtPlaces
from workbench.cases.case import HOURS, Case
from workbench.display import captions

FINE_STEP = pd.Timedelta(minutes=10)  # of the time at which the threshold was reached


def is_warning(rows: pd.DataFrame, case: Case) -> pd.Series:
    """By the chance of the threshold. A model with no odds warns when its one total reaches it."""
    by_total = rows["chance"].isna() & (rows["forecast_mm"] >= case.warning_mm)
    return (rows["chance"] >= case.warning_chance) | by_total


def _best_truth(rows: pd.DataFrame, truths: Sequence[str]) -> str | None:
    """The one that covers most of the issue times. Radar is the better, where it reaches."""
    known = [truth for truth in truths if rows[f"{truth}_mm"].count()]
    return max(known, key=lambda truth: (rows[f"{truth}_mm"].count(), truth == "radar"), default=None)


def _outcomes(rows: pd.DataFrame, fell: pd.Series, case: Case) -> np.ndarray:
    """Each forecast is judged on its own six hours. A "warning" is one that there is no truth to judge."""
    warned, made = is_warning(rows, case), rows["forecast_mm"].notna()
    event, no_event = fell >= case.warning_mm, fell < case.warning_mm
    conditions = [~made, warned & event, warned & no_event, warned, event, no_event]
    return np.select(
        conditions, ["no forecast", "hit", "false alarm", "warning", "miss", "quiet"], "no warning"
    )


def _reached(observed: ObservedAtPlaces, place: int, start: pd.Timestamp, amount: float) -> pd.Timestamp:
    """When the rain since `start` first made `amount`, which it did within six hours."""
    ends = pd.date_range(start + FINE_STEP, start + HOURS * HOUR, freq=FINE_STEP)
    fell = pd.Series(observed.totals(start, ends)[:, place], ends)
    return pd.Timestamp((fell >= min(amount, fell.max())).idxmax())  # the sum in steps may round lower


def _counts(rows: pd.DataFrame, fell: pd.Series) -> dict[str, object]:
    outcome = rows["outcome"]
    warned = outcome.isin(["hit", "false alarm", "warning"])

    def judged(name: str) -> object:
        return (outcome == name).sum() if fell.notna().any() else pd.NA

    return {
        "issue_times": len(rows),
        "forecasts": rows["forecast_mm"].count(),
        "warnings": warned.sum(),
        "first_warning": rows["available"][warned].min(),
        "first_correct_warning": rows["available"][outcome == "hit"].min(),
        "hits": judged("hit"),
        "false_alarms": judged("false alarm"),
        "misses": judged("miss"),
        "unchecked_warnings": (outcome == "warning").sum(),
        "unchecked_times": fell.isna().sum(),
    }


def judge(
    case: Case, table: pd.DataFrame, observed: Mapping[str, ObservedAtPlaces]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`table` with the `truth` and the `outcome` of each row; and a summary for each place and window."""
    table, summary = table.assign(truth="absent", outcome=""), []
    for window in case.windows:
        for index, place in enumerate(case.places):
            chosen = (table["place"] == place.name) & table["issued"].between(window.start, window.end)
            rows = table[chosen]
            truth = _best_truth(rows, list(observed))
            fell = rows[f"{truth}_mm"] if truth else pd.Series(np.nan, rows.index)
            table.loc[chosen, "truth"] = truth or "absent"
            table.loc[chosen, "outcome"] = _outcomes(rows, fell, case)
            events = rows["issued"][fell >= case.warning_mm]
            reached = pd.NaT
            if truth and len(events):
                reached = _reached(observed[truth], index, events.iloc[0], case.warning_mm)
            where = {"place": place.name, "window_start": window.start, "window_end": window.issue_times[-1]}
            counts = _counts(table[chosen], fell)
            summary.append({**where, "truth": truth or "absent", **counts, "threshold_reached": reached})
    types = dict.fromkeys(["hits", "false_alarms", "misses"], "Int64")
    types |= dict.fromkeys(["first_warning", "first_correct_warning", "threshold_reached"], "M8[ns]")
    warnings = pd.DataFrame(summary).astype(types)
    notice = (warnings["threshold_reached"] - warnings["first_correct_warning"]) / HOUR
    return table, warnings.assign(notice_hours=notice.round(2))


def _what_was_said(row: pd.Series) -> str:
    if not row["forecasts"]:
        return "No forecast could be made, for lack of images."
    said = "No warning." if not row["warnings"] else f"First warning at {format_time(row['first_warning'])}."
    if row["forecasts"] < row["issue_times"]:
        return f"Only {row['forecasts']} of {row['issue_times']} issue times had a forecast. {said}"
    return said


def _what_fell(row: pd.Series, case: Case) -> str:
    truth = captions.truth_name(row["truth"], case.simulated)
    if pd.isna(row["threshold_reached"]):
        covered = " in the hours that it covers" if row["unchecked_times"] else ""
        return f"{truth} did not reach {case.warning_mm:g} mm{covered}."
    reached = f"{truth} reached {case.warning_mm:g} mm at {format_time(row['threshold_reached'])}"
    notice = row["notice_hours"]
    if pd.isna(notice):
        return f"{reached}, with no warning for it." if row["forecasts"] else f"{reached}."
    if notice < 0:
        return f"{reached}: the warning for it came {-notice:.1f} h too late."
    if row["first_correct_warning"] != row["first_warning"]:
        return f"{reached}: {notice:.1f} h of notice, from the first correct warning."
    return f"{reached}: {notice:.1f} h of notice."


def verdict(row: pd.Series, case: Case) -> str:
    """A row of `Replay.warnings`, in words."""
    window = captions.format_period(row["window_start"], row["window_end"])
    sentences = [f"Issued {window}.", _what_was_said(row)]
    if row["truth"] == "absent":
        return " ".join([*sentences, "Truth is absent, so nothing can be judged."])
    sentences.append(_what_fell(row, case))
    if judged := row["hits"] + row["false_alarms"]:
        sentences.append(f"False alarms: {row['false_alarms']} of {judged} warnings.")
    if due := row["hits"] + row["misses"]:
        sentences.append(f"Misses: {row['misses']} of {due} forecasts that should have warned.")
    if row["unchecked_warnings"]:
        sentences.append(f"Warnings with no truth to judge them: {row['unchecked_warnings']}.")
    return " ".join(sentences)
