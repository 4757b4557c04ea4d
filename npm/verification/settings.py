"""What a verification is asked for, apart from its data and models."""

from dataclasses import dataclass

import pandas as pd

from npm.forecasts.members import check_members
from npm.support.errors import InputError
from npm.support.times import HOUR

# With nine, the truth has ten ranks, and the outer members are the 10% and 90% quantiles.
MEMBERS = 9


@dataclass(frozen=True)
class Settings:
    leads: pd.TimedeltaIndex
    thresholds: tuple[float, ...]  # mm/h, rising
    members: int  # to draw from a model that has odds
    storms: bool = False  # whether storms are tracked and compared
    means: bool = False  # whether each rate is the mean since the lead before, as a weather model gives it

    def __post_init__(self) -> None:
        if not self.thresholds:
            raise InputError("Give at least one threshold, in mm/h.")
        check_members(self.members, seed=0)
        if self.members == 1:
            raise InputError("One member has no spread to score. Ask for two or more, or for 0.")

    @property
    def hours(self) -> float:
        return self.leads[-1] / HOUR
