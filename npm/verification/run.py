"""`npm.verify`: every model, at every issue time, against what was observed."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import xarray as xr

from npm import __version__
from npm.geo.grid import Grid
from npm.nowcasters.protocol import DEFAULT_HOURS, Nowcaster
from npm.readers.gauges.read import read_gauge_rain
from npm.readers.gauges.sheets import is_table
from npm.scenes.fingerprint import scene_identity
from npm.scenes.lists import Scenes, as_scenes
from npm.support.errors import InputError, LimitError
from npm.support.files import PathLike, check_suffix
from npm.support.kept import Announce, Identity, hidden_beside, locked
from npm.support.numbers import positive_values
from npm.support.progress import Progress, track
from npm.support.quantities import THRESHOLDS
from npm.support.times import HOUR, TOLERANCE, TimeLike, parse_end, parse_time
from npm.totals.estimate_file import is_estimate
from npm.totals.footprints import Place
from npm.totals.places import places_from
from npm.verification.breakdowns import Breakdowns, map_lattice
from npm.verification.candidates import Candidate, Given, candidates, each_once, shared_leads
from npm.verification.estimate_scores import score_estimates
from npm.verification.files import SUFFIXES, save_scores
from npm.verification.headline import monthly_scores
from npm.verification.left_out import with_gauges_left_out
from npm.verification.marks import Issue, unique_names, with_marks
from npm.verification.one_time import Job
from npm.verification.plan import (
    RegionPlan,
    Wanted,
    plan_regions,
    scorable_leads,
    with_images,
    with_their_runs,
)
from npm.verification.scores import build_scores
from npm.verification.settings import MEMBERS, Settings
from npm.verification.tally import Tally
from npm.verification.truth import GaugeTruth
from npm.verification.workers import local_threads, scored, times_in_a_job

SAVE_SECONDS = 5.0
# Seconds. A save digests every model's weights, and a slower one is made that much more seldom.
QUICK_SAVE = 0.25
MAX_REGIONS = 5000


def verify(
    scene: Scenes | None,
    models: Given | Sequence[Given] = ("npm", "persistence"),
    truth: PathLike | xr.DataArray | None = None,
    *,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    hours: float | None = None,
    thresholds: float | Sequence[float] | None = None,
    areas: PathLike | Sequence[Place] | None = None,
    members: int = MEMBERS,
    by_month: bool = False,
    storms: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    output: PathLike | None = None,
    state: PathLike | None = None,
    progress: Progress = False,
    announce: Announce = print,
) -> xr.Dataset:
    """Score a forecast from each hour, for all models at the same times, leads and cells.

    Parameters
    ----------
    scene
        A scene, a list of scenes to pool, or paths. Stored forecasts need only the rain, and against gauges
        they need no scene.
    models
        Names, model folders, or objects with the nowcaster protocol. A hindcast, or the path to one, is
        scored without running its model again. So are another program's forecasts, as a path or a Dataset, and
        "gfs", which is downloaded. If one of them holds means over its steps, all are scored on such means.
    truth
        "imerg", "radar" or "other"; by default the first of these that a scene has. "images" scores only
        the forecast of the cloud, and is the default if there is no rain. Gauges are a .csv file, or
        what `npm.verification.read_gauge_rain` makes of one; each is then scored as a region.
    start, end
        The first and last issue time, inclusive. A bare date as `end` means all of that day.
    hours
        The longest lead: by default six hours, or as far as all the models go. Each lead that they share
        is scored, and the classical methods take the step of the others.
        With 0 the estimate from the images is scored, as `npm.verification.estimate_scores` describes. So it
        is for an estimate given as a model, and against gauges whose readings are longer than the forecasts.
    thresholds
        In mm/h; by default 1, 4 and 8. An event is rain at or above one.
    areas
        Regions to score one by one as well: a GIS file, or places from `npm.totals.read_places`.
    members
        How many to draw from a model with odds, for CRPS, ranks and ranges. With 0 it is scored as a single
        forecast, which is quicker. A model that returns its own members is otherwise scored on those.
    by_month
        Also give each mean over leads for each calendar month of the issue times, with its intervals.
    storms
        Also track the storms, and give their errors of position, size, rain and lifetime.
    device
        Where networks run.
    scheduler
        The address of a Dask scheduler, whose workers can read the same files. The default is local threads.
    output
        A .nc or .csv file to save the scores in. A run that is stopped then resumes.
    state
        Where to keep the running sums; by default a hidden file beside `output`. The same call on the same
        data resumes from it. It is removed once the scores are saved.
    progress
        True for a bar, or a function that takes how many issue times are done, and how many there are.
    announce
        Is told when a run resumes, or cannot.

    Returns
    -------
    The Dataset described in `npm.verification.scores`.

    Examples
    --------
    >>> scene = npm.simulate(hours=12, bbox=(60, -8, 64, -5))
    >>> scores = npm.verify(scene, ["persistence", "gpi"], thresholds=[0.5, 2.5])
    >>> scores["mean_csi"].dims
    ('model', 'threshold')
    """
    state_file = _state_file(state, output)
    wanted = _truth(truth)
    period = (
        pd.Timestamp.min if start is None else parse_time(start),
        pd.Timestamp.max if end is None else parse_end(end),
    )
    rates = None if thresholds is None else positive_values(thresholds, "A threshold, in mm/h,")
    if _asks_for_estimates(listed := each_once(models), wanted, hours):
        if areas is not None:
            raise InputError(
                "An estimate is scored over the whole map, or gauge by gauge. Cut it with a box."
            )
        scenes = [] if scene is None else as_scenes(scene)
        scores = score_estimates(scenes, listed, wanted, period, rates, device, progress)
        if output is not None:
            save_scores(scores, output)
        return scores

    scoring, note = candidates(listed, device), ""
    if isinstance(wanted, xr.DataArray):
        scoring, wanted, note = with_gauges_left_out(scoring, wanted)
    regions = _regions(areas, wanted)
    leads, means = shared_leads(scoring, hours), any(model.holds_means for model in scoring)
    settings = Settings(leads, THRESHOLDS if rates is None else rates, members, storms, means)
    needs_no_scene = any(model.stored for model in scoring) or all(model.outside for model in scoring)
    given = [] if scene is None and needs_no_scene else as_scenes([] if scene is None else scene)
    scenes = with_images(given, scoring, wanted)
    scoring = with_their_runs(scoring, scenes, period, settings.hours, progress)
    plans = plan_regions(scenes, scoring, wanted, period, settings.leads)
    if regions and plans[0].truth is None:
        raise InputError(
            "Areas are for scores of rain, and there is no observed rain. Cut the images with a box."
        )
    work = _Work(
        plans, scoring, replace(settings, leads=scorable_leads(plans, settings.leads)), regions, note
    )

    if state_file is None:
        return work.scores(work.finished(Tally(), scheduler, progress), by_month)
    result = Path(output or state_file)
    with locked(lock_file := state_file.with_name(f"{state_file.name}.lock"), result):
        identity = work.identity()
        tally = Tally.resume(state_file, identity, result, announce)

        def save() -> None:
            tally.save(state_file, identity.renewed(models=work.nowcasters))

        work.finished(tally, scheduler, progress, save)
        if not tally.scored:
            state_file.unlink(missing_ok=True)
        scores = work.scores(tally, by_month)
        if output is not None:
            save_scores(scores, output)
        state_file.unlink(missing_ok=True)
    lock_file.unlink(missing_ok=True)
    return scores


@dataclass(frozen=True)
class _Work:
    """One verification: which models, where, when and how."""

    plans: Sequence[RegionPlan]
    models: Sequence[Candidate]
    settings: Settings
    regions: Sequence[Place]
    note: str

    @cached_property
    def issues(self) -> list[Issue]:
        return [(plan, issued) for plan in self.plans for issued in plan.issue_times]

    @cached_property
    def lattice(self) -> Grid:
        return map_lattice([plan.grid for plan in self.plans])

    @property
    def nowcasters(self) -> list[Nowcaster]:
        return [model.nowcaster for model in self.models]

    def identity(self) -> Identity:
        truths = [plan.truth for plan in self.plans if plan.truth]
        settings = self.settings
        return Identity(
            release=__version__,
            files=[scene_identity(plan.scene) for plan in self.plans],
            truth=[truth.readings if isinstance(truth, GaugeTruth) else truth.name for truth in truths],
            models=self.nowcasters,
            issue_times=[plan.issue_times.asi8 for plan in self.plans],
            places=[(region.name, region.shape.wkb) for region in self.regions],
            options=(settings.leads.asi8, settings.thresholds, settings.members, settings.storms),
        )

    def finished(
        self, tally: Tally, scheduler: str | None, progress: Progress, save: Callable[[], None] = lambda: None
    ) -> Tally:
        """`tally`, with the issue times that it lacked. `save` is called every few seconds, and at the end."""
        threads = local_threads(self.models, max(plan.grid.nx * plan.grid.ny for plan in self.plans))
        each_time = scored(self._jobs(tally.done, scheduler, threads), scheduler, threads)
        save_at = time.monotonic() + SAVE_SECONDS
        for sums in track(each_time, "Verifying", len(self.issues), done=tally.done, progress=progress):
            tally.add(self.issues[tally.done][1], sums)
            if tally.done == len(self.issues) or time.monotonic() >= save_at:
                started = time.monotonic()
                save()
                now = time.monotonic()
                save_at = now + SAVE_SECONDS * max(1, (now - started) / QUICK_SAVE)
        return tally

    def _jobs(self, skip: int, scheduler: str | None, threads: int) -> Iterator[Job]:
        """The jobs of the issue times after the first `skip`."""
        # An hour more, for a mean of rain whose period began before the first image.
        history = max(model.needs.looks_back for model in self.models) + HOUR + TOLERANCE
        for plan in self.plans:
            groups = Breakdowns.of(plan.truth, self.lattice, self.regions) if plan.truth else None
            size = times_in_a_job(len(plan.issue_times), scheduler, threads)
            for first in range(skip, len(plan.issue_times), size):
                times = plan.issue_times[first : first + size]
                span = (times[0] - history, times[-1] + self.settings.leads[-1] + TOLERANCE)
                truth = plan.truth.around(*span) if plan.truth else None
                models = [model.only(times) for model in self.models]
                yield Job(plan.inputs.around(*span), plan.grid, truth, groups, times, self.settings, models)
            skip = max(0, skip - len(plan.issue_times))

    def scores(self, tally: Tally, by_month: bool) -> xr.Dataset:
        if not tally.scored:
            lacking = (
                "observed rain is all missing" if self.plans[0].truth else "no model forecasts the images"
            )
            raise InputError(
                f"None of the {len(self.issues)} issue times could be scored: images are missing, or {lacking}."
            )
        scores = build_scores(
            tally.sums,
            *tally.by_time(),
            models=unique_names([model.name for model in self.models]),
            settings=self.settings,
            grid=self.plans[0].grid,
            lattice=self.lattice,
            regions=[region.name for region in self.regions],
        )
        if by_month:
            monthly, months = monthly_scores(*tally.by_time())
            scores = scores.assign_coords(issue_month=months).assign(monthly)
        if "members" in tally.sums:
            scores.coords["members"] = ("model", tally.sums["members"] // len(tally.scored))
        issues = [self.issues[number] for number in tally.scored]
        return with_marks(scores, issues, len(self.issues) - len(issues), self.models, self.note)


def _asks_for_estimates(models: Sequence[Given], truth: Wanted, hours: float | None) -> bool:
    if hours == 0 or any(map(is_estimate, models)):
        return True
    return isinstance(truth, xr.DataArray) and truth["period"].values.max() > (hours or DEFAULT_HOURS) * HOUR


def _state_file(state: PathLike | None, output: PathLike | None) -> Path | None:
    if output is not None:
        check_suffix(output, *SUFFIXES)
        state = state or hidden_beside(Path(output), "state")
    return None if state is None else Path(state).expanduser()


def _truth(truth: PathLike | xr.DataArray | None) -> Wanted:
    if isinstance(truth, xr.DataArray):
        if not {"time", "station", "period", "longitude", "latitude"} <= set(truth.coords):
            raise InputError(
                "An array given as the truth is gauges, from `npm.verification.read_gauge_rain`."
            )
        return truth
    if truth is not None and is_table(truth):
        return read_gauge_rain(truth)
    return None if truth is None else os.fspath(truth)


def _regions(areas: PathLike | Sequence[Place] | None, truth: Wanted) -> list[Place]:
    """The places that are scored one by one."""
    regions = places_from(areas)
    if isinstance(truth, xr.DataArray):
        if regions:
            raise InputError(
                "Gauges are scored one by one, and take no areas. Give their positions as --stations."
            )
        columns = (truth[name].values.tolist() for name in ("station", "longitude", "latitude"))
        regions = list(map(Place.around, *columns))
    if len(regions) > MAX_REGIONS:
        raise LimitError(f"There are {len(regions):,} places to score; the limit is {MAX_REGIONS:,}.")
    return regions
