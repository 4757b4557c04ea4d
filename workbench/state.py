"""The choices of one tab, and the results that follow from them. It knows nothing of widgets."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

import pandas as pd
import param
import xarray as xr

import npm
from npm.support.errors import InputError, ModelError
from npm.support.quantities import THRESHOLDS
from npm.support.times import HOUR, format_time, parse_time
from npm.totals.footprints import wettest_cell
from workbench import layers
from workbench.cases.case import HOURS
from workbench.catalogue import Catalogue, default_catalogue, pick
from workbench.layers import Layer
from workbench.subjects import Subject

if TYPE_CHECKING:
    from npm.nowcasters.card import ModelCard

Result = TypeVar("Result")

SAVED = "saved"  # in place of a model: the forecast as it is in its file


def _numbers(text: str, count: int) -> tuple[float, ...] | None:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        return None
    return numbers if len(numbers) == count and all(map(math.isfinite, numbers)) else None


class State(param.Parameterized):
    """An empty text means the default. Names are checked against the catalogue when they are used."""

    case = param.String(doc="A case, a saved forecast or a region of the user's files.")
    model = param.String()
    time = param.String(doc="The issue time, in ISO 8601.")
    lead = param.Number(3.0, bounds=(-48, 48), doc="Hours from the issue time.")
    threshold: Any = param.Selector(objects=list(THRESHOLDS), doc="mm/h")
    maps = param.String(doc="The explorer's maps, parted by commas.")
    point = param.String(doc="longitude,latitude")
    zoom = param.String(doc="left,right,bottom,top, in the grid's units.")
    second = param.String(doc="A second model to compare with.")
    truth = param.String(doc="imerg, radar or other.")
    field: Any = param.Selector(objects=["rate", "total"])
    day_a = param.String()
    day_b = param.String()
    hour_a = param.String()
    hour_b = param.String()
    weather: Any = param.Selector(objects=["", "demo", "chosen"], doc="What the day swap runs on.")
    scores = param.String(doc="The scores that the Skill page shows.")
    score: Any = param.Selector(objects=["csi", "pod", "far", "bias"])

    def __init__(self, catalogue: Catalogue | None = None, **choices: Any) -> None:
        super().__init__(**choices)
        self.catalogue = catalogue or default_catalogue()
        self.reporting = False  # True while the browser tells of a change that it already shows

    def choices(self) -> dict[str, Any]:
        """What differs from the defaults."""
        values = self.param.values()
        return {
            key: value for key, value in values.items() if key != "name" and value != State.param[key].default
        }

    def copy(self, **changes: Any) -> "State":
        """A snapshot, for work in another thread."""
        return State(self.catalogue, **{**self.choices(), **changes})

    def choose_case(self, name: str) -> None:
        """Times and places belong to the old case, so they are dropped."""
        saved = {key: "" for key in ("model", "second") if getattr(self, key) == SAVED}
        self.param.update(case=name, time="", point="", zoom="", truth="", day_a="", day_b="", **saved)

    def report(self, **changes: Any) -> None:
        self.reporting = True
        try:
            self.param.update(**changes)
        finally:
            self.reporting = False

    def query(self, *only: str) -> str:
        chosen = {key: value for key, value in self.choices().items() if key in only or not only}
        return urlencode({k: f"{v:g}" if isinstance(v, float) else v for k, v in chosen.items()}, safe=",:")

    def read_query(self, query: Mapping[str, str]) -> None:
        """Take the choices in a link. One that is not of the right type is left at its default."""
        for key, text in query.items():
            if key in self.param and key != "name":
                try:
                    value = float(text) if key in ("lead", "threshold") else text[:200]
                    self.param.update({key: value} if value == value else {})
                except ValueError:
                    continue

    @property
    def subject(self) -> Subject:
        return pick(self.catalogue.subjects, self.case or self.catalogue.default_subject, "case")

    @property
    def model_name(self) -> str:
        return self.model or (SAVED if self.subject.saved is not None else next(iter(self.catalogue.models)))

    @property
    def issued(self) -> pd.Timestamp:
        subject = self.subject
        time = parse_time(self.time) if self.time else subject.default_time
        if time not in subject.issue_times:
            first, last = map(format_time, subject.issue_times[[0, -1]])
            raise InputError(
                f"{format_time(time)} is not an issue time of this case. They run from {first} to {last}."
            )
        return time

    @property
    def extent(self) -> tuple[float, ...] | None:
        edges = _numbers(self.zoom, 4)
        return edges if edges and edges[0] < edges[1] and edges[2] < edges[3] else None

    def scene(self) -> xr.DataTree:
        return self.catalogue.scene(self.subject)

    def cached(self, what: Hashable, compute: Callable[[], Result]) -> Result:
        """A result that depends on the case, the model and the issue time."""
        return self.catalogue.cache.get((self.subject.name, self.model_name, self.issued, what), compute)

    def _maker(self) -> str | None:
        """The chosen model's name in the catalogue; for a saved forecast, that of the weights that made it."""
        saved = self.subject.saved
        if saved is None or self.model_name != SAVED:
            return self.model_name
        name = saved.attrs["model"]
        if name not in self.catalogue.models:
            return None
        card = getattr(self.catalogue.model(name), "card", None)
        return name if getattr(card, "checksum", "") == saved.attrs.get("model_checksum", "") else None

    def card(self) -> "ModelCard | None":
        """What the chosen network was trained on. None for a classical method."""
        name = self._maker()
        return None if name is None else getattr(self.catalogue.model(name), "card", None)

    def run(self, day: pd.Timestamp | None = None, hour: float | None = None) -> xr.Dataset:
        """A forecast that is not kept. Beside a saved one, it runs for as long as that."""
        if (name := self._maker()) is None:
            raise ModelError("The model that made this saved forecast is not here. Offer it with --model.")
        saved = self.subject.saved
        hours = HOURS if saved is None else math.ceil(saved.indexes["lead"][-1] / HOUR)
        return npm.forecast(self.scene(), self.issued, self.catalogue.model(name), hours, day, hour)

    def forecast(self) -> xr.Dataset:
        if self.model_name == SAVED and self.subject.saved is not None:
            return self.subject.saved
        return self.cached("forecast", self.run)

    def observed(self, child: str, variable: str = "rain") -> Layer:
        return self.cached(
            (child, variable), lambda: layers.observed_layer(self.forecast(), self.scene(), child, variable)
        )

    def observed_total(self, child: str) -> Layer:
        return self.cached(
            (child, "total"), lambda: layers.observed_total_layer(self.forecast(), self.scene(), child)
        )

    def position(self) -> tuple[float, float]:
        """Longitude and latitude of the chosen point; else of the first place, or of the wettest cell."""
        if chosen := _numbers(self.point, 2):
            return chosen[0], chosen[1]
        if case := self.subject.case:
            return case.places[0].longitude, case.places[0].latitude
        return wettest_cell(self.forecast())
