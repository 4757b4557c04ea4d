"""The adapted model's card, in Markdown: what it learnt from, how it scored, and where not to trust it."""

import datetime as dt
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from npm.adapt.days import CLEAR_DAYS, Day, count_roles, months_without_training, with_role
from npm.adapt.judgement import WHOLE_SAMPLE, clear_changes, judge
from npm.adapt.planning import Plan
from npm.nowcasters.card import ModelCard
from npm.nowcasters.readme import model_readme, public_text
from npm.support import markdown
from npm.support.dates import format_period
from npm.verification.summary import lead_span

MARKS = {1: " better", -1: " worse", 0: ""}


def _cells(table: pd.DataFrame) -> list[list[str]]:
    """Before, after and the change, for each row."""
    cells = []
    for row, clear in zip(table.to_dict("records"), clear_changes(table), strict=True):
        change = markdown.number(row["change"], "+.3f")
        if not np.isnan(row["change_low"]):
            change += f" ({row['change_low']:+.3f} to {row['change_high']:+.3f}){MARKS[clear]}"
        cells.append([markdown.number(row["before"]), markdown.number(row["after"]), change])
    return cells


def whole_sample_table(table: pd.DataFrame) -> str:
    whole = table[table["month"] == WHOLE_SAMPLE]
    rows = [[score, *cells] for score, cells in zip(whole["score"], _cells(whole), strict=True)]
    return markdown.table([["Score", "Before", "After", "Change (95% interval)"], *rows])


def _month_table(table: pd.DataFrame) -> str:
    """The lightest threshold and the CRPS. The CSV file has the rest."""
    months = table[table["month"] != WHOLE_SAMPLE]
    light, crps = (months[months["score"] == score] for score in table["score"].unique()[[0, -1]])
    rows = [[month, *a, *b] for month, a, b in zip(light["month"], _cells(light), _cells(crps), strict=True)]
    heading = [
        "Month",
        f"{light['score'].iloc[0]}: before",
        "after",
        "change",
        "CRPS: before",
        "after",
        "change",
    ]
    return markdown.table([heading, *rows])


def _sample_table(plan: Plan, days: Sequence[Day]) -> str:
    sources = (plan.images, plan.truth, plan.global_model)
    rows = [
        ["Region", f"{plan.box} (west, south, east, north), trained on {plan.images.box}"],
        ["Sources", public_text(", and ".join(source.name for source in sources if source))],
        ["Days", f"{count_roles(days)}, from {days[0].date} to {days[-1].dates[-1]}"],
        ["Left out", ", ".join(map(format_period, plan.leave_out)) or "nothing"],
        [
            "Training from random weights" if plan.is_new_model else "Fine-tuning",
            f"{plan.recipe.fine_tune.steps:,} steps",
        ],
    ]
    return markdown.table([["What", "Is"], *rows])


def _limits(plan: Plan, days: Sequence[Day]) -> str:
    limits = [
        f"Outside the box {plan.box}, and on images from another source than {plan.images.name}: neither was scored.",
        f"Rain that is rarer than the sample. It learnt from {len(with_role(days, 'training'))} day(s) that were "
        "drawn at random, and may have seen no flood.",
        "Wherever its truth is wrong, since it learnt that truth's errors and was scored against it.",
    ]
    if months := months_without_training(days):
        limits.insert(0, f"In {', '.join(months)}, of which it saw no day.")
    return "\n".join(f"- {limit}" for limit in limits)


def write_up(
    plan: Plan,
    days: Sequence[Day],
    passed_over: Mapping[dt.date, str],
    card: ModelCard,
    scores: xr.Dataset,
    table: pd.DataFrame,
) -> str:
    """The text of the model's README.md. `days` are those of the plan that could be had."""
    findings = [
        "## The sample that it was adapted on",
        _sample_table(plan, days),
        "## Before and after",
        f"Both models made {scores.attrs['forecasts']} forecast(s) on the {len(with_role(days, 'test'))} held-back "
        f"day(s). At least {CLEAR_DAYS} clear days part each of those from any that the model learnt from. Scores "
        f"are means of {lead_span(scores)}. A higher CSI is better, and a lower CRPS. "
        f"Intervals: {scores.attrs['intervals']}.",
        whole_sample_table(table),
        "## By month",
        _month_table(table),
        "A month rests on its own few days. Its interval, over blocks of 6 hours, does not show how far other days "
        "would differ, and one day is too few for an interval. n/a means that no such rain fell or was forecast. "
        "`changes.csv` has every threshold, and `scores.nc` every score.",
        "## Where not to trust it",
        _limits(plan, days),
    ]
    if passed_over:
        faults = (f"- {date}: {public_text(fault)}" for date, fault in sorted(passed_over.items()))
        findings += ["## Days that could not be had", "\n".join(faults)]
    summary = f"**{judge(table)[1]}** {public_text(scores.attrs['note'])}".strip()
    return model_readme(
        card, plan.start_from, title=f"A model adapted to {plan.box}", summary=summary, findings=findings
    )
