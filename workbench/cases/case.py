"""A case: a small YAML file that says where, when and from which data to forecast."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import pandas as pd
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    PlainValidator,
    field_validator,
    model_validator,
)

from npm.geo.grid import Box
from npm.nowcasters.hub import pinned
from npm.nowcasters.protocol import MAX_HOURS, Needs
from npm.support.dates import parse_years
from npm.support.errors import InputError, LimitError, NowcastError
from npm.support.files import PathLike
from npm.support.numbers import positive_values
from npm.support.times import HOUR, TimeLike, format_time, parse_end, parse_time
from npm.support.yaml_files import load_yaml_model, readable_up_to
from npm.totals import Place, read_places
from workbench.display.marks import Mark, beside

# 2 added `warning_chance`, `model` and `adapt_years`; 3 added `warning_hours`, `areas` and `every_minutes`.
FORMAT_VERSION = 3
USUAL_AMOUNT = 20.0  # mm, where no case gives a threshold
USUAL_LEVEL = 0.3  # the chance at which a warning is given
SHIPPED_FOLDER = Path(__file__).with_name("shipped")
PICTURES_FOLDER = Path(__file__).with_name("pictures")
SHIPPED = (
    *("west-africa-2016", "south-america-2019", "simulated"),
    *("north-korea-2024", "papua-new-guinea-2024", "texas-2025"),
)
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


def check_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"{name!r} is no time zone; write one such as Asia/Seoul or UTC") from None


def check_level(level: float) -> None:
    if not 0 < level <= 1:
        raise InputError(f"A warning level is a chance above 0 and up to 1, such as 0.3, not {level:g}.")


def _file_alone(value: Any) -> Any:
    return {"file": value} if isinstance(value, str) else value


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
    every_minutes: int = Field(60, ge=1, le=10_000)

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.end < self.start:
            raise ValueError("the window ends before it starts")
        return self

    @property
    def step(self) -> pd.Timedelta:
        return pd.Timedelta(minutes=self.every_minutes)

    @property
    def issue_times(self) -> pd.DatetimeIndex:
        return pd.date_range(self.start, self.end, freq=self.step, unit="ns")


class CasePlace(_Part):
    name: Text
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=360)
    radius_km: float = Field(25, ge=0, le=500)  # rain is the mean over this circle; 0 is one cell


class Areas(_Part):
    """A file of basins or gauges, as `--areas` takes it."""

    file: Text  # relative to the case file
    name_field: Text | None = None
    layer: Text | None = None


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


def _lies_in(box: Box, longitude: float, latitude: float) -> bool:
    return box.south <= latitude <= box.north and (longitude - box.west) % 360 <= box.east - box.west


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
    warning_mm: float = Field(gt=0)  # in `warning_hours`
    warning_hours: float | None = Field(
        None, gt=0, le=MAX_HOURS
    )  # None is as long as the model's usual forecast
    warning_chance: Annotated[float, BeforeValidator(_share)] = Field(
        USUAL_LEVEL, gt=0, le=1
    )  # of `warning_mm`
    places: Annotated[tuple[CasePlace, ...], Listed] = Field((), max_length=MAX_PLACES)
    areas: Annotated[Areas | None, BeforeValidator(_file_alone)] = None
    published: Annotated[tuple[Published, ...], Listed] = ()
    model: Annotated[str, AfterValidator(pinned)] = ""  # a name, or a folder relative to the case file
    adapt_years: Annotated[str, _checked(_years)] = ""  # that `nowcast adapt` should learn the region from

    @field_validator("time_zone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            check_zone(name)
        except InputError as error:
            raise ValueError(str(error)) from None
        return name

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if sum((window.end - window.start) / window.step + 1 for window in self.windows) > MAX_ISSUE_TIMES:
            raise ValueError(f"the windows hold more than the limit of {MAX_ISSUE_TIMES} issue times")
        if self.issue_time not in self.issue_times:
            raise ValueError("issue_time must be an issue time of one of the windows")
        if not self.places and not self.areas:
            raise ValueError("name at least one place under `places`, or a file of basins under `areas`")
        if len({place.name for place in self.places}) < len(self.places):
            raise ValueError("two places have the same name")
        for place in self.places:
            if not _lies_in(self.box, place.longitude, place.latitude):
                raise ValueError(
                    f"{place.name} (latitude {place.latitude:g}, longitude {place.longitude:g}) lies outside "
                    f"the box {self.box} (west, south, east, north)"
                )
        return self

    def areas_beside(self, case_file: Path) -> Path | None:
        return case_file.parent / Path(self.areas.file).expanduser() if self.areas else None

    @property
    def issue_times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(sorted({time for window in self.windows for time in window.issue_times}))


class Case(CaseFile):
    path: Path
    files_are_simulated: bool = False  # known only once they are opened; see `labelled`
    basins: tuple[InstanceOf[Place], ...] = ()  # those of `areas`
    other_models: tuple[InstanceOf[Needs], ...] = ()  # that it is run with, and so must have the data for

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
        """Its towns, then its basins."""
        towns = [Mark.around(p.name, p.longitude, p.latitude, p.radius_km) for p in self.places]
        return beside(towns, list(map(Mark.of, self.basins)))

    @property
    def period(self) -> pd.Timedelta:
        """The length of the totals that a warning is about. Until `timed_for`, that is for a usual model."""
        return Needs().leads()[-1] if self.warning_hours is None else (self.warning_hours * HOUR).round("s")

    def timed_for(self, needs: Needs) -> "Case":
        """The case with its warning period settled. That must be one of the model's leads."""
        last = needs.leads(self.warning_hours)[-1]
        if self.warning_hours is not None and last != self.period:
            raise InputError(
                f"The warning period of {self.warning_hours:g} h is not one of the model's leads, which are "
                f"{needs.step_minutes} minutes apart. Choose one that is, such as {last / HOUR:g} h."
            )
        return self.model_copy(update={"warning_hours": last / HOUR})

    def with_warning(self, amount: float | None, level: float | None, zone: str | None = None) -> "Case":
        """The case with another threshold in mm, level of chance or time zone. None keeps its own."""
        positive_values([] if amount is None else amount, "A total to exceed, in mm,")
        check_level(self.warning_chance if level is None else level)
        check_zone(zone or self.time_zone)
        given = {"warning_mm": amount, "warning_chance": level, "time_zone": zone}
        return self.model_copy(update={name: value for name, value in given.items() if value is not None})

    def over(self, hours: float | None) -> "Case":
        """The case with another warning period. None keeps its own."""
        if hours is None:
            return self
        Needs(step_minutes=1).leads(hours)  # refuses what is no length of a forecast
        return self.model_copy(update={"warning_hours": hours})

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
    case = Case.model_construct(path=path, **dict(load_yaml_model(path, CaseFile)))
    return case.model_copy(update={"basins": _basins_of(case)})


def _basins_of(case: Case) -> tuple[Place, ...]:
    if case.areas is None or (file := case.areas_beside(case.path)) is None:
        return ()
    basins = read_places(file, case.areas.name_field, case.areas.layer)
    if (count := len(basins) + len(case.places)) > MAX_PLACES:
        raise LimitError(f"A case has at most {MAX_PLACES} places and areas, and {case.path} has {count}.")
    for mark in map(Mark.of, basins):
        if not _lies_in(case.box, mark.longitude, mark.latitude):
            raise InputError(f"In {file}, {mark.name} lies outside the case's box {case.box}.")
    return tuple(basins)


def areas_file_of(case_file: PathLike) -> Path | None:
    """The file of basins that a case file names. None if it names none, or cannot be read."""
    path = Path(case_file).expanduser()
    with suppress(NowcastError):
        return load_yaml_model(path, CaseFile).areas_beside(path) if path.is_file() else None
    return None
