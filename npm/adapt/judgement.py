"""Before and after on the held-back days, by month, and whether the difference is more than chance."""

import calendar
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

Verdict = Literal["better", "mixed", "no better", "worse"]

WHOLE_SAMPLE = "all"  # in the column `month`
CRPS = "CRPS, mm/h"  # the one score that is better when it is lower
BEFORE, AFTER = 0, 1  # along `model`


def _rows(scores: xr.Dataset, month: str, ending: str) -> list[dict[str, object]]:
    def row(score: str, name: str, chosen: xr.Dataset) -> dict[str, object]:
        values = chosen[f"{name}{ending}"].values
        low, high = chosen[f"{name}_difference{ending}_interval"].isel(model=AFTER, rival=BEFORE).values
        change = {"change": values[AFTER] - values[BEFORE], "change_low": low, "change_high": high}
        return {"month": month, "score": score, "before": values[BEFORE], "after": values[AFTER], **change}

    rates = scores["threshold"].values
    rows = [row(f"CSI, {rate:g} mm/h", "mean_csi", scores.sel(threshold=rate)) for rate in rates]
    return [*rows, row(CRPS, "mean_crps", scores)]


def changes_table(scores: xr.Dataset) -> pd.DataFrame:
    """A row for each score, over the whole sample and then in each month, with the 95% interval of its change.

    Parameters
    ----------
    scores
        Of the starting model and then the adapted one, from `npm.verify(..., by_month=True)`.
    """
    rows = _rows(scores, WHOLE_SAMPLE, "")
    for month in scores["issue_month"].values:
        rows += _rows(scores.sel(issue_month=month), calendar.month_abbr[month], "_by_issue_month")
    return pd.DataFrame(rows)


def clear_changes(table: pd.DataFrame) -> pd.Series:
    """For each row, 1 if its whole interval is a gain, -1 if it is a loss, and else 0."""
    direction = (table["change_low"] > 0).astype(int) - (table["change_high"] < 0).astype(int)
    return direction * np.where(table["score"] == CRPS, -1, 1)


def judge(table: pd.DataFrame) -> tuple[Verdict, str]:
    """The verdict on the whole sample, and a sentence or two that give it."""
    whole = table[table["month"] == WHOLE_SAMPLE]
    clear = clear_changes(whole)
    gains, losses = ("; ".join(whole["score"][clear == sign]) for sign in (1, -1))
    keep = "Keep to the starting model, or adapt again with more days."
    if gains and losses:
        return (
            "mixed",
            f"The result is mixed: the adapted model is better in ({gains}) and worse in ({losses}).",
        )
    if gains:
        return "better", f"The adapted model is better on the held-back days: clearly so in {gains}."
    if losses:
        return "worse", f"The adapted model is no better. It is clearly worse in {losses}. {keep}"
    why = "too few were scored to tell" if whole["change_low"].isna().all() else "every change may be chance"
    return "no better", f"The adapted model is no better, as far as the held-back days show: {why}. {keep}"
