"""`npm.verify`: every model, at every issue time, against observed rain."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from npm import __version__
from npm.forecasts.run import MAX_HOURS
from npm.geo.grid import METRES_PER_DEGREE
from npm.nowcasters.protocol import Fitted, Needs, Nowcaster, card_of, checksum_of, name_of, needs_of
from npm.nowcasters.registry import ModelLike, load_model
from npm.scenes.lists import Scenes, as_scenes
from npm.support.cluster import connect
from npm.support.errors import InputError
from npm.support.files import PathLike
from npm.support.progress import track
from npm.support.times import HOUR, TOLERANCE, TimeLike, parse_end, parse_time
from npm.verification.counts import Counts
from npm.verification.files import FORMAT_VERSION
from npm.verification.one_time import Job, score_time
from npm.verification.plan import RegionPlan, plan_regions
from npm.verification.scores import build_scores
from npm.verification.tally import Tally

SAVE_SECONDS = 5.0
MAX_LOCAL_THREADS = 4
LOCAL_CELLS = 4_000_000  # in the forecasts that local threads hold at once


def verify(
    scene: Scenes,
    models: ModelLike | Sequence[ModelLike] = ("npm", "persistence"),
    truth: str | None = None,
    *,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    hours: int = 6,
    device: str = "auto",
    scheduler: str | None = None,
    state: PathLike | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Score models on hourly forecasts, all at the same times and cells. Counts are pooled before dividing.

    Parameters
    ----------
    scene
        A scene, a list of scenes to pool, or paths.
    truth
        "imerg", "radar" or "other"; by default the first of these that a scene has.
    start, end
        The first and last issue time, inclusive. A bare date as `end` means all of that day.
    scheduler
        The address of a Dask scheduler, whose workers can read the same files. The default is local threads.
    state
        A file in which to keep the running sums. The same call resumes from it, and removes it when done.

    Returns
    -------
    The Dataset described in `npm.verification.scores`.
    """
    listed = list(models) if isinstance(models, list | tuple) else [models]
    if not listed:
        raise InputError("Name at least one model to verify.")
    if not isinstance(hours, Integral) or not 1 <= hours <= MAX_HOURS:
        raise InputError(f"Verification runs for 1 to {MAX_HOURS} whole hours, not {hours!r}.")
    given = [model for index, model in enumerate(listed) if model not in listed[:index]]
    nowcasters = [load_model(model, device) for model in given]
    period = (
        pd.Timestamp.min if start is None else parse_time(start),
        pd.Timestamp.max if end is None else parse_end(end),
    )
    plans = plan_regions(as_scenes(scene), nowcasters, truth, period, hours)
    todo = [(plan, issued) for plan in plans for issued in plan.issue_times]
    history = min(needs.offsets()[0] for needs in map(needs_of, nowcasters))

    def job(plan: RegionPlan, issued: pd.Timestamp) -> Job:
        around = slice(issued + history - TOLERANCE, issued + hours * HOUR + TOLERANCE)
        return Job(
            plan.images.sel(time=around),
            plan.observed.sel(time=around),
            plan.grid,
            issued,
            hours,
            given,
            device,
        )

    state_file = None if state is None else Path(state).expanduser()
    tally = Tally.resume(state_file, _fingerprint(plans, nowcasters, hours))
    with _executor(scheduler, plans, given) as (compute, width):
        batches = (todo[first : first + width] for first in range(tally.done, len(todo), width))
        results = (sums for batch in batches for sums in compute([job(*item) for item in batch]))
        saved_at = time.monotonic()
        for sums in track(results, "Verifying", len(todo), done=tally.done, progress=progress):
            tally.add(todo[tally.done][1], sums)
            if state_file and time.monotonic() - saved_at >= SAVE_SECONDS:
                tally.save(state_file)
                saved_at = time.monotonic()
    if state_file:
        state_file.unlink(missing_ok=True)
    if not tally.scored:
        raise InputError(
            f"None of the {len(todo)} issue times could be scored: images or observed rain are all missing."
        )
    return _scores(tally, todo, nowcasters, hours)


@contextmanager
def _executor(
    scheduler: str | None, plans: Sequence[RegionPlan], models: Sequence[ModelLike]
) -> Iterator[tuple[Callable[[list[Job]], Sequence[Counts | None]], int]]:
    """A function that scores a batch of jobs on Dask, and how many to give it at a time."""

    def compute(jobs: list[Job], **options: Any) -> Sequence[Counts | None]:
        # Bound methods keep Dask from taking the jobs apart, and from hashing their data.
        return dask.compute(*(dask.delayed(_Task(job).run, pure=False)() for job in jobs), **options)

    if scheduler is None:
        cells = max(plan.grid.nx * plan.grid.ny for plan in plans)
        threads = max(1, min(os.cpu_count() or 1, MAX_LOCAL_THREADS, LOCAL_CELLS // cells))
        if not all(isinstance(model, str | os.PathLike) for model in models):
            threads = 1  # a user's own object may not be safe to share
        yield (lambda jobs: compute(jobs, scheduler="threads", num_workers=threads)), 2 * threads
        return
    with connect(scheduler) as client:
        yield (lambda jobs: compute(jobs, scheduler=client)), 2 * max(1, sum(client.nthreads().values()))


class _Task:
    def __init__(self, job: Job) -> None:
        self.job = job

    def run(self) -> Counts | None:
        return score_time(self.job)


def _checksum(model: Nowcaster) -> str:
    card = card_of(model)
    return hashlib.sha256(card.model_dump_json().encode()).hexdigest() if card else ""


def _fingerprint(plans: Sequence[RegionPlan], models: Sequence[Nowcaster], hours: int) -> str:
    regions = [
        (p.grid, p.truth, p.truth_source, p.images.attrs.get("source"), p.issue_times.asi8.tolist())
        for p in plans
    ]
    described = (__version__, hours, regions, [(name_of(model), _checksum(model)) for model in models])
    return hashlib.sha256(repr(described).encode()).hexdigest()


def _unique_names(models: Sequence[Nowcaster]) -> list[str]:
    names = [name_of(model) for model in models]
    return [
        f"{name} ({names[:k].count(name) + 1})" if name in names[:k] else name for k, name in enumerate(names)
    ]


def _overlaps_training(
    model: Nowcaster, scored: Sequence[tuple[RegionPlan, pd.Timestamp]], hours: int
) -> bool:
    """Whether any input or target of a scored forecast lies on a day and in a place that the model learnt from."""
    span = pd.TimedeltaIndex([needs_of(model).offsets()[0], pd.Timedelta(0), hours * HOUR])
    return isinstance(model, Fitted) and any(
        model.has_seen(issued + span, plan.grid.bounds(), plan.simulated) for plan, issued in scored
    )


def _scores(
    tally: Tally, todo: Sequence[tuple[RegionPlan, pd.Timestamp]], models: Sequence[Nowcaster], hours: int
) -> xr.Dataset:
    stamps = sorted(tally.tables)
    times, tables = pd.DatetimeIndex(stamps), np.array([tally.tables[stamp] for stamp in stamps])
    scored = [todo[number] for number in tally.scored]
    first = scored[0][0]
    names = _unique_names(models)
    cell_km = first.grid.resolution * METRES_PER_DEGREE / 1000
    scores = build_scores(tally.sums, times, tables, names, Needs().leads(hours), cell_km)
    overlaps = [_overlaps_training(model, scored, hours) for model in models]
    notes = ["Simulated data: these scores say nothing of real skill."] if first.simulated else []
    if any(overlaps):
        notes.append(f"The period overlaps the training days of {', '.join(np.array(names)[overlaps])}.")
    return scores.assign_coords(
        reference=("model", [needs_of(model).past_rain for model in models]),
        overlaps_training=("model", overlaps),
        model_checksum=("model", [checksum_of(model) for model in models]),
    ).assign_attrs(
        title="Simulated verification" if first.simulated else "Verification",
        format_version=FORMAT_VERSION,
        software=f"npm-workbench {__version__}",
        truth=", ".join(sorted({plan.truth for plan, _ in scored})),
        regions="; ".join(dict.fromkeys(str(plan.grid.bounds()) for plan, _ in scored)),
        forecasts=len(scored),
        skipped=len(todo) - len(scored),
        first_issue_time=f"{times[0]:%Y-%m-%dT%H:%M}Z",
        last_issue_time=f"{times[-1]:%Y-%m-%dT%H:%M}Z",
        simulated=int(first.simulated),
        note=" ".join(notes),
    )
