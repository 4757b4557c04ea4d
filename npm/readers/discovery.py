"""From what a user gives to the frames in it, with an account of all that is not used."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import xarray as xr

from npm.readers import memory
from npm.readers.cf_fields import holds_a_run
from npm.readers.cf_names import RAIN_ROLES, check_variables
from npm.readers.frames import USUAL_CHILDREN, Found, Frames, RunFileError, UnusedFileError
from npm.readers.headers import FolderCache, forget_old_folders
from npm.readers.listing import list_files as list_files
from npm.readers.listing import sort_files
from npm.readers.memory import InMemory
from npm.readers.paths import split_endings
from npm.readers.registry import Readers
from npm.readers.remarks import Kind, Remark, remark_from_error, summarise
from npm.readers.runs.as_frames import read_dataset_of_runs, read_files_of_runs
from npm.readers.runs.opening import data_files
from npm.readers.satpy_formats import Series
from npm.readers.satpy_memory import is_satpy_scene, satpy_datasets
from npm.support.errors import InputError, LimitError, NowcastError, blaming
from npm.support.files import PathLike, file_version
from npm.support.progress import Progress, track
from npm.support.quantities import GLOBAL_RAIN

Inputs = PathLike | InMemory | Iterable[PathLike | InMemory]

MANY_FILES = 200  # with fewer headers to read than this, a bar would be gone before it was seen
_NO_CHANNEL = "It holds none of the channels at 10.5, 6.3 and 7.3 micrometres, or repeats another file."


@dataclass
class Findings:
    past_faults: bool = False  # go on after a file that will stop the job
    frames: list[Frames] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    faults: list[tuple[NowcastError, Remark]] = field(default_factory=list)  # of files that cannot be read
    run_files: list[Path] = field(default_factory=list)  # of other programs' forecasts

    def add(self, found: Iterable[Found]) -> None:
        for item in found:
            if isinstance(item, Frames):
                self.frames.append(item)
            else:
                self.remarks.append(item)

    def add_error(self, path: Path, error: NowcastError, kind: Kind = "left out") -> None:
        self.remarks.append(remark_from_error(str(path), error, kind))
        if not isinstance(error, UnusedFileError):
            if kind != "unusable rain" and not self.past_faults:
                raise error
            self.faults.append((error, self.remarks[-1]))

    def check(self, variables: Mapping[str, str]) -> None:
        """Raise the error that stops a job. Rain that cannot be read does not, if there are images."""
        has_images = any(part.child == "images" for part in self.frames)
        for error, remark in self.faults:
            if remark.kind != "unusable rain" or not has_images:
                raise error
        reasons = summarise([remark for remark in self.remarks if remark.kind != "stray"] or self.remarks, 3)
        bad_rain = any(remark.kind == "unusable rain" for remark in self.remarks)
        asked = {name for role, name in variables.items() if not (bad_rain and role in RAIN_ROLES)}
        if absent := asked - {
            part.attrs.get(key) for part in self.frames for key in ("asked_as", "variable")
        }:
            raise InputError(
                "\n".join([f"No file has a variable called {', '.join(sorted(absent))}.", *reasons])
            )
        if not any(part.child in USUAL_CHILDREN for part in self.frames):
            if any(part.child == GLOBAL_RAIN for part in self.frames):
                reasons.insert(
                    0, "The input holds a weather model's forecast, and nothing that was observed."
                )
            raise InputError("\n".join(reasons) or "The input holds no grid.")


def _read_together(series: Series, paths: list[Path], findings: Findings) -> None:
    """Add the frames of a series' files. One that cannot be read is left out, if the job may go on."""
    while paths:
        try:
            found = list(series.read(paths))
        except (InputError, LimitError) as error:
            blamed = [path for path in paths if str(path) in str(error)] or paths
            findings.add_error(blamed[0], error)
            paths = [path for path in paths if path not in blamed]
            continue
        used = {path for item in found for path in item.files}
        findings.add(
            [*found, *(Remark(str(path), _NO_CHANNEL, "stray") for path in paths if path not in used)]
        )
        return


def _read_series(files: Sequence[Path], readers: Readers, findings: Findings) -> list[Path]:
    """Read the formats whose files belong together, and return the other files."""
    rest = list(files)
    for series in readers.series:
        own = {path: None for path in rest if series.knows(path.name) and not readers.plugin_for(path)}
        rest = [path for path in rest if path not in own]
        _read_together(series, list(own), findings)
    return rest


def _read_file(path: Path, readers: Readers, cache: FolderCache, findings: Findings) -> None:
    reader = readers.by_name(path)
    try:
        with blaming(path):
            version = None if path.is_dir() else file_version(path)
            reader = readers.choose(path)
            found = reader.contents(path, cache.variables) or [Remark(str(path), _NO_CHANNEL, "stray")]
            if version:
                cache.put(path, version, reader, found)
        findings.add(found)
    except RunFileError:
        findings.run_files.append(path)
    except (InputError, LimitError) as error:
        findings.add_error(path, error, "unusable rain" if reader and reader.rain_only else "left out")


def _read_files(
    files: Sequence[Path],
    readers: Readers,
    variables: Mapping[str, str],
    progress: Progress,
    findings: Findings,
) -> None:
    caches: dict[str, FolderCache] = {}
    unread = []
    for path in files:
        folder = os.path.dirname(path)  # noqa: PTH120  (far quicker than a Path, for each of thousands)
        if folder not in caches:
            caches[folder] = FolderCache(Path(folder), variables, readers)
        if (found := caches[folder].get(path)) is None:
            unread.append((path, caches[folder]))
        else:
            findings.add(found)
    if progress is True and len(unread) < MANY_FILES:
        progress = None
    try:
        for path, cache in track(unread, "Reading headers", len(unread), progress=progress):
            _read_file(path, readers, cache, findings)
    finally:  # after Ctrl-C too, so that the next run goes on from here
        for cache in caches.values():
            cache.save()
    if any(cache.changed for cache in caches.values()):
        forget_old_folders()


def survey(
    inputs: Inputs,
    variables: Mapping[str, str] | None = None,
    progress: Progress = True,
    *,
    past_faults: bool = False,
    reader: str | None = None,
) -> Findings:
    """Read the headers of files, folders, globs and xarray objects. Call `check` on the result.

    With `past_faults`, a file that cannot be read is only recorded, so that all of them can be listed.
    `reader` names one of satpy's.
    """
    variables = check_variables(variables or {})
    single = (
        isinstance(inputs, str | os.PathLike | InMemory)
        or is_satpy_scene(inputs)
        or not isinstance(inputs, Iterable)
    )
    listed: list = [inputs] if single else list(inputs)  # type: ignore[arg-type]
    if not listed:
        raise InputError("No input was given.")
    listed = [
        part for given in listed for part in (satpy_datasets(given) if is_satpy_scene(given) else [given])
    ]
    for given in listed:
        if not isinstance(given, str | os.PathLike | InMemory):
            raise InputError(
                f"Expected paths, an xarray Dataset or DataArray, or a satpy Scene, not {type(given).__name__}."
            )
    findings = Findings(past_faults)
    named = [split_endings(given) for given in listed if not isinstance(given, InMemory)]
    if paths := [path for path, said in named if not said]:
        readers = Readers(reader)
        files, findings.remarks = sort_files(paths, readers)
        if reader and not any(readers.series[-1].knows(path.name) for path in files):
            raise InputError(
                f"satpy's {reader} knows none of these files by name. It needs them as they were issued."
            )
        _read_files(_read_series(files, readers, findings), readers, variables, progress, findings)
        findings.frames.sort(key=lambda part: part.origin)  # the same order, whichever were in the cache
    # Only the path of a forecast has endings, such as +delay=5h.
    run_files = {*findings.run_files, *data_files(path for path, said in named if said)}
    endings = "".join(f"+{key}={text}" for _, said in named for key, text in said.items())
    findings.add(read_files_of_runs(sorted(run_files), endings))
    for given in listed:
        if isinstance(given, xr.Dataset) and holds_a_run(given, variables):
            findings.add(read_dataset_of_runs(given))
        elif isinstance(given, InMemory):
            findings.add(memory.read(given, variables))
    return findings
