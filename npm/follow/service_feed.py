"""Images and rain that are downloaded as their services publish them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import xarray as xr
from cachetools import LRUCache

from npm.fetch import run
from npm.fetch.global_model import input_request
from npm.fetch.http.refusals import ComeBackLaterError
from npm.fetch.http.transfer import Client
from npm.fetch.live import available_pieces, image_source, look_back, newest_slots, recent_request
from npm.fetch.providers.gfs import Gfs
from npm.fetch.registry import find_source
from npm.fetch.request import Request
from npm.fetch.source import Source
from npm.follow.feeds import Candidate, has_enough_images, newest_region
from npm.follow.opened_files import OpenedFiles
from npm.follow.record import SCORED_PERIOD
from npm.forecasts.inputs import images_for_frames
from npm.geo.grid import Box
from npm.nowcasters.protocol import MAX_RAIN_DELAY, Needs
from npm.scenes.runs import OLDEST_RUN
from npm.scenes.scene import BoxLike
from npm.scenes.surroundings import margin_for
from npm.support.errors import DownloadError, InputError, MissingFrameError
from npm.support.extras import require
from npm.support.times import HOUR, format_duration, format_time

PATIENCE_SECONDS = 20.0  # with a request that makes no headway. The next look tries again
RETRY_AFTER = pd.Timedelta(minutes=5)  # for a file that is listed but damaged or withheld, and for late rain
MRMS_RADARS = Box(-125, 25, -67, 49)  # the product's grid reaches well beyond them
KEPT_OPEN = 16  # sets of files; more than a follower tries at one look


class _Downloads:
    """One source's files of one box. It leaves the service alone for as long as that has asked."""

    def __init__(self, source: Source, box: Box, needs: Needs) -> None:
        self.request = recent_request(source, box, needs)
        self.unusable: dict[pd.Timestamp, pd.Timestamp] = {}  # by slot: when its download last fell short
        self._told_to_wait: tuple[pd.Timestamp, str] | None = None  # until when, and in what words

    @contextmanager
    def connected(self) -> Iterator[Client]:
        """The client for one look."""
        if self._told_to_wait and run.now() < self._told_to_wait[0]:
            raise DownloadError(self._told_to_wait[1])
        self.unusable = {slot: when for slot, when in self.unusable.items() if run.now() - when < RETRY_AFTER}
        try:
            with Client(self.request.source.key_advice, PATIENCE_SECONDS) as client:
                yield client
        except ComeBackLaterError as error:
            until = run.now() + pd.Timedelta(seconds=error.wait)
            self._told_to_wait = until, f"{error} The next try is at {format_time(until)}."
            raise DownloadError(self._told_to_wait[1]) from error

    def _request_for(self, times: pd.DatetimeIndex) -> Request:
        slots = self.request.at(times).slots
        return self.request.at(slots[~slots.isin(list(self.unusable))])

    def whole_slots(self, client: Client, times: pd.DatetimeIndex, folder: Path) -> pd.DatetimeIndex:
        """The slots of `times` whose files are all on disk or on offer."""
        shares = available_pieces(self._request_for(times), client, [folder])
        return pd.DatetimeIndex(shares.index[shares == 1])

    def download(self, client: Client, times: pd.DatetimeIndex, folder: Path) -> bool:
        """Get what there is of `times`. False if a file proves to be damaged or withheld."""
        fetched = run.download(self._request_for(times), client, folder)
        self.unusable |= dict.fromkeys(fetched.unusable, run.now())
        return not fetched.unusable

    def on_disk(self, times: pd.DatetimeIndex, folder: Path) -> list[Path]:
        return sorted(set(self.request.at(times).on_disk([folder]).values()))

    def frames(self, client: Client, slot: pd.Timestamp, needs: Needs, folder: Path) -> list[Path]:
        """Download the images for a forecast from `slot`, and give their files; none if there are too few."""
        while slot not in self.unusable:
            stamps = self.whole_slots(client, slot + needs.offsets(), folder)
            if len(stamps) < needs.frames:
                spares = self.whole_slots(client, self._with_spares(slot, needs), folder)
                if not has_enough_images(spares, slot, needs):
                    break
                stamps = images_for_frames(spares, slot, needs).dropna() if needs.bridges else spares
            # The newest first, since it is the one that a service may withhold.
            if self.download(client, stamps[-1:], folder) and self.download(client, stamps, folder):
                return self.on_disk(stamps, folder)
        return []

    def _with_spares(self, slot: pd.Timestamp, needs: Needs) -> pd.DatetimeIndex:
        """Every time whose image may serve a forecast from `slot`, as a frame or in the place of a lost one."""
        first = slot - needs.frames * needs.step
        every = pd.Timedelta(minutes=self.request.source.minutes) if needs.bridges else needs.step
        return pd.date_range(first, slot, freq=every).union(slot + needs.offsets())


def _rain_source(name: str, box: Box) -> Source | None:
    if name == "none":
        return None
    if name == "auto":
        name = "mrms" if MRMS_RADARS.overlap(box) > box.area / 2 else "imerg-early"
    source = find_source(name, box, run.now())
    if not source.has_observed_rain:
        raise InputError(f"The truth is observed rain: auto, mrms, imerg-early, kma or none, not {name!r}.")
    return source


def _delete_unless(source: Source, is_needed: Callable[[pd.Timestamp], bool], folder: Path) -> None:
    for day in (folder / source.name).glob("*/*"):
        for path in day.glob("[!.]*"):
            if (piece := source.identify(path.name)) and not is_needed(piece[0]):
                path.unlink(missing_ok=True)
        with suppress(OSError):  # it still holds files
            day.rmdir()


def _history_times(slot: pd.Timestamp, needs: Needs) -> pd.DatetimeIndex:
    """The times at which a model such as `npm-local` compares its estimates with the rain: each whole hour."""
    if not needs.history_hours:
        return pd.DatetimeIndex([])
    return pd.date_range((slot - needs.history_hours * HOUR).ceil("h"), slot, freq="h")


def _with_earlier(times: pd.DatetimeIndex, needs: Needs) -> pd.DatetimeIndex:
    """`times`, and the times a step before them, since an estimate reads both images."""
    return times.union(times - needs.step)


class ServiceFeed:
    """Images that are downloaded as a satellite's service publishes them.

    Parameters
    ----------
    source
        A satellite, or "auto" for the one with the best view.
    bbox
        (west, south, east, north) in degrees.
    truth
        The source of observed rain, or "none". "auto" is MRMS over the United States, else IMERG Early.

    Examples
    --------
    >>> from npm.follow import ServiceFeed
    >>> ServiceFeed("auto", (124, 33, 131, 39)).name  # nothing is downloaded until it is followed
    'gk2a'
    """

    def __init__(self, source: str, bbox: BoxLike, truth: str = "auto") -> None:
        self.box = Box.parse(bbox)
        # On the hour, for which Meteosat's source knows the files of both its imagers.
        self._image_source = image_source(source, self.box, run.now().floor("h"))
        self._image_source.check_key()
        self._rain_source = _rain_source(truth.strip().lower(), self.box)
        self.name = self._image_source.name
        self.identity = f"{self.name} {tuple(self.box)}"
        self.cadence = pd.Timedelta(minutes=self._image_source.minutes)
        self.notes: list[str] = []
        self._history_due = pd.Timestamp.min  # when to ask again for the last day's rain
        self._history_fault = ""
        self._runs_due = pd.Timestamp.min  # when to ask again for the global model's runs
        self._runs_fault = ""
        self._downloads: dict[tuple[str, Box, Needs], _Downloads] = {}
        self._opened: LRUCache[tuple[Path, ...], OpenedFiles] = LRUCache(KEPT_OPEN)

    def _downloads_of(self, source: Source, box: Box, needs: Needs) -> _Downloads:
        if (key := (source.name, box, needs)) not in self._downloads:
            self._downloads[key] = _Downloads(source, box, needs)
        return self._downloads[key]

    def candidates(self, needs: Needs, hours: float, folder: Path) -> Iterator[Candidate]:
        wide = self.box.widened(margin_for(hours))
        images = self._downloads_of(self._image_source, wide, needs)
        self.cadence = pd.Timedelta(minutes=images.request.source.minutes)
        self.notes = []
        with images.connected() as client:
            for slot, share in newest_slots(images.request, client, [folder], needs, self.cadence):
                paths = images.frames(client, slot, needs, folder) if share == 1 else []
                if images.unusable:
                    newest = format_time(max(images.unusable))
                    self._note(f"The images for {newest} are listed, but are damaged or need a licence.")
                if not paths:
                    continue
                paths += self._past_rain(wide, slot, needs, folder) + self._history(wide, slot, needs, folder)
                paths += self._global_rain(slot, needs, folder)
                if (scene := self._open(sorted(set(paths)))) is not None:
                    yield Candidate(slot, scene)
        raise MissingFrameError(
            f"{self.name} has no complete set of images from the last {format_duration(look_back(needs))}. "
            f"A forecast needs {needs.input_in_words()}."
        )

    def _past_rain(self, wide: Box, slot: pd.Timestamp, needs: Needs, folder: Path) -> list[Path]:
        """The files of recent rain, for a model that takes it. The forecast itself checks that there is enough."""
        if not needs.past_rain or self._rain_source is None:
            return []
        rain = self._downloads_of(self._rain_source, wide, needs)
        start = slot + needs.offsets()[0] - MAX_RAIN_DELAY.ceil(needs.step)
        times = pd.date_range(start, slot, freq=needs.step)
        try:
            with rain.connected() as client:
                rain.download(client, times, folder)
        except DownloadError as error:
            if not needs.rain_optional:
                raise
            self._note(f"The newest observed rain could not be had. {error}")
        return rain.on_disk(times, folder)

    def _history(self, wide: Box, slot: pd.Timestamp, needs: Needs, folder: Path) -> list[Path]:
        """The last day's rain, and the images of the hours that have some. The forecast can do without them."""
        times = _history_times(slot, needs)
        if times.empty or self._rain_source is None or not self._rain_source.has_key():
            return []
        rain, images = (
            self._downloads_of(source, wide, needs) for source in (self._rain_source, self._image_source)
        )

        def image_times() -> pd.DatetimeIndex:
            observed = [time for time, _ in rain.request.at(times).on_disk([folder])]
            return _with_earlier(pd.DatetimeIndex(observed), needs)

        if run.now() >= self._history_due:
            self._history_due, self._history_fault = run.now() + RETRY_AFTER, ""
            try:
                with rain.connected() as client:
                    rain.download(client, times, folder)
                with images.connected() as client:
                    images.download(client, image_times(), folder)
            except DownloadError as error:
                self._history_fault = f"The last day's rain, or its images, could not all be had. {error}"
        if self._history_fault:
            self._note(self._history_fault)
        return rain.on_disk(times, folder) + images.on_disk(image_times(), folder)

    def _global_rain(self, slot: pd.Timestamp, needs: Needs, folder: Path) -> list[Path]:
        """The files of GFS, for a model that takes its rain. The forecast can do without them."""
        if not needs.global_rain:
            return []
        require("eccodes", "grib")
        request = input_request(pd.DatetimeIndex([slot]), needs.longest_lead)
        if run.now() >= self._runs_due:
            self._runs_due, self._runs_fault = run.now() + RETRY_AFTER, ""
            try:
                with self._downloads_of(request.source, self.box, needs).connected() as client:
                    run.download(request, client, folder)
            except DownloadError as error:
                self._runs_fault = f"The newest run of GFS could not be had. {error}"
        if self._runs_fault:
            self._note(self._runs_fault)
        return list(request.on_disk([folder]).values())

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes = [*self.notes, text]

    def _open(self, paths: list[Path]) -> xr.DataTree | None:
        opened = self._opened.get(tuple(paths))
        if opened is None or not opened.is_up_to_date():
            opened = self._opened[tuple(paths)] = OpenedFiles(paths, self.box)
        for note in opened.notes:
            self._note(note)
        return newest_region(opened)

    def observed(self, times: pd.DatetimeIndex, folder: Path) -> xr.DataTree | None:
        if self._rain_source is None:
            raise InputError("No observed rain is downloaded, since --truth is none.")
        self._rain_source.check_key()
        rain = self._downloads_of(self._rain_source, self.box, Needs())
        with rain.connected() as client:
            rain.download(client, times, folder)
        return next(iter(OpenedFiles(rain.on_disk(times, folder), self.box).scenes), None)

    def forget(self, needs: Needs, issued: pd.Timestamp | None, folder: Path) -> None:
        too_old = run.now() - look_back(needs) - needs.step  # so that files go even while forecasts fail
        earliest = max(issued or too_old, too_old)
        first_frame = (earliest - needs.frames * needs.step).floor(self.cadence)
        history = set(_with_earlier(_history_times(earliest, needs), needs).floor(self.cadence))
        _delete_unless(self._image_source, lambda slot: slot >= first_frame or slot in history, folder)
        _delete_unless(Gfs(), lambda start: start >= earliest - OLDEST_RUN, folder)
        if self._rain_source:
            first_rain = min(earliest - needs.looks_back - HOUR, (issued or too_old) - SCORED_PERIOD)
            _delete_unless(self._rain_source, lambda slot: slot >= first_rain, folder)
