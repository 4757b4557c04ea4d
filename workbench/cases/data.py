"""Finding, fetching and opening the data of a case."""

import shlex
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import npm
import npm.fetch
from npm.fetch.providers.originals import fetch_originals, find_originals
from npm.scenes.simulator import Storm
from npm.support.errors import DownloadError, InputError
from npm.support.files import PathLike, data_folder
from npm.support.times import HOUR, match_times
from workbench.cases.case import Case, load_case

Progress = Callable[[int, int], None]

STEP_MINUTES = {"images": 60, "imerg": 30, "radar": 10}
PROGRESS_STEPS = 1000


class MissingDataError(InputError):
    """A case's images are not on disk."""


def fetch_command(case: Case) -> str:
    return f"nowcast fetch {shlex.quote(case.handle)}"


def _days(case: Case) -> list[date]:
    spans = (window.data_span for window in case.windows)
    return sorted({day.date() for start, end in spans for day in pd.date_range(start.floor("D"), end)})


def _requests(case: Case) -> Iterator[tuple[str, dict[str, Any]]]:
    """For each source and window, the scene's child and the arguments of `npm.fetch.fetch`."""
    for child, step in STEP_MINUTES.items():
        for window in case.windows if getattr(case.sources, child) else ():
            start, end = window.data_span
            request = {"source": getattr(case.sources, child), "bbox": case.box, "start": start, "end": end}
            channels = {"channels": case.sources.channels} if child == "images" else {}
            yield child, {**request, **channels, "step_minutes": step}


def _originals(case: Case) -> list[Path]:
    if case.sources.originals is None:
        return []
    if found := find_originals(case.sources.originals, _days(case)):
        return found
    if (folder := data_folder()) is None:
        return []
    corpus = [folder / "corpus" / f"{case.sources.originals}_{day:%Y%m%d}.nc" for day in _days(case)]
    return corpus if all(path.is_file() for path in corpus) else []


def _own_files(case: Case) -> list[Path]:
    return [case.path.parent / Path(name).expanduser() for name in case.sources.files]


def can_fetch(case: Case) -> bool:
    return bool(case.sources.originals) or any(_requests(case))


def is_on_disk(case: Case) -> bool:
    """Whether there are images to forecast from. It uses no network."""
    if case.sources.originals:
        return bool(_originals(case))
    wanted = [request for child, request in _requests(case) if child == "images"]
    return not wanted or any(npm.fetch.cached(**request) for request in wanted)


def fetch_case(case: Case | PathLike, progress: Progress | None = None) -> list[str]:
    """Download what the cache lacks, and return a sentence for each truth that could not be had.

    Only a failure to get the images is an error. `progress(done, total)` follows the whole job.
    """
    case = load_case(case)
    if case.sources.originals and not _originals(case):
        fetch_originals(case.sources.originals, _days(case), progress=progress)
    requests, absent = list(_requests(case)), []

    def report(finished: int, done: int, total: int) -> None:
        if progress:
            progress(int(PROGRESS_STEPS * (finished + done / max(total, 1)) / len(requests)), PROGRESS_STEPS)

    for child, group in groupby(enumerate(requests), key=lambda numbered: numbered[1][0]):
        source = getattr(case.sources, child)
        try:
            fetched = [
                npm.fetch.fetch(**request, progress=partial(report, index)) for index, (_, request) in group
            ]
            if not any(part.paths for part in fetched):
                raise DownloadError(f"{source} has no file for the period of {case.name}.")
        except npm.NowcastError as error:
            if child == "images":
                raise
            absent.append(f"Truth from {source} is absent. {error}")
    return absent


def _simulate(case: Case) -> xr.DataTree:
    start, end = min(w.data_span[0] for w in case.windows), max(w.data_span[1] for w in case.windows)
    storms = tuple(
        Storm(storm.born, storm.longitude, storm.latitude, storm.hours, storm.radius_degrees, storm.strength)
        for storm in case.sources.simulated or ()
    )
    return npm.simulate(start, int((end - start) / HOUR) + 1, bbox=case.box, storms=storms)


def _open_from_disk(case: Case) -> xr.DataTree | None:
    if not is_on_disk(case):
        return None
    cached = [path for _, request in _requests(case) for path in npm.fetch.cached(**request)]
    scene = npm.open_scene([*_own_files(case), *_originals(case), *cached], case.box, time=case.issue_time)
    if scene.attrs.get("simulated"):
        raise InputError(
            f"The files of the case {case.name} hold simulated weather, but the case is not simulated."
        )
    return scene


def _is_whole(case: Case, scene: xr.DataTree) -> bool:
    """False after a download that was cut short."""
    return all(
        child in scene.children
        and match_times(scene[child].indexes["time"], pd.date_range(r["start"], r["end"], freq="h")).min()
        >= 0
        for child, r in _requests(case)
    )


def open_case(case: Case | PathLike, *, fetch: bool = False, progress: Progress | None = None) -> xr.DataTree:
    """The scene of a case. With `fetch`, what is missing is downloaded first.

    The scene's attribute `notes` says which truth is absent, and why if that is known.
    """
    case = load_case(case)
    if case.simulated:
        return _simulate(case)
    scene, notes = _open_from_disk(case), []
    if fetch and (scene is None or not _is_whole(case, scene)):
        try:
            notes = fetch_case(case, progress)
        except DownloadError as error:
            if scene is None:
                raise MissingDataError(
                    f"The data of {case.name} is not on disk and could not be downloaded. {error} "
                    f"With a network, run: {fetch_command(case)}"
                ) from error
        scene = _open_from_disk(case)
    if scene is None:
        raise MissingDataError(
            f"The data of {case.name} is not on disk. With a network, run: {fetch_command(case)}"
        )
    absent = dict.fromkeys(
        request["source"] for child, request in _requests(case) if child not in scene.children
    )
    scene.attrs["notes"] = " ".join(
        notes
        or [
            f"Truth from {source} is absent; `{fetch_command(case)}` gets it or says why not."
            for source in absent
        ]
    )
    return scene
