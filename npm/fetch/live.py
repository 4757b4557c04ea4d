"""From a box and an hour straight to a forecast."""

from collections.abc import Callable, Sequence

import xarray as xr

from npm.fetch.registry import SATELLITE_NAMES, find_source
from npm.fetch.run import fetch, latest_hour, now
from npm.geo.grid import Box
from npm.nowcasters.protocol import Needs
from npm.scenes.scene import BoxLike, open_scene
from npm.scenes.surroundings import MARGIN
from npm.support.errors import InputError, MissingFrameError
from npm.support.progress import Progress
from npm.support.times import TimeLike, format_time, parse_time

HOURS_BACK = 6


def fetch_scene(
    source: str,
    bbox: BoxLike,
    time: TimeLike | None = None,
    needs: Needs = Needs(),  # noqa: B008
    *,
    progress: Progress = None,
    announce: Callable[[str], None] | None = None,
) -> xr.DataTree:
    """The images that a model needs, up to `time`, as a scene of `bbox` with its surroundings.

    None is the latest whole hour, so that runs an hour apart share five of their six frames.
    The scene's attribute `issue_time` is the slot to forecast from.
    """
    box, issued = Box.parse(bbox), None if time is None else parse_time(time)
    wide, chosen = box.widened(MARGIN), find_source(source, box, issued or now())
    if not chosen.has_images:
        names = ", ".join(["auto", *SATELLITE_NAMES, "mergir"])
        raise InputError(f"A forecast needs images. Choose a source from {names}, not {source!r}.")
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
