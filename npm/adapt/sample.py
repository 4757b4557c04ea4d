"""The sample of days that an adaptation learns from, with where they come from and how they are used."""

import datetime as dt
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from npm.adapt.days import Day, Role, frame_times, with_role
from npm.adapt.supplies import Service, Supply
from npm.geo.grid import Box
from npm.nowcasters.card import ModelCard
from npm.support.dates import Period
from npm.support.files import PathLike
from npm.support.kept import Identity
from npm.training.recipe import Recipe


@dataclass(frozen=True)
class Sample:
    """The content of a `Plan`, which describes these attributes."""

    box: Box
    years: list[int]
    today: dt.date
    leave_out: list[Period]
    days: list[Day]
    images: Service
    truth: Supply
    start_from: PathLike
    parent: ModelCard
    recipe: Recipe
    global_model: Service | None = None

    @property
    def services(self) -> list[Service]:
        return [
            supply for supply in (self.images, self.truth, self.global_model) if isinstance(supply, Service)
        ]

    @property
    def is_new_model(self) -> bool:
        """Weights mean nothing on cells of another size. The parent is then only the model to beat."""
        return self.recipe.model.resolution != self.parent.architecture.resolution

    @property
    def training_in_words(self) -> str:
        """To follow a number of steps."""
        if self.is_new_model:
            return f"of a new model at {self.recipe.model.resolution:g} degree, to compare with {self.start_from}"
        return f"from {self.start_from}"

    @property
    def cells(self) -> int:
        """In a frame on the model's grid, with the margin."""
        return math.ceil(self.images.box.area / self.recipe.model.resolution**2)

    def times(self, day: Day) -> pd.DatetimeIndex:
        return frame_times(day.date, self.parent.architecture)

    def store_name(self, day: Day) -> str:
        """The name of a day's prepared store. It changes with the day's inputs, so the store is never checked."""
        times = self.times(day)
        described = [
            tuple(self.images.box),
            self.recipe.model.resolution,
            times.asi8.tolist(),
            self.images.mark(times),
            self.truth.mark(times),
            *([self.global_model.name] if self.global_model else []),
        ]
        return f"{day.date}_{hashlib.sha256(repr(described).encode(errors='replace')).hexdigest()[:12]}.zarr"

    def identity(self) -> Identity:
        """What must be the same for a stopped run to be this one. The names of the stores cover the data."""
        return Identity(
            box=list(map(float, self.box)),
            images=[self.images.name, *self.images.channels],
            truth=self.truth.name,
            days=[f"{day.date} {day.role}" for day in self.days],
            starting_model=self.parent.checksum,
            recipe=self.recipe,
        )

    def recipe_for(self, days: Sequence[Day]) -> Recipe:
        """The recipe, with each of `days` in its role."""

        def periods(role: Role) -> list[dict[str, str]]:
            return [{"first": str(day.dates[0]), "last": str(day.dates[1])} for day in with_role(days, role)]

        split = {
            "test": periods("test"),
            "validation": periods("calibration"),
            "test_share": 0,
            "validation_share": 0,
            "train_on_validation": self.recipe.teachers > 0,  # teachers calibrate on what each leaves out
        }
        return self.recipe.changed(split=split)
