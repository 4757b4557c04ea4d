"""Files that are still arriving, opened so that no one of them can stop the forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from npm.fetch import run
from npm.fetch.wording import CLOCK_SLACK
from npm.geo.grid import Box
from npm.readers.discovery import Findings, survey
from npm.readers.frames import Frames
from npm.readers.listing import list_files
from npm.scenes.scene import assemble
from npm.support.errors import InputError
from npm.support.files import PathLike, file_version
from npm.support.times import format_time

MOST_NAMED = 3  # files, in a note


def _listing(paths: Sequence[PathLike], reader: str | None) -> dict[PathLike, dict[Path, str] | str]:
    """For each of `paths`, the version of each of its data files, or why it has none."""
    listing: dict[PathLike, dict[Path, str] | str] = {}
    for path in paths:
        try:
            listing[path] = {file: file_version(file) for file in list_files(path, reader)}
        except InputError as error:  # it is still empty, or its disk is away
            listing[path] = str(error)
    return listing


def _some_names(files: set[str]) -> str:
    names = sorted(Path(file).name for file in files)
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[-MOST_NAMED:]) + more


def _reason(error: InputError, origin: str) -> str:
    return str(error).replace(origin, Path(origin).name)


def _read_or_missing(
    frames: Frames, unreadable: dict[str, str], index: int, rows: slice, columns: slice
) -> np.ndarray:
    """A file whose header is sound and whose values are not counts as a lost frame."""
    try:
        return frames.read(index, rows, columns)
    except InputError as error:
        unreadable[frames.origin] = _reason(error, frames.origin)
        return np.full((len(range(frames.grid.ny)[rows]), len(range(frames.grid.nx)[columns])), np.nan, "f4")


class OpenedFiles:
    """The scenes that some files make at this moment, less what is damaged or dated in the future."""

    def __init__(
        self,
        paths: Sequence[PathLike],
        box: Box | None,
        variables: dict[str, str] | None = None,
        *,
        reader: str | None = None,
        keep_future: bool = False,
    ) -> None:
        self._reader = reader
        self._listing = _listing(paths, reader)
        filled = [path for path, files in self._listing.items() if not isinstance(files, str)]
        findings = survey(filled, variables, None, past_faults=True, reader=reader) if filled else Findings()
        # By file, why it is not used. What anyone would expect to be left out is not among them.
        self._unreadable = {remark.origin: remark.text for _, remark in findings.faults}
        if not any(part.child == "images" for part in findings.frames):
            self._unreadable |= {one.origin: one.text for one in findings.remarks if one.kind == "left out"}
        self._stamps = np.unique([stamp for part in findings.frames for stamp in part.stamps])
        self._latest = self._latest_allowed()
        self._future = [part for part in findings.frames if max(part.stamps) > self._latest]
        if keep_future or self._is_simulated_future(findings.frames):
            self._future = []
        findings.frames = [
            replace(part, load=partial(_read_or_missing, part, self._unreadable))
            for part in map(self._without_future, findings.frames)
            if len(part.times)
        ]
        self.scenes = self._assembled(findings, box)

    def _assembled(self, findings: Findings, box: Box | None) -> list[xr.DataTree]:
        """Without any file that cannot be joined to the others."""
        while findings.frames:
            try:
                return assemble(findings, box)[0]
            except InputError as error:
                blamed = next((part.origin for part in findings.frames if part.origin in str(error)), None)
                if blamed is None:
                    raise
                self._unreadable[blamed] = _reason(error, blamed)
                findings.frames = [part for part in findings.frames if part.origin != blamed]
        return []

    @staticmethod
    def _latest_allowed() -> int:
        return (run.now() + CLOCK_SLACK).value

    def _is_simulated_future(self, frames: list[Frames]) -> bool:
        """The simulator's dates are years ahead. Its files can be followed, so long as no others are there."""
        images = [part for part in frames if part.child == "images"]
        return bool(images) and all(
            part.attrs.get("simulated") and min(part.stamps) > self._latest for part in images
        )

    def _without_future(self, part: Frames) -> Frames:
        if not self._future or max(part.stamps) <= self._latest:
            return part
        return part.take(np.flatnonzero(np.array(part.stamps) <= self._latest))

    def is_up_to_date(self) -> bool:
        """Whether opening the files again would give the same: none has changed, and no frame has come due."""
        due_then, due_now = np.searchsorted(self._stamps, [self._latest, self._latest_allowed()], "right")
        return due_then == due_now and _listing(list(self._listing), self._reader) == self._listing

    @property
    def notes(self) -> list[str]:
        """What was passed over. Damage to values is known only once they have been read."""
        notes = [reason for reason in self._listing.values() if isinstance(reason, str)]
        if unreadable := dict(self._unreadable):
            notes.append(
                f"Passed over, as unreadable: {_some_names(set(unreadable))}. {unreadable[max(unreadable)]}"
            )
        if self._future:
            last = format_time(max(part.times.max() for part in self._future))
            names = _some_names({part.origin for part in self._future})
            notes.append(
                f"Passed over, as dated in the future (up to {last}): {names}. A clock may be wrong."
            )
        return notes
