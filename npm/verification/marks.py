"""What a reader of scores must know about them: which models, which days, and what to beware of."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from npm import __version__
from npm.forecasts.stacks import learnt_from
from npm.support.times import HOUR
from npm.totals.clock import LONGEST_PERIOD
from npm.verification.candidates import Candidate
from npm.verification.files import FORMAT_VERSION
from npm.verification.outcomes import Outcomes
from npm.verification.plan import IMAGES, RegionPlan
from npm.verification.truth import GaugeTruth

MAX_LISTED_SPANS = 4
Issue = tuple[RegionPlan, pd.Timestamp]  # one forecast: where and when


def unique_names(given: Sequence[str]) -> list[str]:
    names: list[str] = []
    for index, name in enumerate(given):
        earlier = given[:index].count(name)
        names.append(f"{name} ({earlier + 1})" if earlier else name)
    return names


def with_marks(
    scores: xr.Dataset, scored: Sequence[Issue], skipped: int, models: Sequence[Candidate], note: str
) -> xr.Dataset:
    """`scores` with its attributes, and the marks along `model`."""
    times = pd.DatetimeIndex(sorted(issued for _, issued in scored))
    first_plan = scored[0][0]
    simulated = first_plan.simulated or any(model.outside.runs.simulated for model in models if model.outside)
    hours = scores.indexes["lead"][-1] / HOUR
    overlaps = [
        any(
            learnt_from(model.only([issued]).nowcaster, issued, hours, plan.grid, plan.simulated)
            for plan, issued in scored
        )
        for model in models
    ]
    flattered = [any(_reads_its_truth(model, plan) for plan, _ in scored) for model in models]
    notes = [note] if note else []
    if simulated:
        notes.append("Simulated data: these scores say nothing of real skill.")
    if first_plan.truth is None:
        notes.append("With no observed rain, only the forecast of the cloud is scored.")
    leads, named = scores.indexes["lead"], dict(zip(scores.indexes["model"], models, strict=True))
    if finer := [name for name, model in named.items() if hours * 60 // model.scored_step > len(leads)]:
        notes.append(
            f"Some leads of {', '.join(finer)} are left out: another model, or the truth, lacks them."
        )
    notes += _outside_notes(named)
    gauges = [plan.truth for plan, _ in scored if isinstance(plan.truth, GaugeTruth)]
    if gauges:
        notes += _gauge_notes(scores, gauges[0].period)
    if any(overlaps):
        notes.append(
            f"The period overlaps the training days of {', '.join(scores['model'].values[overlaps])}."
        )
    if any(flattered):
        notes.append(
            "Scored against the product that they take as past rain, or are corrected by, which flatters them: "
            f"{', '.join(scores['model'].values[flattered])}."
        )
    return scores.assign_coords(
        reference=("model", [model.needs.reference for model in models]),
        outside=("model", [model.outside is not None for model in models]),
        flattered=("model", flattered),
        overlaps_training=("model", overlaps),
        model_checksum=("model", [model.checksum for model in models]),
        model=scores["model"].assign_attrs(simulated=int(simulated)),  # it stays on a lone score
    ).assign_attrs(
        title="Simulated verification" if simulated else "Verification",
        format_version=FORMAT_VERSION,
        software=f"npm-workbench {__version__}",
        truth=", ".join(sorted({plan.truth.name if plan.truth else IMAGES for plan, _ in scored})),
        regions="; ".join(dict.fromkeys(str(plan.grid.bounds()) for plan, _ in scored)),
        forecasts=len(scored),
        skipped=skipped,
        first_issue_time=f"{times[0]:%Y-%m-%dT%H:%M}Z",
        last_issue_time=f"{times[-1]:%Y-%m-%dT%H:%M}Z",
        days=_days(times),
        simulated=int(simulated),
        note=" ".join(notes),
    )


def _outside_notes(models: Mapping[str, Candidate]) -> list[str]:
    notes = [
        f"A run of {name} counts from {model.outside.runs.arrival_in_words}."
        for name, model in models.items()
        if model.outside
    ]
    if with_means := [name for name, model in models.items() if model.holds_means]:
        notes.append(
            f"{with_means[0]} gives rain over periods, so every rate, observed or forecast, is the mean since the "
            "lead before."
        )
    return notes


def _reads_its_truth(model: Candidate, plan: RegionPlan) -> bool:
    return plan.truth is not None and plan.truth.name in model.observations(plan.inputs)


def _gauge_notes(scores: xr.Dataset, period: pd.Timedelta) -> list[str]:
    notes = [
        f"Each gauge's amounts over {period / HOUR:g} h are set against the mean of the cell that holds it."
    ]
    if period > LONGEST_PERIOD:
        notes.append(
            "Over more than an hour they score only totals, from the issue times at which a period starts."
        )
    rates = sum(scores[f"{name}_by_region"].sum(["model", "lead", "threshold"]) for name in Outcomes._fields)
    cases = rates + scores["total_count_by_region"].sum(["model", "lead"])
    if unused := scores["region"].values[cases == 0].tolist():
        notes.append(f"{len(unused)} off the map or with no reading in the period: {', '.join(unused[:10])}.")
    return notes


def _days(times: pd.DatetimeIndex) -> str:
    """Such as "3 days: 2016-08-04, 2019-12-30 to 2019-12-31"."""
    days = np.unique(times.to_numpy().astype("M8[D]"))
    if len(days) == 1:
        return str(days[0])
    spans = np.split(days, np.flatnonzero(np.diff(days) > np.timedelta64(1, "D")) + 1)
    if len(spans) > MAX_LISTED_SPANS:
        return f"{len(days)} days between {days[0]} and {days[-1]}"
    listed = [str(span[0]) if len(span) == 1 else f"{span[0]} to {span[-1]}" for span in spans]
    return f"{len(days)} days: {', '.join(listed)}"
