"""The newest images of a box: which slots are complete, and the scene to forecast from."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from npm.fetch import run
from npm.fetch.http.transfer import Client
from npm.fetch.registry import SATELLITE_NAMES, find_source
from npm.fetch.request import Request
from npm.fetch.run import fetch, latest_hour
from npm.fetch.source import Source
from npm.geo.grid import Box
from npm.nowcasters.protocol import Needs
from npm.scenes.scene import BoxLike, open_scene
from npm.scenes.surroundings import MARGIN
from npm.support.errors import InputError, MissingFrameError
from npm.support.progress import Progress
from npm.support.times import HOUR, TimeLike, format_time, parse_time

HOURS_BACK = 6


def image_source(name: str, box: Box, when: pd.Timestamp) -> Source:
    """The source called `name`, which must have images of `box`. "auto" is the best satellite at `when`."""
    source = find_source(name, box, when)
    if not source.has_images:
        names = ", ".join(["auto", *SATELLITE_NAMES, "mergir"])
        raise InputError(f"A forecast needs images. Choose a source from {names}, not {name!r}.")
    return source


def _whole_slots(request: Request, client: Client, folder: Path) -> list[pd.Timestamp]:
    """The slots of which every file is in `folder` or on offer."""
    absent = request.pieces - set(request.on_disk([folder]))
    absent -= set(request.offered(client, absent, run.now()))
    lacking = {slot for slot, _ in absent}
    return [slot for slot in request.slots if slot not in lacking]


def complete_slots(
    source: Source, box: Box, needs: Needs, after: pd.Timestamp | None, folder: Path
) -> Iterator[pd.Timestamp]:
    """The slots of the last six hours that a forecast can start from, newest first. Nothing is downloaded.

    A slot is complete once the service lists every channel and strip of it, and of each earlier frame that
    the model requires. The service is asked about an hour at a time, and only as far back as the caller reads.

    Parameters
    ----------
    box
        All that is to be downloaded, with any margin.
    after
        Only later slots are given. None sets no such bound.
    folder
        Where earlier downloads are. The service is not asked about those.
    """
    cadence = pd.Timedelta(minutes=source.minutes)
    last = run.now().floor(cadence)
    earliest = last - HOURS_BACK * HOUR
    if after is not None:
        earliest = max(earliest, after.floor(cadence) + cadence)
    with Client(source.key_advice) as client:
        while last >= earliest:
            first = max(last.floor("h"), earliest)
            hour = Request(source.name, box, first, last, needs.channels, source.minutes)
            for slot in reversed(_whole_slots(hour, client, folder)):
                start = slot + needs.offsets()[-needs.required]
                inputs = Request(source.name, box, start, slot, needs.channels, needs.step_minutes)
                if len(_whole_slots(inputs, client, folder)) == len(inputs.slots):
                    yield slot
            last = first - cadence


def fetch_scene(
    source: str,
    bbox: BoxLike,
    time: TimeLike | None = None,
    needs: Needs = Needs(),  # noqa: B008
    *,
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
        The last frame, in UTC. None is the latest whole hour, so that runs an hour apart share five of
        their six frames.
    needs
        The channels and the frames to get; by default, those of the shipped model.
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
    chosen = image_source(source, box, issued or run.now())
    wide = box.widened(MARGIN)
    channels: Sequence[str] = needs.channels
    if issued is None and (issued := latest_hour(chosen.name, wide, channels, HOURS_BACK)) is None:
        raise MissingFrameError(
            f"{chosen.name} has no image from the last {HOURS_BACK} hours. Name a --time, or another --source."
        )
    issued = issued.floor(f"{chosen.minutes}min")
    start = issued + needs.offsets()[0]
    fetched = fetch(
        chosen.name, wide, start, issued, channels=channels, step_minutes=needs.step_minutes,
        progress=progress, announce=announce,
    )  # fmt: skip
    if not fetched.paths:
        raise MissingFrameError(
            f"{chosen.name} has no image from {format_time(start)} to {format_time(issued)}."
        )
    scene = open_scene(fetched.paths, box)
    scene.attrs["issue_time"] = issued.isoformat()
    return scene
