"""`npm.hindcast`: a period of forecasts, kept so that they need not be made again."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pandas as pd
import xarray as xr
from pydantic import ByteSize
from zarr.storage import MemoryStore

from npm import __version__
from npm.forecasts import hindcast_store as stores
from npm.forecasts.hindcast_draft import Draft, drafting, finished_part
from npm.forecasts.hindcast_store import IssueRecord, Store
from npm.forecasts.inputs import complete_issue_times
from npm.forecasts.members import check_members, draw_members
from npm.forecasts.run import ModelInputs
from npm.forecasts.stacks import learnt_from
from npm.geo.grid import Grid
from npm.nowcasters.hub import pinned
from npm.nowcasters.protocol import Nowcaster, needs_of
from npm.nowcasters.registry import ModelLike, load_model
from npm.scenes.fingerprint import scene_identity
from npm.scenes.runs import between
from npm.scenes.scene import describe, images_of
from npm.support.cluster import connect
from npm.support.errors import InputError, MissingFrameError
from npm.support.files import PathLike, check_suffix
from npm.support.kept import Announce, Identity
from npm.support.numbers import parse_duration
from npm.support.progress import Progress, track
from npm.support.times import (
    HOUR,
    TOLERANCE,
    TimeLike,
    format_time,
    match_times,
    parse_end,
    parse_time,
    shortest_step,
)

TIMES_IN_A_TASK = 12  # on a cluster; neighbours share their frames


def hindcast(
    scene: xr.DataTree,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    every: str | pd.Timedelta = "1h",
    model: ModelLike = "npm",
    output: PathLike | None = None,
    *,
    hours: float | None = None,
    members: int = 0,
    seed: int = 0,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = False,
    announce: Announce = print,
) -> xr.Dataset:
    """Forecast from each issue time of a period.

    Parameters
    ----------
    scene
        From `npm.open_scene`.
    start, end
        The first and last issue time, inclusive; by default as far as the images allow. A bare date as
        `end` means all of that day.
    every
        The step between issue times, such as "30min". Each is the time of an image.
    model, hours, members, seed, device
        As for `npm.forecast`.
    output
        A .zarr folder. Memory then does not grow with the period, a run that is stopped resumes, and one
        that is already done is checked, and mended if it is damaged. With None, the forecasts are held
        compressed in memory.
    scheduler
        The address of a Dask scheduler, whose workers can read the same files and write to `output`.
    progress
        True for a bar, or a function that takes how many issue times are done, and how many there are.
    announce
        Is told how much disk is needed, when a run resumes or cannot, and of issue times that lack an input frame.

    Returns
    -------
    A lazy forecast with a first dimension `init_time`. Along it, `made` is False where an input frame was
    missing, and the fields are NaN there; `limits` and `repairs` are those of each forecast.

    Examples
    --------
    >>> scene = npm.simulate(hours=12, bbox=(60, -8, 64, -5))
    >>> past = npm.hindcast(scene, "2030-07-15T05:00", "2030-07-15T07:00", model="advection", output="past.zarr")
    Going by its first forecast, the hindcast needs about ...
    >>> past["total"].dims, past.sizes["init_time"]
    (('init_time', 'lead', 'y', 'x'), 3)
    """
    check_members(members, seed)
    if output is not None:
        check_suffix(output, ".zarr")
    elif scheduler:
        raise InputError(
            "On a cluster a hindcast needs an output: a .zarr folder that the workers can write."
        )
    model = pinned(model)
    nowcaster = load_model(model, device)
    leads = needs_of(nowcaster).leads(hours)
    times = _issue_times(scene, nowcaster, start, end, parse_duration(every, "the step between issue times"))
    identity = Identity(
        release=__version__,
        files=scene_identity(scene),
        model=nowcaster,
        issue_times=times.asi8,
        options=(leads.asi8, int(members), int(seed)),
    )
    work = _Work(scene, model, times, leads[-1] / HOUR, members, seed, device, identity)

    store: Store = MemoryStore() if output is None else Path(output).expanduser().absolute()
    if output is None:
        _complete(Draft(store), work, scheduler, progress, announce)
    elif (kept := finished_part(store, identity, announce)) and len(kept.records) == len(times):
        announce(f"{output} already holds this hindcast.")
    else:
        if kept:
            announce(f"{output} is damaged at {len(times) - len(kept.records)} issue time(s): mending it.")
        with drafting(store, kept, identity, announce) as draft:
            _complete(draft, work, scheduler, progress, announce)
    result = stores.open_store(store)
    if len(lacking := times[~result["made"].values]):
        announce(
            f"{len(lacking)} of {len(times)} issue times lack an input frame, and are NaN. "
            f"The first is {format_time(lacking[0])}."
        )
    return result


def _issue_times(
    scene: xr.DataTree, nowcaster: Nowcaster, start: TimeLike | None, end: TimeLike | None, step: pd.Timedelta
) -> pd.DatetimeIndex:
    """The issue times of the period that the images span, each moved to the stamp of its image."""
    images = images_of(scene)
    stamps = images.indexes["time"]
    possible = complete_issue_times(images, needs_of(nowcaster))
    if possible.empty:
        raise MissingFrameError(f"No image has the earlier frames that a forecast needs ({describe(scene)}).")
    earliest = possible[0] - TOLERANCE
    if start is not None:
        first = parse_time(start)
    else:  # on the hour, if the images are
        on_the_clock = possible[match_times(possible, possible.round(step), step) >= 0].round(step)
        first = on_the_clock[0] if len(on_the_clock) else possible[0]
    last = min(possible[-1] + TOLERANCE, pd.Timestamp.max if end is None else parse_end(end))
    # In whole numbers, since a start centuries ago is further off than a Timedelta reaches.
    steps_too_early = max(0, -((first.value - earliest.value) // step.value))
    wanted = pd.date_range(
        pd.Timestamp(first.value + steps_too_early * step.value), last, freq=step, unit="ns"
    )
    found = match_times(stamps, wanted, step)
    times = wanted.where(found < 0, stamps[found])
    # Between two images that are as far apart as the closest are, none has been lost: there never was one.
    if cadence := shortest_step(stamps):
        after = stamps.searchsorted(wanted).clip(1, len(stamps) - 1)
        times = times[(found >= 0) | (stamps[after] - stamps[after - 1] > 1.5 * cadence)]
    times = times[(times >= possible[0]) & (times <= possible[-1])]
    if not times.isin(possible).any():
        raise MissingFrameError(
            f"No issue time of the period has its input frames. Forecasts can be issued from "
            f"{format_time(possible[0])} to {format_time(possible[-1])}, at the times of the images."
        )
    return times


@dataclass(frozen=True)
class _Work:
    """The forecasts to make. It names the model as the user did, so that no weights are sent to a cluster."""

    scene: xr.DataTree
    model: ModelLike
    times: pd.DatetimeIndex
    hours: float
    members: int
    seed: int
    device: str
    identity: Identity

    def fill(self, store: Store, indices: Sequence[int], *, create: bool = False) -> Iterator[IssueRecord]:
        """Write the forecasts with these `indices` in `times`. With `create`, the first also lays out the store."""
        nowcaster = load_model(self.model, self.device)
        inputs = ModelInputs(self.scene)
        stamps = inputs.images.indexes["time"]
        for index in indices:
            issued = self.times[index]
            try:
                # A time with no image of its own is not one that `forecast` gives.
                forecast = inputs.forecast(nowcaster, issued, self.hours) if issued in stamps else None
            except MissingFrameError:
                forecast = None
            if forecast is None:
                yield IssueRecord(made=False)
                continue
            if self.members and "member_rain" not in forecast:
                forecast = draw_members(forecast, self.members, self.seed)
            if create:
                stores.create(store, forecast, self.times, self.identity.renewed(model=nowcaster))
                create = False
            stores.write(store, index, forecast)
            attrs = forecast.attrs
            seen = learnt_from(nowcaster, issued, self.hours, Grid.of(forecast), bool(attrs["simulated"]))
            yield IssueRecord(True, attrs["limits"], attrs["repairs"], attrs.get("notes", "[]"), seen)

    def around(self, indices: Sequence[int]) -> "_Work":
        """With only the frames that those issue times need, so that it is cheap to send."""
        history = needs_of(load_model(self.model, self.device)).looks_back + HOUR
        first, last = self.times[indices[0]] - history, self.times[indices[-1]]
        return replace(self, scene=between(self.scene, first, last))

    def run(self, store: Store, indices: Sequence[int]) -> list[IssueRecord]:
        return list(self.fill(store, indices))


def _complete(
    draft: Draft, work: _Work, scheduler: str | None, progress: Progress, announce: Announce
) -> None:
    """Make the forecasts that `draft` lacks."""
    count = len(work.times)
    to_do = [index for index in range(count) if index not in draft.records]
    records = track(
        _records(draft, work, to_do, scheduler),
        "Forecasting",
        count,
        done=len(draft.records),
        progress=progress,
    )
    for record, index in zip(records, to_do, strict=True):
        is_first = record.made and not draft.laid_out
        draft.add(index, record)
        if is_first and isinstance(draft.store, Path):
            sizes = ((count - index) * draft.bytes_of(index), shutil.disk_usage(draft.store).free)
            needed, free = (ByteSize(size).human_readable(decimal=True, separator=" ") for size in sizes)
            announce(
                f"Going by its first forecast, the hindcast needs about {needed} of disk; {free} is free."
            )
    if not draft.laid_out:
        # Only a forecast by itself reads enough of the scene to name the cause.
        ModelInputs(work.scene).forecast(load_model(work.model, work.device), work.times[-1], work.hours)
    stores.add_records(draft.store, [draft.records[index] for index in range(count)])


def _records(draft: Draft, work: _Work, to_do: list[int], scheduler: str | None) -> Iterator[IssueRecord]:
    """Make the forecasts `to_do`, and give the record of each in turn. The caller adds it to `draft`."""
    local = work.fill(draft.store, to_do, create=not draft.laid_out)
    if scheduler is None:
        yield from local
        return
    waiting = iter(to_do)
    with connect(scheduler) as client:
        # The first forecast shows what the store must hold.
        while not draft.laid_out and next(waiting, None) is not None:
            yield next(local)
        blocks = iter(lambda: list(islice(waiting, TIMES_IN_A_TASK)), [])
        while some := list(islice(blocks, 2 * max(1, sum(client.nthreads().values())))):
            tasks = [client.submit(work.around(block).run, draft.store, block, pure=False) for block in some]
            for task in tasks:
                yield from task.result()
