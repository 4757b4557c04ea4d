"""The newest images of a box: which slots a service has, and the scene to forecast from."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from npm.fetch import run
from npm.fetch.global_model import input_request
from npm.fetch.http.transfer import Client
from npm.fetch.providers.gfs import Gfs
from npm.fetch.registry import SATELLITE_NAMES, find_source
from npm.fetch.request import Request, usual_roots
from npm.fetch.run import fetch
from npm.fetch.source import Source
from npm.geo.grid import Box
from npm.nowcasters.protocol import Needs
from npm.readers.remarks import LOG
from npm.scenes.scene import BoxLike, open_scene
from npm.scenes.surroundings import margin_for
from npm.support.errors import DownloadError, InputError, MissingFrameError
from npm.support.extras import require
from npm.support.progress import Progress
from npm.support.times import HOUR, TimeLike, format_duration, format_time, parse_time


def image_source(name: str, box: Box, when: pd.Timestamp, step_minutes: int = 60) -> Source:
    """The source called `name`, which must have images of `box`. "auto" is the best satellite at `when`."""
    source = find_source(name, box, when, step_minutes)
    if not source.has_images:
        names = ", ".join(["auto", *SATELLITE_NAMES, "mergir"])
        raise InputError(f"A forecast needs images. Choose a source from {names}, not {name!r}.")
    return source


def look_back(needs: Needs) -> pd.Timedelta:
    """How far back the newest image is looked for. A forecast from an older one would have ended."""
    return max(needs.leads()[-1], needs.frames * needs.step)


def recent_request(source: Source, box: Box, needs: Needs) -> Request:
    """A request for the model's channels at the present step. `Request.at` moves it to other times."""
    present = run.now().floor(needs.step)
    return Request(source.name, box, present, present, needs.channels, needs.step_minutes)


def available_pieces(request: Request, client: Client, roots: Sequence[Path]) -> pd.Series:
    """For each slot, the share of its files that are on disk under `roots`, or on offer. Nothing is downloaded."""
    absent = request.pieces - set(request.on_disk(roots))
    absent -= set(request.offered(client, absent, run.now()))
    lacking = pd.DatetimeIndex([slot for slot, _ in absent]).value_counts()
    return 1 - lacking.reindex(request.slots, fill_value=0) / len(request.parts)


def newest_slots(
    request: Request, client: Client, roots: Sequence[Path], needs: Needs, every: pd.Timedelta
) -> Iterator[tuple[pd.Timestamp, float]]:
    """The recent slots that have any file, newest first, each with the share of its files that it has.

    The service is asked about one step of the model at a time, and only as far back as the caller reads.
    """
    last = run.now().floor(every)
    times = pd.date_range(end=last, periods=look_back(needs) // every + 1, freq=every)
    for step in reversed(times.groupby(times.floor(needs.step)).values()):
        shares = available_pieces(request.at(pd.DatetimeIndex(step)), client, roots)
        yield from shares[shares > 0][::-1].items()


def _latest_step(request: Request, needs: Needs) -> pd.Timestamp:
    """The newest slot on a whole step of the model that the source has in full, or failing that in part."""
    in_part = []
    with Client(request.source.key_advice) as client:
        for slot, share in newest_slots(request, client, usual_roots(), needs, every=needs.step):
            if share == 1:
                return slot
            in_part.append(slot)
    if not in_part:
        raise MissingFrameError(
            f"{request.source.name} has no image from the last {format_duration(look_back(needs))}. "
            "Name a --time, or another --source."
        )
    return in_part[0]


def _global_rain(
    issued: pd.Timestamp, needs: Needs, progress: Progress, announce: Callable[[str], None] | None
) -> list[Path]:
    """The files of GFS for one forecast. It can do without them, so an outage leaves it with those on disk."""
    if issued < Gfs.first:
        return []
    require("eccodes", "grib")
    request = input_request(pd.DatetimeIndex([issued]), needs.longest_lead)
    try:
        with Client() as client:
            return run.download(request, client, None, progress, announce).paths
    except DownloadError as error:
        LOG.warning("The newest run of GFS could not be had. %s", error)
        return list(request.on_disk(usual_roots()).values())


def fetch_scene(
    source: str,
    bbox: BoxLike,
    time: TimeLike | None = None,
    needs: Needs = Needs(),  # noqa: B008
    *,
    hours: float | None = None,
    progress: Progress = None,
    announce: Callable[[str], None] | None = None,
) -> xr.DataTree:
    """Download the images that a model needs, and open them as a scene.

    Parameters
    ----------
    source
        A satellite, "mergir", or "auto" for the satellite with the best view.
    bbox
        (west, south, east, north) in degrees. The weather around it is downloaded too.
    time
        The last frame, in UTC. None is the latest whole step of the model, such as a whole hour, so that
        runs a step apart share all their frames but one.
    needs
        The channels and the frames to get; by default, those of the shipped model. With `global_rain`, GFS too.
    hours
        Of the forecast, as for `npm.forecast`. A longer one needs a wider margin.
    progress, announce
        As for `npm.fetch.fetch`.

    Returns
    -------
    A scene of `bbox` with its surroundings. Its attribute `issue_time` is the slot to forecast from.

    Examples
    --------
    >>> model = npm.load_model("npm")
    >>> scene = npm.fetch.fetch_scene("auto", (124, 33, 131, 39), needs=model.needs)  # doctest: +SKIP
    >>> forecast = npm.forecast(scene, scene.attrs["issue_time"], model)  # doctest: +SKIP
    """
    box = Box.parse(bbox)
    issued = None if time is None else parse_time(time)
    chosen = image_source(source, box, issued or run.now().floor(needs.step), needs.step_minutes)
    wide = box.widened(margin_for(needs.leads(hours)[-1] / HOUR))
    if issued is None:
        issued = _latest_step(recent_request(chosen, wide, needs), needs)
    issued = issued.floor(f"{chosen.minutes}min")
    start = issued + needs.offsets()[0]
    fetched = fetch(
        chosen.name, wide, start, issued, channels=needs.channels, step_minutes=needs.step_minutes,
        progress=progress, announce=announce,
    )  # fmt: skip
    if not fetched.paths:
        raise MissingFrameError(
            f"{chosen.name} has no image from {format_time(start)} to {format_time(issued)}."
        )
    runs = _global_rain(issued, needs, progress, announce) if needs.global_rain else []
    scene = open_scene([*fetched.paths, *runs], box)
    scene.attrs["issue_time"] = issued.isoformat()
    return scene
