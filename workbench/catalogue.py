"""All that a server offers. A visitor picks from it by name, and so can never name a path."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import xarray as xr

import npm
from npm.nowcasters.protocol import Nowcaster, name_of
from npm.nowcasters.registry import MODEL_NAMES, MODELS_FOLDER, ModelLike
from npm.scenes.scene import BoxLike
from npm.support.errors import InputError
from npm.support.files import PathLike
from npm.support.times import TimeLike
from workbench import subjects
from workbench.cache import BoundedCache
from workbench.cases import SHIPPED, Case, is_case, is_on_disk, load_case
from workbench.subjects import Subject

Entry = TypeVar("Entry")
Input = PathLike | Case | xr.DataTree | xr.Dataset

FIRST_CASE = "west-africa-2016"
STARTER_SCORES = {"The shipped model on its test days": MODELS_FOLDER / "starter" / "scores.nc"}


def _by_name(pairs: Iterable[tuple[str, Entry]]) -> dict[str, Entry]:
    """Entries that share a name are numbered."""
    named: dict[str, Entry] = {}
    for name, entry in pairs:
        named[f"{name} ({len(named) + 1})" if name in named else name] = entry
    return named


def pick(entries: Mapping[str, Entry], name: str, what: str) -> Entry:
    if name not in entries:
        raise InputError(f"There is no {what} {name[:80]!r} here. Choose one of: {', '.join(entries)}.")
    return entries[name]


class Catalogue:
    """The user's inputs first, then the shipped cases, models and scores.

    Parameters
    ----------
    inputs
        Case names or files, data files, saved forecasts and saved scores; or scenes, forecasts and
        scores that are in memory.
    models
        Names, folders or nowcasters to offer. The first is the default.
    """

    def __init__(
        self,
        inputs: Sequence[Input] = (),
        models: Sequence[ModelLike] = (),
        bbox: BoxLike | None = None,
        time: TimeLike | None = None,
    ) -> None:
        self.cache = BoundedCache()
        own: list[Subject] = []
        files: list[PathLike] = []
        scores: list[tuple[str, Path | xr.Dataset]] = []
        for given in inputs:
            if isinstance(given, xr.DataTree):
                own.append(subjects.of_scene(given, title="Your scene", time=time))
            elif isinstance(given, xr.Dataset) and "model" in given.dims:
                scores.append(("Your scores", given))
            elif isinstance(given, xr.Dataset):
                own.append(subjects.of_forecast(given))
            elif isinstance(given, Case) or is_case(given):
                own.append(subjects.of_case(load_case(given)))
            elif subjects.kind_of(given) == "scores":
                scores.append((Path(given).name, Path(given)))
            else:
                files.append(given)
        own = [*subjects.of_files(files, bbox, time), *own]
        chosen = {subject.case.path for subject in own if subject.case}
        shipped = [subjects.of_case(case) for case in map(load_case, SHIPPED) if case.path not in chosen]
        named = _by_name((subject.name, subject) for subject in [*own, *shipped])
        self.subjects = {name: replace(subject, name=name) for name, subject in named.items()}
        self.scores = _by_name([*scores, *STARTER_SCORES.items()])
        loaded = [npm.load_model(model) for model in models]
        self.models: dict[str, ModelLike] = _by_name(
            [
                *((name_of(model), model) for model in loaded),
                *((name, name) for name in MODEL_NAMES if name not in map(name_of, loaded)),
            ]
        )
        self.default_subject = next(iter(self.subjects))
        if not own and not is_on_disk(load_case(FIRST_CASE)):
            self.default_subject = "simulated"

    def model(self, name: str) -> Nowcaster:
        return npm.load_model(pick(self.models, name, "model"))

    def scene(self, subject: Subject) -> xr.DataTree:
        return self.cache.get(("scene", subject.name), subject.open, weigh=False)

    def keep_scene(self, subject: Subject, scene: xr.DataTree) -> None:
        """Use a scene that is already open."""
        self.cache.get(("scene", subject.name), lambda: scene, weigh=False)


@cache
def default_catalogue() -> Catalogue:
    return Catalogue()
