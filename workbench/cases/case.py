"""A case: a small YAML file that says where, when and from which data to forecast."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import pandas as pd
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    field_validator,
    model_validator,
)

from npm.geo.grid import Box
from npm.support.dates import parse_years
from npm.support.errors import InputError
from npm.support.files import PathLike
from npm.support.times import HOUR, TimeLike, format_time, parse_end, parse_time
from npm.support.yaml_files import load_yaml_model, readable_up_to
from workbench.display.marks import Mark

FORMAT_VERSION = 2  # 2 added `warning_chance`, `model` and `adapt_years`
SHIPPED_FOLDER = Path(__file__).with_name("shipped")
PICTURES_FOLDER = Path(__file__).with_name("pictures")
SHIPPED = (
    *("west-africa-2016", "south-america-2019", "simulated"),
    *("north-korea-2024", "papua-new-guinea-2024", "texas-2025"),
)
HOURS = 6  # the length of a forecast, and so of the totals that a warning is about
MAX_ISSUE_TIMES, MAX_PLACES = 2000, 100


def _checked(parse: Any) -> PlainValidator:
    """Let pydantic name the field whose value one of our parsers refuses."""

    def validate(value: object) -> object:
        try:
            return parse(value)
        except InputError as error:
            raise ValueError(str(error)) from None

    return PlainValidator(validate)


def _box(value: Any) -> Box:
    return Box.parse([value.get(side) for side in Box._fields] if isinstance(value, dict) else value)  # type: ignore[misc]


def _years(value: Any) -> str:
    """As `--years` takes them."""
    years = parse_years(value)
    unbroken = len(years) == years[-1] - years[0] + 1 > 1
    return f"{years[0]}-{years[-1]}" if unbroken else ",".join(map(str, years))


def _share(value: Any) -> Any:
    """A chance may be written as 0.3 or as 30%."""
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip().removesuffix("%")) / 100
    return value


Time = Annotated[pd.Timestamp, _checked(parse_time)]
Text = Annotated[str, Field(min_length=1, max_length=4000)]
Name = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Listed = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)


class _Part(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            key: value for key, value in given.items() if value is not None or key not in cls.model_fields
        }


class Window(_Part):
    """Issue times, inclusive."""

    start: Time
    end: Annotated[pd.Timestamp, _checked(parse_end)]

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.end < self.start:
            raise ValueError("the window ends before it starts")
        return self

    @property
    def issue_times(self) -> pd.DatetimeIndex:
        return pd.date_range(self.start, self.end, freq="h", unit="ns")

    @property
    def data_span(self) -> tuple[pd.Timestamp, pd.Timestamp]:
        """From the first input frame to the last valid time."""
        return self.start - (HOURS - 1) * HOUR, self.issue_times[-1] + HOURS * HOUR


class CasePlace(_Part):
    name: Text
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=360)
    radius_km: float = Field(25, ge=0, le=500)  # rain is the mean over this circle; 0 is one cell


class Published(_Part):
    """A figure from elsewhere, shown beside ours and never mixed with them."""

    label: Text
    rain_mm: float = Field(ge=0)
    source: Text


class StagedStorm(_Part):
    born: Time
    latitude: float
    longitude: float
    hours: float = Field(12, gt=0)
    radius_degrees: float = Field(0.9, gt=0)
    strength: float = Field(1, gt=0)


Imager = Literal["gk2a", "himawari", "goes-east", "goes-west", "meteosat", "mergir"]


class Sources(_Part):
    """The images come from exactly one of `images`, `originals`, `simulated` and `files`."""

    images: Annotated[Imager | None, Name] = None
    channels: Annotated[tuple[Literal["ir105", "wv063", "wv073"], ...], Listed] = ("ir105",)
    imerg: Annotated[Literal["imerg-early", "imerg-late", "imerg-final"] | None, Name] = None
    radar: Annotated[Literal["mrms", "kma"] | None, Name] = None
    originals: Annotated[Literal["west-africa", "south-america"] | None, Name] = None
    files: Annotated[tuple[Text, ...], Listed] = ()  # relative to the case file
    simulated: tuple[StagedStorm, ...] | None = None

    @model_validator(mode="after")
    def _has_images(self) -> Self:
        others = self.images or self.imerg or self.radar or self.originals or self.files
        if self.simulated is not None and others:
            raise ValueError("simulated weather cannot be mixed with real data")
        if self.simulated is None and not (self.images or self.originals or self.files):
            raise ValueError("name the satellite under `images`, or your own `files`")
        return self


class CaseFile(_Part):
    format_version: Annotated[int, readable_up_to(FORMAT_VERSION)] = FORMAT_VERSION
    title: Text
    region: str = ""
    story: str = ""
    box: Annotated[Box, _checked(_box)]
    time_zone: str = "UTC"  # for display only; times in the file are UTC unless they name an offset
    issue_time: Time
    windows: Annotated[tuple[Window, ...], Listed] = Field(min_length=1)
    sources: Sources
    delay_minutes: float = Field(20, ge=0, le=10_000)  # from an image's stamp until its forecast is in hand
    warning_mm: float = Field(gt=0)  # in six hours
    warning_chance: Annotated[float, BeforeValidator(_share)] = Field(0.3, gt=0, le=1)  # of `warning_mm`
    places: Annotated[tuple[CasePlace, ...], Listed] = Field(min_length=1, max_length=MAX_PLACES)
    published: Annotated[tuple[Published, ...], Listed] = ()
    model: str = ""  # a name, or a folder relative to the case file
    adapt_years: Annotated[str, _checked(_years)] = ""  # that `nowcast adapt` should learn the region from

    @field_validator("time_zone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is no time zone; write one such as Asia/Seoul or UTC") from None
        return name

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if sum((window.end - window.start) / HOUR + 1 for window in self.windows) > MAX_ISSUE_TIMES:
            raise ValueError(f"the windows hold more than the limit of {MAX_ISSUE_TIMES} issue times")
        if self.issue_time not in self.issue_times:
            raise ValueError("issue_time must be a whole number of hours into one of the windows")
        if len({place.name for place in self.places}) < len(self.places):
            raise ValueError("two places have the same name")
        west, south, east, north = self.box
        for place in self.places:
            if not (south <= place.latitude <= north and (place.longitude - west) % 360 <= east - west):
                raise ValueError(
                    f"{place.name} (latitude {place.latitude:g}, longitude {place.longitude:g}) lies outside "
                    f"the box {self.box} (west, south, east, north)"
                )
        return self

    @property
    def issue_times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(sorted({time for window in self.windows for time in window.issue_times}))


class Case(CaseFile):
    path: Path
    files_are_simulated: bool = False  # known only once they are opened; see `labelled`

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def shipped(self) -> bool:
        return self.path.parent == SHIPPED_FOLDER

    @property
    def handle(self) -> str:
        """What a command takes to mean this case."""
        return self.name if self.shipped else str(self.path)

    @property
    def simulated(self) -> bool:
        return self.sources.simulated is not None or self.files_are_simulated

    @property
    def marks(self) -> list[Mark]:
        return [Mark.around(p.name, p.longitude, p.latitude, p.radius_km) for p in self.places]

    @property
    def picture(self) -> Path | None:
        path = (PICTURES_FOLDER if self.shipped else self.path.parent) / f"{self.name}.png"
        return path if path.is_file() else None


def chosen_issue_time(issue_times: pd.DatetimeIndex, chosen: TimeLike) -> pd.Timestamp:
    """`chosen`, which must be one of `issue_times`."""
    if (time := parse_time(chosen)) not in issue_times:
        first, last = map(format_time, issue_times[[0, -1]])
        raise InputError(
            f"{format_time(time)} is not an issue time of this case. They run from {first} to {last}."
        )
    return time


def is_case(name_or_path: PathLike) -> bool:
    return name_or_path in SHIPPED or Path(name_or_path).suffix.lower() in (".yaml", ".yml")


def load_case(name_or_path: PathLike | Case) -> Case:
    """A shipped case by its name, or your own by the path of its YAML file."""
    if isinstance(name_or_path, Case):
        return name_or_path
    given = str(name_or_path)
    path = (
        SHIPPED_FOLDER / f"{given}.yaml" if name_or_path in SHIPPED else Path(given).expanduser().absolute()
    )
    if not path.is_file():
        raise InputError(f"There is no case {given!r}. Give a YAML file or one of: {', '.join(SHIPPED)}.")
    return Case.model_construct(path=path, **dict(load_yaml_model(path, CaseFile)))
