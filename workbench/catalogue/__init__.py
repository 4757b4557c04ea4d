"""All that a server offers. A visitor picks from it by name, and so can never name a path."""

import functools
import os
import textwrap
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import BoundedSemaphore, Lock
from typing import TypeVar
from weakref import WeakKeyDictionary

import xarray as xr

import npm
from npm.fetch.global_model import model_by_any_name
from npm.follow.follower import Bulletin
from npm.follow.published import PLACES, PublishedForecasts, is_published
from npm.geo.grid import Box
from npm.nowcasters.outside import OutsideModel
from npm.nowcasters.protocol import Needs, Nowcaster, card_of, name_of, needs_of
from npm.nowcasters.registry import MODEL_NAMES, MODELS_FOLDER, ModelLike
from npm.scenes.scene import BoxLike
from npm.support.errors import InputError, LimitError, NowcastError
from npm.support.files import PathLike
from npm.support.times import TimeLike, format_time
from npm.totals import Place, read_places
from npm.verification.files import open_scores
from workbench.cases import SHIPPED, Case, is_case, is_on_disk, load_case
from workbench.cases.case import areas_file_of
from workbench.cases.on_disk import watched_files
from workbench.cases.own_model import named_model, with_models
from workbench.catalogue import subjects
from workbench.catalogue.cache import BoundedCache
from workbench.catalogue.stamps import stamp
from workbench.catalogue.subjects import Subject
from workbench.display.marks import MAX_PLACES, Mark
from workbench.live import POLL_SECONDS, Watch, home_feed

Entry = TypeVar("Entry")
Input = PathLike | Case | xr.DataTree | xr.Dataset | Subject

FORECASTS_AT_ONCE = 3  # so that one large forecast holds up no other, and many cannot fill the memory
FOLLOWED = "now"  # the name of the subject that is the newest forecast of a followed area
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
        listed = textwrap.shorten(", ".join(entries), 400, placeholder=" and more")
        raise InputError(f"There is no {what} {name[:80]!r} here. Choose one of: {listed}.")
    return entries[name]


def _holds_scores(given: Input) -> bool:
    if isinstance(given, xr.Dataset):
        return "model" in given.dims
    return isinstance(given, str | os.PathLike) and subjects.kind_of(given) == "scores"


def _offered_scores(given: Iterable[Input]) -> dict[str, Path | xr.Dataset]:
    own: list[tuple[str, Path | xr.Dataset]] = []
    for scores in given:
        if isinstance(scores, xr.Dataset):
            own.append(("Your scores", scores))
        elif isinstance(scores, str | os.PathLike):
            own.append((Path(scores).name, Path(scores)))
    return _by_name([*own, *STARTER_SCORES.items()])


def _own_subjects(
    inputs: Sequence[Input], models: Callable[[], list[Needs]], bbox: BoxLike | None, time: TimeLike | None
) -> list[Subject]:
    found: list[Subject] = []
    files: list[PathLike] = []
    scenes = [given for given in inputs if isinstance(given, xr.DataTree)]
    has_forecasts = any(isinstance(given, xr.Dataset) for given in inputs)
    for given in inputs:
        if isinstance(given, Subject):
            found.append(given)
        elif isinstance(given, xr.DataTree):
            if "images" in given.children or not has_forecasts:  # else it is only their truth
                found.append(subjects.of_scene(given, models(), title="Your scene", time=time))
        elif isinstance(given, xr.Dataset):
            found.append(subjects.of_forecast(given, rain=scenes, time=time))
        elif isinstance(given, Case) or is_case(given):
            found.append(subjects.of_case_file(given))
        else:
            files.append(given)
    return [*subjects.of_files(files, models(), bbox, time), *found] if files else found


def _with_shipped_cases(own: Sequence[Subject]) -> dict[str, Subject]:
    chosen = {subject.case.path for subject in own if subject.case}
    shipped = [subjects.of_case(case) for case in map(load_case, SHIPPED) if case.path not in chosen]
    named = _by_name((subject.name, subject) for subject in [*own, *shipped])
    return {name: replace(subject, name=name) for name, subject in named.items()}


def _offered_models(models: Sequence[ModelLike]) -> dict[str, ModelLike]:
    """A folder stays a path, so that weights that are trained again are read again."""
    own = [(name_of(npm.load_model(model)), model) for model in map(model_by_any_name, models)]
    taken = {name for name, _ in own}
    return _by_name([*own, *((name, name) for name in MODEL_NAMES if name not in taken)])


def _data_paths(inputs: Iterable[Input]) -> list[PathLike]:
    """The inputs that name images or rain, and not a case or a saved result."""
    paths = [given for given in inputs if isinstance(given, str | os.PathLike) and not is_case(given)]
    return [path for path in paths if subjects.kind_of(path) == "data"]


class Catalogue:
    """The user's inputs first, then the shipped cases, models and scores.

    Parameters
    ----------
    inputs
        Case names or files, data files, saved forecasts and saved scores; or scenes, forecasts and
        scores that are in memory. The output folder of a `nowcast follow` is shown on the Now page.
    models
        Names, folders, nowcasters or other programs' forecasts to offer. The first is the default.
    bbox, time
        The area of the user's data files, and the issue time to open them on.
    places
        Gauges and basins, from `npm.totals.read_places`, to draw on the maps and to choose from.
    source
        A satellite, or "auto", whose newest images of `bbox` the Now page follows. Without one, that page
        follows the folders among `inputs`. Nothing is downloaded until a page asks.
    truth
        The source of the rain that such forecasts are scored against: "auto", "none", or one such as "mrms".
    poll_seconds
        Between two looks for new images.

    Examples
    --------
    >>> from workbench.catalogue import Catalogue
    >>> scene = npm.simulate(hours=8, bbox=(60, -8, 64, -4))
    >>> catalogue = Catalogue([scene], models=["advection"])
    >>> catalogue.default_subject, next(iter(catalogue.models))
    ('files', 'advection')
    """

    def __init__(
        self,
        inputs: Sequence[Input] = (),
        models: Sequence[ModelLike] = (),
        bbox: BoxLike | None = None,
        time: TimeLike | None = None,
        places: Sequence[Place] = (),
        *,
        source: str | None = None,
        truth: str = "auto",
        poll_seconds: float = POLL_SECONDS,
    ) -> None:
        outputs = [given for given in inputs if isinstance(given, str | os.PathLike) and is_published(given)]
        inputs = [given for given in inputs if not any(given is output for output in outputs)]
        if len(outputs) > 1:
            raise InputError(
                "A server shows the output of one `nowcast follow`. Start another for the second."
            )
        published = PublishedForecasts(outputs[0]) if outputs else None
        if published and not places and (published.output / PLACES).is_file():
            places = read_places(published.output / PLACES)
        if len(places) > MAX_PLACES:
            raise LimitError(
                f"The pages list at most {MAX_PLACES} places, not {len(places)}. Use `nowcast totals`."
            )
        self.cache = BoundedCache()
        self.forecasting = BoundedSemaphore(FORECASTS_AT_ONCE)
        self.scores = _offered_scores(filter(_holds_scores, inputs))
        self.models = _offered_models(models)
        self._given_models = list(self.models)[: len(models)]
        self.marks = [Mark.of(place) for place in places]
        self._inputs = [given for given in inputs if not _holds_scores(given)]
        self._bbox = bbox
        self._time = time
        self._refreshing = Lock()
        self.revision = 0  # goes up whenever `refresh` finds that a file has changed
        self._stamps: dict[Hashable, int] = {}
        self.subjects: dict[str, Subject] = {}
        self.refresh()
        sound = [name for name, subject in self.subjects.items() if subject.is_awaited or not subject.fault]
        if len(self._inputs) == 1 and (first := next(iter(self.subjects))) not in sound:
            raise InputError(self.subjects[first].fault)
        has_data = self._inputs or is_on_disk(load_case(FIRST_CASE))
        self.default_subject = sound[0] if has_data else "simulated"
        home = published or home_feed(_data_paths(self._inputs), source, bbox, truth)
        self.watch = Watch(home, next(iter(self.models.values())), source or "auto", truth, poll_seconds)
        self.opens_on_now = source is not None or published is not None
        self._editions: WeakKeyDictionary[Bulletin, Catalogue] = WeakKeyDictionary()

    def edition(self, bulletin: Bulletin) -> "Catalogue":
        """A catalogue that opens on one forecast of a followed area. All tabs get the same one.

        It has a cache of its own, so whatever was made of that forecast goes once no tab shows it.
        """
        if bulletin not in self._editions:
            subject = subjects.of_forecast(
                bulletin.forecast, f"Followed area, {format_time(bulletin.issued)}"
            )
            edition = Catalogue([replace(subject, name=FOLLOWED)])
            for shared in (
                "models",
                "_given_models",
                "marks",
                "scores",
                "forecasting",
                "watch",
                "opens_on_now",
                "_editions",
            ):
                setattr(edition, shared, getattr(self, shared))
            self._editions[bulletin] = edition
        return self._editions[bulletin]

    def newest_edition(self, box: Box | None, subject: str) -> "Catalogue":
        """The edition of a followed area's newest forecast, if that is what a page is to open on; else this one."""
        is_wanted = box or self.opens_on_now or subject == FOLLOWED
        follower = self.watch.existing(box) if is_wanted else None
        if not (follower and follower.bulletin):
            return self
        edition = self.edition(follower.bulletin)
        self.refresh()
        edition.subjects = {**self.subjects, **edition.subjects}  # the user's own files stay on offer
        return edition

    def refresh(self, subject: str = "") -> None:
        """Take in any change to the user's files, models and scores, and to the data of the case called `subject`."""
        with self._refreshing:
            if (before := self._stamp_of_inputs()) != self._stamps.get("inputs"):
                own = _own_subjects(self._inputs, self._needs_in_use, self._bbox, self._time)
                found = _with_shipped_cases(own)
                self.subjects = {name: self._with_its_models(one) for name, one in found.items()}
                self._note("inputs", before)
            for name, given in [*self.models.items(), *self.scores.items()]:
                if isinstance(given, Path) or (isinstance(given, str) and given not in MODEL_NAMES):
                    self._note(
                        ("file", name),
                        stamp([given] if name in self.scores else [Path(given) / "model.json"]),
                    )
            if subject in self.subjects and (case := self.subjects[subject].case):
                self._note(("case", subject), stamp(watched_files(case)))

    def _stamp_of_inputs(self) -> int:
        """Of the user's paths, and of the files of basins that their cases name."""
        paths = [given for given in self._inputs if isinstance(given, str | os.PathLike)]
        return stamp([*paths, *filter(None, map(areas_file_of, filter(is_case, paths)))])

    def _note(self, what: Hashable, now: int) -> None:
        self.revision += self._stamps.get(what, now) != now
        self._stamps[what] = now

    def suits(self, model: str, subject: str) -> bool:
        """False for a model that learnt from simulated weather alone, on real weather."""
        if model not in self.models or subject not in self.subjects:
            return True
        with suppress(NowcastError):
            card = card_of(self.model(model))
            return not (card and card.simulated) or self.subjects[subject].is_simulated
        return True

    def _with_its_models(self, subject: Subject) -> Subject:
        """Offer the model that a case names, and have the case download what the user's models need."""
        if subject.case is None:
            return subject
        own = named_model(subject.case)
        if own not in MODEL_NAMES and own not in self.models.values():
            name = own.name if isinstance(own, Path) else str(own)
            self.models = _by_name([*self.models.items(), (name, own)])
        return replace(subjects.of_case(with_models(subject.case, self._given_needs())), name=subject.name)

    def _given_needs(self) -> list[Needs]:
        """Of the user's models that take images, as another program's forecasts do not."""
        given = map(self.model, self._given_models)
        return [needs_of(model) for model in given if not isinstance(model, OutsideModel)]

    def _needs_in_use(self) -> list[Needs]:
        return self._given_needs() or [needs_of(self.model(next(iter(self.models))))]

    def default_model(self, subject: Subject) -> str:
        """The first that the user gave, else the one that the case names, else the shipped one."""
        if self._given_models or subject.case is None:
            return next(iter(self.models))
        return next(name for name, model in self.models.items() if model == named_model(subject.case))

    def version(self, subject: Subject) -> tuple[object, ...]:
        """A key for whatever is computed from a subject's data, as that was at the last `refresh`."""
        if subject.case and ("case", subject.name) not in self._stamps:
            self.refresh(subject.name)
        return subject.name, self._stamps["inputs"], self._stamps.get(("case", subject.name))

    def model(self, name: str) -> Nowcaster:
        """The nowcaster that is offered under `name`."""
        return npm.load_model(pick(self.models, name, "model"))

    def scene(self, subject: Subject) -> xr.DataTree:
        """A subject's lazy scene, opened once for each version of its files."""
        return self.cache.get(("scene", self.version(subject)), subject.open, weigh=False)

    def keep_scene(self, subject: Subject, scene: xr.DataTree) -> None:
        """Use a scene that is already open."""
        self.cache.get(("scene", self.version(subject)), lambda: scene, weigh=False)

    def open_scores(self, name: str) -> xr.Dataset:
        """The scores that are offered under `name`."""
        known = pick(self.scores, name, "set of scores")
        if isinstance(known, xr.Dataset):
            return known
        return self.cache.get((known, stamp([known])), lambda: open_scores(known))


@functools.cache
def default_catalogue() -> Catalogue:
    """The shipped cases and models alone. Every state that is given no catalogue shares it."""
    return Catalogue()
