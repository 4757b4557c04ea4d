"""One area, forecast again whenever its files allow a newer or a better forecast.

What it holds follows from the files and the clock alone, so it is what a fresh start would hold. Only when no
forecast can be made does the past count: the last good one is then kept, across restarts too.
"""

import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import npm
from npm.fetch import run
from npm.follow.feeds import Candidate, Feed
from npm.follow.polling import Poller, message_for
from npm.follow.record import ForecastRecord, RecentScores
from npm.follow.status import USUAL_DELAY, Fault, Status
from npm.forecasts.run import ModelInputs
from npm.nowcasters.classical import at_step
from npm.nowcasters.protocol import name_of, needs_of
from npm.nowcasters.registry import LOCAL_NAME, ModelLike
from npm.support.errors import InputError, MissingFrameError, NowcastError
from npm.support.files import cache_folder
from npm.support.kept import Identity
from npm.support.notes import FrameInterpolated, FramesLost, NoGlobalRain, notes_of
from npm.support.times import HOUR, format_time

AUTO = "auto"  # in place of a model: npm-local where there is observed rain, and npm elsewhere
RIVAL = "advection"
MOST_TRIED = 12  # issue times that are read at one look, to find one that works
WHOLE_SHARE = 0.9  # of the cells of the frame before; a newest frame with fewer is still arriving
ABANDONED_SECONDS = 3 * 86_400


@dataclass(frozen=True, eq=False)
class Bulletin:
    """One forecast of a followed area."""

    forecast: xr.Dataset
    key: str  # changes with the model, and with any value that it was handed

    @property
    def issued(self) -> pd.Timestamp:
        return pd.Timestamp(self.forecast["init_time"].values[()])

    @property
    def age(self) -> pd.Timedelta:
        """The age of its last image, by this computer's clock."""
        return run.now() - self.issued


def _own_folder(key: str) -> Path:
    """A folder in the cache. Those of areas that nobody has followed for days are deleted."""
    root = cache_folder().absolute() / "now"
    for other in root.glob("area-*"):
        with suppress(OSError):  # another server may be deleting it too
            if other.name != f"area-{key}" and time.time() - other.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(other)
    return root / f"area-{key}"


def _check_whole(past: xr.Dataset, channels: tuple[str, ...]) -> None:
    """Refuse a newest image that is still arriving. One that comes in strips can be read before its last."""
    for channel in channels:
        *earlier, newest = np.isfinite(past[channel].values).sum(axis=(1, 2))
        if newest < WHOLE_SHARE * next(filter(None, reversed(earlier)), 0):
            raise MissingFrameError("The newest image is not yet whole.")


class Follower(Poller):
    """Keeps the newest forecast of one feed. A failure never takes the last good one away.

    Parameters
    ----------
    feed
        A `ServiceFeed` or a `FolderFeed`.
    model
        A name, a folder or a nowcaster. "auto" is `npm-local` while observed rain comes in, and else `npm`.
    hours
        How far ahead, as for `npm.forecast`.

    Attributes
    ----------
    bulletin
        The newest forecast; None until there is one.
    fault
        Why the last update failed, and since when; None if it did not.
    standing
        How the last day's forecasts did.

    Examples
    --------
    >>> from npm.follow import FolderFeed, Follower
    >>> scene = npm.simulate("2030-07-15", hours=8, bbox=(60, -8, 64, -4), step_minutes=60)
    >>> scene["images"].to_dataset().to_netcdf("incoming.nc")
    >>> follower = Follower(FolderFeed("incoming.nc"), "gpi")
    >>> follower.update()
    >>> follower.bulletin.issued
    Timestamp('2030-07-15 07:00:00')
    """

    def __init__(self, feed: Feed, model: ModelLike = "npm", hours: float | None = None) -> None:
        super().__init__()
        self.feed = feed
        self.bulletin: Bulletin | None = None
        self.fault: Fault | None = None
        self.standing = RecentScores()
        is_auto = isinstance(model, str) and model == AUTO
        self._model = npm.load_model(LOCAL_NAME if is_auto else model)
        self._model_without_rain = npm.load_model("npm") if is_auto else self._model
        self._needs = needs_of(self._model)
        self.hours = self._needs.leads(hours)[-1] / HOUR
        self._model_key = Identity(model=self._model, hours=self.hours).key
        self.folder = _own_folder(Identity(feed=feed.identity, model=self._model_key).key)
        self._record = ForecastRecord(self.folder / "forecasts", self._needs.leads(hours))
        self._tried: list[
            tuple[Candidate, Bulletin | str]
        ] = []  # at the last look, each with what came of it
        self._assumed_cadence = self._needs.step  # until the feed knows its own
        self._passed_over = ""
        self._keeping_fault = ""

    @property
    def status(self) -> Status:
        """The age of the forecast, any fault, and what was passed over or lost."""
        return self._status_of(self.bulletin)

    def _status_of(self, bulletin: Bulletin | None) -> Status:
        notes = [*self.feed.notes, self._passed_over]
        if bulletin is None:
            return Status(self.feed.name, fault=self.fault, notes=tuple(filter(None, notes)))
        notes += [
            str(note)
            for note in notes_of(bulletin.forecast)
            if isinstance(note, FramesLost | FrameInterpolated | NoGlobalRain)
        ]
        stale_after = bulletin.issued + (self.feed.cadence or self._assumed_cadence) + USUAL_DELAY
        return Status(self.feed.name, bulletin.issued, stale_after, self.fault, tuple(filter(None, notes)))

    @property
    def is_stale(self) -> bool:
        """Whether a newer image should have come by now."""
        return self.status.condition == "stale"

    def update(self) -> None:
        """Look at the files once, and forecast from the newest time that works. An error is kept as `fault`."""
        is_first = self.bulletin is None
        earlier = self.bulletin = self.bulletin or self._saved_bulletin()
        inputs = None
        try:
            with suppress(OSError):
                os.utime(self.folder)  # so that it is not taken for abandoned
            self.feed.forget(self._needs, earlier.issued if earlier else None, self.folder)
            self.bulletin, inputs = self._newest()
        except Exception as error:
            self.fault = Fault(message_for(error), self.fault.since if self.fault else run.now())
        else:
            self.fault = None
        self._after_look()
        if self.bulletin and inputs and self.bulletin is not earlier:
            self._keep(self.bulletin, inputs)
        # After a restart the saved forecast may still be the newest, and the day before it is waiting to be scored.
        if is_first or self.bulletin is not earlier:
            self._scoring_is_due.set()

    def _after_look(self) -> None:
        """For a subclass to act on the outcome of a look, before any time goes on keeping the record."""

    def _newest(self) -> tuple[Bulletin, ModelInputs | None]:
        """The best forecast that the files allow; with its inputs, unless the last look had found the same."""
        known, self._tried, self._passed_over = self._tried, [], ""
        try:
            for candidate in islice(self.feed.candidates(self._needs, self.hours, self.folder), MOST_TRIED):
                same = (
                    found
                    for old, found in known
                    if old.issued == candidate.issued and old.scene is candidate.scene
                )
                outcome, inputs = next(same, None), None
                if outcome is None:
                    inputs = ModelInputs(candidate.scene)
                    outcome = self._bulletin_or_refusal(inputs, candidate.issued)
                self._tried.append((candidate, outcome))
                if isinstance(outcome, Bulletin):
                    if (first := self._tried[0])[1] is not outcome:
                        self._passed_over = (
                            f"There is no forecast from {format_time(first[0].issued)}. {first[1]}"
                        )
                    return outcome, inputs
        except MissingFrameError:
            if not self._tried:
                raise
        raise MissingFrameError(str(self._tried[0][1]))

    def _bulletin_or_refusal(self, inputs: ModelInputs, issued: pd.Timestamp) -> Bulletin | str:
        """The forecast from `issued`, which is made only if its inputs are new; or why there is none."""
        model = self._model if inputs.rain_names else self._model_without_rain
        try:
            past = inputs.past(model, issued, self.hours, fill_gaps=True)
            _check_whole(past, self._needs.channels)
        except (MissingFrameError, InputError) as refusal:
            return str(refusal)
        labels = [inputs.images.attrs.get(name) for name in ("source", "simulated")]
        key = Identity(model=self._model_key, name=name_of(model), frames=past, labels=labels).key
        if self.bulletin and self.bulletin.key == key:
            return self.bulletin
        return Bulletin(inputs.forecast(model, issued, self.hours, fill_gaps=True), key)

    def _saved_bulletin(self) -> Bulletin | None:
        for path in self.folder.glob("last-*.nc"):
            with suppress(InputError):
                return Bulletin(npm.open_forecast(path), path.stem.removeprefix("last-"))
        return None

    def _keep(self, bulletin: Bulletin, inputs: ModelInputs) -> None:
        """Save the forecast for a restart, and for scoring. It is still good if that fails."""
        try:
            npm.save_forecast(bulletin.forecast, saved := self.folder / f"last-{bulletin.key}.nc")
            for path in set(self.folder.glob("last-*.nc")) - {saved}:
                path.unlink(missing_ok=True)
            if self._record.wants(bulletin.issued):
                self._record.keep(
                    bulletin.issued, [bulletin.forecast, *self._rivals(inputs, bulletin.issued)]
                )
        except Exception as error:
            self._keeping_fault = message_for(error)
        else:
            self._keeping_fault = ""

    def _rivals(self, inputs: ModelInputs, issued: pd.Timestamp) -> list[xr.Dataset]:
        if name_of(self._model) != RIVAL:
            rival = at_step(npm.load_model(RIVAL), self._needs.step_minutes)
            with suppress(NowcastError):  # it needs a frame that the model can do without
                return [inputs.forecast(rival, issued, self.hours, fill_gaps=True)]
        return []

    def score(self) -> None:
        """Get whatever rain has been observed or corrected since the last call, and bring `standing` up to date."""
        if self.bulletin is None:
            return
        fault = self._keeping_fault
        try:
            self._record.score(self.bulletin.issued, lambda times: self.feed.observed(times, self.folder))
        except Exception as error:
            fault = message_for(error)
        standing = self._record.recent_scores(fault)
        if not standing.same_as(self.standing):
            self.standing = standing
