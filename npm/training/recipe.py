"""Recipes: everything that decides a training run, but the data."""

import datetime as dt
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from npm.networks.extra_fields import BUILT_IN
from npm.networks.past_rain.cuboids import HEAD_WIDTH
from npm.networks.past_rain.given import GIVEN_FRAMES
from npm.networks.past_rain.prediff import PreDiffConfig
from npm.networks.stage1.encoder_decoder import EncoderDecoderConfig
from npm.networks.stage2.exceedance import ExceedanceConfig
from npm.networks.stage2.stegogan import PatchDiscriminator, StegoConfig
from npm.networks.system import Architecture
from npm.support.errors import InputError
from npm.support.files import PathLike
from npm.support.quantities import CHANNELS, THRESHOLDS
from npm.support.yaml_files import load_yaml, readable_up_to, validate

FORMAT_VERSION = 2
RECIPES_FOLDER = Path(__file__).with_name("recipes")
MAX_EXTENDS = 8

_RANGES = {
    "resolution": (0.005, 1),
    "wind_resolution": (0.005, 1),
    "step_minutes": (5, 60),
    "past": (2, 24),
    "leads": (1, 36),
    "members": (1, 16),
    "mirrors": (1, 4),
    "stage1.width": (4, 512),
    "stage1.hidden": (2, 2048),
    "stage1.blocks": (1, 32),
    "stage1.expansion": (1, 8),
    "stage1.kernel": (1, 11),
    "stage1.patch": (1, 4),
    "stage1.early_leads": (0, 36),
    "stage1.late_blocks": (1, 32),
    "stage1.drop_path": (0, 0.9),
    "stage2.width": (2, 256),
    "stage2.blocks": (1, 12),
    "stage2.split": (0, 11),
    "stage2.pool": (0, 1000),
    "stage2.sampling_steps": (1, 1000),
    "stage2.draws": (2, 100),
    "stage2.variance": (0, 4),
    "past_rain.leads": (0, 36),
    "past_rain.width": (4, 256),
    "past_rain.latent_channels": (1, 64),
    "past_rain.sampling_steps": (1, 1000),
    "past_rain.draws": (2, 100),
    "past_rain.guidance": (0, 1),
}

Share = Annotated[float, Field(ge=0, le=1)]


def _iso_date(value: Any) -> Any:
    # Left to itself, the schema would read 20160804 as seconds since 1970.
    try:
        return dt.date.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("write a date as year-month-day, like 2024-07-26") from None


Day = Annotated[dt.date, pydantic.BeforeValidator(_iso_date)]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Period(Section):
    """Days in UTC, with both ends included."""

    first: Day
    """The first day, written like 2024-07-26."""
    last: Day = dt.date.max
    """The last day. Without it the period has no end."""

    @pydantic.model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.last < self.first:
            raise ValueError("the period ends before it starts")
        return self

    def __contains__(self, day: dt.date) -> bool:
        return self.first <= day <= self.last


class Split(Section):
    """A region with days in the listed periods uses them; any other keeps its last days back."""

    test: list[Period] = []
    """Periods, each `{first, last}`, that serve nothing but scoring."""
    validation: list[Period] = []
    """Periods for the curves, and for calibration if there are no teachers."""
    test_share: Share = 0.25
    """The last share of a region's days that is kept for testing, if it has none in `test`."""
    validation_share: Share = 0.15
    """The same for validation. These days come just before the test days."""
    train_on_validation: bool = False
    """Whether the weights learn from the validation days too, for a last run once the design is chosen."""


class Sampling(Section):
    """How the crops of a training step are drawn."""

    crop: Annotated[int, Field(ge=16, le=2048)] = 768
    """The side of a crop, in cells."""
    batch: Annotated[int, Field(ge=1, le=1024)] = 1
    """Crops in a step, on each device."""
    season_aware: bool = True
    """Whether each calendar month is drawn equally often, however many days it has."""
    month_weights: dict[Annotated[int, Field(ge=1, le=12)], PositiveFloat] = {}
    """Factors on the chance of some months: `{12: 2}` draws December twice as often."""
    wet_preference: Annotated[float, Field(ge=0, le=0.95)] = 0.0
    """The share of dry crops that are turned down."""
    leads: NonNegativeInt = 0
    """With `motion`, each crop teaches a run of this many leads, since neighbours teach much the same. 0 is all."""


class Augmentation(Section):
    """Random changes to each crop, so that a few days stand for many."""

    turn: bool = False
    """Whether crops are turned by quarter turns, and mirrored."""
    zoom: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """The largest change of scale, as a natural logarithm."""
    drift: Annotated[float, Field(ge=0, le=5)] = 0.0
    """The standard deviation of a slight added wind, in cells of `model.wind_resolution` a step."""
    wind: Annotated[float, Field(ge=0, le=16)] = 0.0
    """The fastest added strong wind, in the same units. By default, 12 is 37 m/s."""
    windy_share: Share = 0.35
    """The share of crops that get a strong wind."""
    kelvin_offset: NonNegativeFloat = 0.0
    """The standard deviation, in K, of an offset that is added to all the images of a crop."""
    hour_jitter: NonNegativeFloat = 0.0
    """The standard deviation, in hours, of an error in the hour that the network is told."""
    day_jitter: NonNegativeFloat = 0.0
    """The same for the day of the year, in days."""
    day_drop: Share = 0.0
    """The share of crops that are told a random day, so that a short record teaches no false season."""
    elevation_drop: Share = 0.0
    """The share of crops whose land is made flat, at a random height."""
    cold_ground: Share = 0.0
    """The share of crops that are put over simulated cold, still and dry ground."""
    lost_frames: Share = 0.0
    """The share of crops that lose some input frames, for a model with `lost_frames`."""
    partial_rain: Share = 0.0
    """The share of crops whose past rain covers only a part of them."""
    late_rain: Share = 0.0
    """The share of crops whose past rain is 1 to 2.5 steps old. In the others it is 0 or half a step old."""
    rain_error: NonNegativeFloat = (
        0.0  # the standard deviation of log(factor) on past rain, in half the samples
    )
    """The standard deviation of the logarithm of a factor on past rain, in half of the crops."""


class Schedule(Section):
    """How long and how fast a network learns."""

    steps: PositiveInt = 100_000
    """The number of optimiser steps."""
    optimiser: Literal["adam", "muon"] = "adam"
    """AdamW; or Muon, which gains more from each step on a CPU."""
    learning_rate: PositiveFloat = 1e-4
    """The highest learning rate."""
    decay: Literal["cosine", "linear"] = "cosine"
    """How the rate falls to 0: along half a cosine, or in a line over the last 70% of the steps."""
    warmup: NonNegativeInt = 0
    """The steps over which the rate rises at the start."""
    weight_decay: NonNegativeFloat = 0.0
    """The decay of the convolutions' weights."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """Adam's first beta."""


class Distillation(Section):
    """Teachers, each of which leaves some days out, and then the model, which learns from all of them.

    One network then has the skill of several. It is calibrated on each teacher's forecasts of the days
    that it left out. Only an exceedance stage 2 is distilled.
    """

    teachers: Annotated[int, Field(ge=0, le=16)] = 0
    """How many teachers there are: 0, or at least 2."""
    fixed_frame_teachers: Annotated[int, Field(ge=0, le=16)] = 0
    """Further teachers without `motion`, for a new model that has it. They teach only where the wind is light."""
    taught_share: Share = 0.7
    """The share of each target that is a teacher's forecast. The rest is what was observed."""
    length: Annotated[float, Field(gt=0, le=100)] = 1.0
    """The model's steps, as a multiple of a teacher's."""
    grow_parent: bool = False
    """Whether the starting model gains the recipe's later leads, and its `lost_frames`. It teaches the leads that it
    had, and learns the others, by `fine_tune`, from new teachers."""


def _check_past_rain(model: Architecture) -> None:
    if model.past < GIVEN_FRAMES:
        raise ValueError(f"model.past must be at least {GIVEN_FRAMES} for a model that takes past rain")
    if (
        isinstance(model.past_rain, PreDiffConfig)
        and model.past_rain.width > HEAD_WIDTH
        and model.past_rain.width % HEAD_WIDTH
    ):
        raise ValueError(f"in model, past_rain.width must be under {HEAD_WIDTH} or a multiple of it")


def _extra_row(extra: Any) -> Any:
    row = {"name": extra} if isinstance(extra, str) else extra
    name = row.get("name") if isinstance(row, dict) else None
    return {**asdict(BUILT_IN[name]), **row} if isinstance(name, str) and name in BUILT_IN else row


def _check_extras(model: Architecture) -> None:
    names = [extra.name for extra in model.extras]
    if len(set(names)) < len(names) or set(names) & {*CHANNELS, "rain"}:
        raise ValueError("model.extras must name each field once, and neither a channel nor rain")
    for extra in model.extras:
        for row in BUILT_IN.values():
            if (extra.kind == row.kind) != (extra.name == row.name):
                raise ValueError(
                    f"in model.extras, {row.name} is of the kind {row.kind}, and no other field is"
                )
        if extra.kind == "forecast" and (extra.units != "mm/h" or None in (extra.centre, extra.spread)):
            raise ValueError(
                f"in model.extras, {extra.name} is always in mm/h, and needs a centre and a spread"
            )
        if any(number is not None and number <= 0 for number in (extra.spread, extra.log_offset)):
            raise ValueError(
                f"in model.extras, the spread and the log_offset of {extra.name} must be above 0"
            )
        if extra.kind != "observed" and not model.rates:
            raise ValueError(
                f"{extra.name} weighs the odds, so it needs an exceedance stage 2. Set model.extras: []"
            )
    if model.global_rain and model.past_rain:
        raise ValueError("a model takes either global_rain or past_rain, not both")


class Recipe(Section):
    """Everything that decides a training run, but the data."""

    format_version: Annotated[PositiveInt, readable_up_to(FORMAT_VERSION)] = FORMAT_VERSION
    """The version of this file format."""
    description: str = ""
    """One line, which `nowcast train --list` shows."""
    model: Architecture = Architecture()
    """The networks, and the grid and clock that they own."""
    truth: Literal["imerg", "radar", "other"] | None = None
    """Which observed rain to learn from. By default it is the first of IMERG, radar and other rain."""
    correct_viewing_angle: bool = False
    """Whether raw images are corrected for parallax and limb cooling, in training and ever after."""
    simulated_years: Annotated[int, Field(ge=0, le=20)] = 0
    """Years of simulated storms to train on, if no data is given."""
    split: Split = Split()
    """Which days are kept back."""
    sampling: Sampling = Sampling()
    """The crops of stage 1, and of an exceedance stage 2 or a network for past rain."""
    augmentation: Augmentation = Augmentation()
    """Random changes to the crops."""
    schedule: Schedule = Schedule()
    """The schedule of stage 1, and of an exceedance stage 2 or a network for past rain."""
    stage2_schedule: Schedule = Schedule()
    """The schedule of a stage 2 that is trained apart, and of PreDiff's autoencoder."""
    stage2_sampling: Sampling = Sampling(crop=256)
    """The crops for `stage2_schedule`."""
    fine_tune: Schedule = Schedule()
    """It replaces both schedules when training starts from a model."""
    distillation: Distillation = Distillation()
    """Teachers for the model."""
    consistency_weight: NonNegativeFloat = 0.1
    """The weight of the paper's temporal consistency term in the loss."""
    rain_weight: NonNegativeFloat = 5.0
    """The weight of the rain's loss beside the images', with an exceedance stage 2."""
    losses: dict[str, NonNegativeFloat] = {}
    """Further losses, as `{NAME: WEIGHT}`. Each names a subclass of `npm.Loss`."""
    seed: NonNegativeInt = 0
    """It decides the first weights and every crop."""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    """`auto` is mixed bfloat16 where the hardware has it, and else float32."""
    gradient_checkpointing: bool = False
    """Whether stage 1 trades time for memory."""
    save_every: PositiveInt = 500
    """The steps between checkpoints, each of which has a validation."""
    licence: str = "Apache-2.0"
    """The licence of the weights, for the model's card. Left as it is, a tuned model keeps its parent's."""

    @pydantic.field_validator("model", mode="before")
    @classmethod
    def _extras_as_rows(cls, model: Any) -> Any:
        if not isinstance(model, dict):
            return model
        channels = model.get("channels")
        if isinstance(channels, list) and (others := [name for name in channels if name not in CHANNELS]):
            raise ValueError(
                f"channels are any of {', '.join(CHANNELS)}. Name another field, such as {others[0]}, under extras"
            )
        extras = model.get("extras", [])
        rows = [_extra_row(extra) for extra in extras] if isinstance(extras, list) else extras
        return {**model, "extras": rows}

    @pydantic.model_validator(mode="after")
    def _buildable(self) -> Self:
        model, first, second = self.model, self.model.stage1, self.model.stage2
        values = {**asdict(model), **{f"stage1.{k}": v for k, v in asdict(first).items()}}
        values |= {f"stage2.{key}": value for key, value in asdict(second).items()}
        if model.past_rain is not None:
            values |= {f"past_rain.{key}": value for key, value in asdict(model.past_rain).items()}
            _check_past_rain(model)
        ranges = {name: (values[name], *limits) for name, limits in _RANGES.items() if name in values}
        if isinstance(first, EncoderDecoderConfig):
            ranges["the number of stage1.strides"] = (len(first.strides), 1, 8)
            ranges |= {
                f"stage1.strides[{index}]": (stride, 1, 2) for index, stride in enumerate(first.strides)
            }
            if model.past != model.leads and not (first.predict_change or values.get("stage1.motion")):
                raise ValueError(
                    "model.past and model.leads must be equal unless stage1.predict_change is on"
                )
        for name, (value, low, high) in ranges.items():
            if not low <= value <= high:
                raise ValueError(f"in model, {name} must be from {low} to {high}, not {value}")
        if not model.channels or len(set(model.channels)) < len(model.channels):
            raise ValueError("model.channels must name at least one channel, and each only once")
        if any(model.kelvin_scales.get(name, (0, 0))[1] <= 0 for name in model.channels):
            raise ValueError("model.kelvin_scales must give each channel a centre and a positive spread")
        if (
            values.get("stage1.width", 2) % 2
            or values.get("stage2.width", 2) % 2
            or values.get("stage1.kernel", 1) % 2 == 0
        ):
            raise ValueError("in model, a width must be even and a kernel odd")
        _check_extras(model)
        rates = list(model.rates)
        if rates and not (rates[0] > 0 and rates == sorted(set(rates)) and set(THRESHOLDS) <= set(rates)):
            raise ValueError("model.stage2.rates must rise from above 0, and include 1, 4 and 8")
        if values.get("stage1.stationary") and not values["stage1.motion"]:
            raise ValueError("in model, stage1.stationary needs stage1.motion")
        if self.distillation.teachers == 1:
            raise ValueError("distillation.teachers must be 0, or at least 2")
        if self.stage2_sampling.crop < PatchDiscriminator.SMALLEST_INPUT:
            raise ValueError(f"stage2_sampling.crop must be at least {PatchDiscriminator.SMALLEST_INPUT}")
        if isinstance(second, StegoConfig) and not second.paired_weight and self.stage2_sampling.batch < 2:
            raise ValueError("unpaired StegoGAN needs a stage2_sampling.batch of at least 2")
        return self

    @property
    def teachers(self) -> int:
        return self.distillation.teachers if self.model.rates else 0

    def changed(self, **settings: Any) -> "Recipe":
        """A copy with settings replaced; a mapping changes only the keys that it holds."""
        return validate(_extended(self.model_dump(mode="json"), settings), Recipe, "The recipe")


RecipeLike = PathLike | Recipe


def shipped_recipes() -> dict[str, Path]:
    return {
        path.stem: path
        for path in sorted(RECIPES_FOLDER.rglob("*.yaml"), key=lambda path: (len(path.parts), path))
    }


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        if (
            isinstance(value, dict)
            and isinstance(old, dict)
            and value.get("kind", old.get("kind")) == old.get("kind")
        ):
            value = _merge(old, value)
        merged[key] = value
    return merged


def _extended(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes`. A stage 2 that gives no odds does not inherit the climate, which weighs them."""
    merged = _merge(base, changes)
    model = merged["model"]
    if isinstance(model, dict) and isinstance(model["stage2"], dict):
        inherited = "extras" not in changes.get("model", {})
        if inherited and model["stage2"].get("kind") != ExceedanceConfig.kind:
            model["extras"] = [row for row in model["extras"] if _extra_row(row).get("kind") != "date"]
    return merged


def _migrated(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    """The settings of a file of any earlier format, in today's. A file that states no format may be of any."""
    if str(settings.get("format_version", 1)) != "1":
        return settings
    if settings.pop("area_bias", None) is not None:
        logging.getLogger("npm").warning(
            "%s sets area_bias, which is no longer used: `rain` now covers the area that the chances imply.",
            path,
        )
    return {**settings, "format_version": FORMAT_VERSION}


def _settings(recipe: PathLike, beside: Path, depth: int) -> dict[str, Any]:
    named = isinstance(recipe, str) and recipe in shipped_recipes()
    path = shipped_recipes()[str(recipe)] if named else beside / Path(recipe).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no recipe {str(recipe)!r}. Give a YAML file, or a name from `nowcast train --list`."
        )
    if depth > MAX_EXTENDS:
        raise InputError(f"{path} extends itself, or more than {MAX_EXTENDS} other recipes.")
    settings = _migrated(load_yaml(path), path)
    parent = settings.pop("extends", None)
    base = _settings(str(parent), path.parent, depth + 1) if parent else Recipe().model_dump(mode="json")
    return _extended(base, settings)


def load_recipe(recipe: RecipeLike, beside: Path = Path()) -> Recipe:
    """A shipped recipe by name, or a YAML file. With `extends: NAME` a file gives only what differs."""
    return recipe if isinstance(recipe, Recipe) else validate(_settings(recipe, beside, 0), Recipe, recipe)
