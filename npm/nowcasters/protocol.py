"""What a nowcaster is, what it may ask for (`Needs`), and what more it may offer (the other protocols).

Nothing has to be inherited: an object offers a protocol by having its methods.
"""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Box
from npm.geo.viewing import LimbCurve
from npm.support.errors import InputError
from npm.support.times import HOUR, TimeLike, format_duration

if TYPE_CHECKING:
    from npm.nowcasters.card import ModelCard

FIELD = ("lead", "y", "x")
RUN_START = "run_start"  # a coordinate of the input of a model that takes global rain
DEFAULT_HOURS = 6  # of a forecast, unless its model ends sooner
MAX_HOURS = 24
MAX_RAIN_DELAY = pd.Timedelta(minutes=150)  # older observed rain is not handed to a model


@dataclass(frozen=True)
class Needs:
    """The input and the clock that a model owns. By default that is six hourly frames of 0.1 degree.

    Parameters
    ----------
    channels
        Any of "ir105", "wv063" and "wv073".
    resolution
        The side of its cells, in degrees.
    step_minutes
        The time between its frames, and between its leads.
    frames
        How many frames it is handed. The last is at the issue time.
    required
        How many of the last of them must exist. The others may be all NaN.
    corrected
        Whether raw images are corrected for viewing angle first, as MERGIR is.
    past_rain
        Whether it is also handed `rain` in mm/h: frames a step apart, up to the latest that was complete
        at the issue time. The coordinate `rain_time` has their stamps. Radar is preferred to IMERG.
    rain_optional
        Whether it is handed NaN, and not refused, when there is no rain from the last 2.5 hours.
    reference
        Whether that rain is the truth itself at the times of the frames, with any mean that is still in
        progress. Such a model is only a yardstick.
    bridges
        Above 0, the model copes with lost frames, given one of this many before those that it requires. An image
        up to half a step off may then stand in for a lost one, and the coordinate `image_time` has the true stamps.
    max_leads
        How many leads it can give. None is as many as 24 hours hold.
    extras
        Observed fields of the scene, such as "lightning", that it is handed beside the channels, in their own units.
    limb_curve
        The cooling towards the limb that `corrected` undoes. Models of release 0.2.0 and before have "pyspectral".
    history_hours
        For a model such as `npm-local`: how many hours of earlier images and observed rain it learns from.
    global_rain
        Whether it is handed a global model's rain, as the coordinate `global_rain(lead, y, x)` in mm/h. Each lead is
        from the newest run that had arrived, which began at `run_start(lead)`. It is NaN where there is none.

    Examples
    --------
    >>> from npm.nowcasters.protocol import Needs
    >>> len(Needs(step_minutes=30, frames=3, required=3).leads(hours=6))
    12
    """

    channels: tuple[str, ...] = ("ir105",)
    resolution: float = 0.1
    step_minutes: int = 60
    frames: int = 6
    required: int = 6
    corrected: bool = True
    past_rain: bool = False
    rain_optional: bool = False
    reference: bool = False
    bridges: int = 0
    max_leads: int | None = None
    extras: tuple[str, ...] = ()
    limb_curve: LimbCurve = "mergir"
    history_hours: int = 0
    global_rain: bool = False

    @property
    def step(self) -> pd.Timedelta:
        return pd.Timedelta(minutes=self.step_minutes)

    def offsets(self) -> pd.TimedeltaIndex:
        """The input times relative to the issue time, oldest first."""
        return pd.TimedeltaIndex([self.step * index for index in range(1 - self.frames, 1)]).as_unit("ns")

    @property
    def looks_back(self) -> pd.Timedelta:
        """How long before the issue time the earliest image lies that has a say in a forecast."""
        learnt_from = self.history_hours * HOUR + self.step if self.history_hours else pd.Timedelta(0)
        return max(-self.offsets()[0], learnt_from)

    @property
    def longest_lead(self) -> pd.Timedelta:
        steps = MAX_HOURS * HOUR // self.step
        return self.step * min(steps, self.max_leads or steps)

    def leads(self, hours: float | None = None) -> pd.TimedeltaIndex:
        """Every step up to +`hours`. The default is six hours, or all the leads of a model that ends sooner."""
        if hours is None:
            span = max(self.step, min(DEFAULT_HOURS * HOUR, self.longest_lead))
        elif not isinstance(hours, Real) or not 0 < float(hours) <= MAX_HOURS:
            raise InputError(f"A forecast runs for more than 0 and up to {MAX_HOURS} hours, not {hours!r}.")
        else:
            span = (hours * HOUR).round("s")
        count = span // self.step
        if not count:
            raise InputError(
                f"This model's first lead is +{format_duration(self.step)}, so it has none within {hours:g} h. "
                f"Ask for at least {self.step / HOUR:g} h."
            )
        if count * self.step > self.longest_lead:
            raise InputError(
                f"This model was trained up to +{self.longest_lead / HOUR:g} h, and gives no rain beyond that. "
                f"Ask for {self.longest_lead / HOUR:g} h or less, or train one with more `model.leads`."
            )
        return pd.TimedeltaIndex([self.step * index for index in range(1, count + 1)]).as_unit("ns")

    def blocking(self, missing: np.ndarray) -> np.ndarray:
        """Those of the `missing` frames (frame, ...) that the model cannot do without."""
        first_required = self.frames - self.required
        blocking = np.zeros_like(missing)
        blocking[first_required:] = missing[first_required:]
        if self.bridges:
            recent = slice(max(first_required - self.bridges, 0), first_required)
            blocking[recent] = missing[recent].all(axis=0)
        return blocking

    def lacks_input(self, missing: np.ndarray) -> np.ndarray:
        """Whether there is no forecast without the `missing` frames (frame, ...), for each time or cell."""
        return np.asarray(self.blocking(missing).any(axis=0))

    def input_in_words(self) -> str:
        """The images that a forecast needs, to follow the word "needs"."""
        required = "its own image"
        if self.required > 1:
            required = f"{self.required} images, {self.step_minutes} minutes apart"
        if self.bridges:
            return f"{required}, and one from the {format_duration(self.bridges * self.step)} before"
        return required


@runtime_checkable
class Nowcaster(Protocol):
    """Anything with this method. It may also have `name` (a string) and `needs` (a `Needs`).

    Examples
    --------
    >>> class ColdCloud:
    ...     def forecast(self, past, leads):
    ...         rain = 5.0 * (past["ir105"].isel(time=-1, drop=True) < 220)
    ...         return rain.expand_dims(lead=leads).to_dataset(name="rain")
    >>> npm.forecast(npm.simulate(hours=6, bbox=(60, -8, 64, -5)), model=ColdCloud()).attrs["model"]
    'ColdCloud'
    """

    def forecast(self, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
        """From images (time, y, x) in K, give `rain(lead, y, x)` in mm/h on the same grid.

        It may add `mean_rain(lead, y, x)`, `chance(threshold, lead, y, x)`, `member_rain(member, lead, y, x)`,
        forecast channels, `past_rain(past, y, x)` and attributes. Axes that have labels may run in any
        order; those without must run as in `past` and `leads`.
        """
        ...


@runtime_checkable
class Swappable(Protocol):
    """It can be told that it is another date or hour."""

    def swapped(self, day: TimeLike | None, hour: float | None) -> Nowcaster: ...


@runtime_checkable
class RainEstimator(Protocol):
    """It can say how much rain falls in observed images, so that step is scored apart from the forecast."""

    def estimate_rain(self, images: xr.Dataset) -> np.ndarray:
        """mm/h (time, y, x) in consecutive frames."""
        ...


class Estimate(NamedTuple):
    """The rain in one observed image, on its cells."""

    rain: np.ndarray  # mm/h: the map to look at
    mean_rain: np.ndarray  # mm/h: the expected rate
    odds: np.ndarray | None = None  # (rate, y, x), if the model has a ladder of rates


@runtime_checkable
class FrameEstimator(Protocol):
    """It can estimate one image at a time, given the one a step before it."""

    def estimate_last(self, pair: xr.Dataset) -> Estimate: ...


@runtime_checkable
class Fitted(Protocol):
    """It learnt from data, so scores on the same days are marked."""

    def has_seen(self, times: pd.DatetimeIndex, box: Box, simulated: bool) -> bool:
        """Whether it learnt from any of `times` in a region that overlaps `box`."""
        ...


@runtime_checkable
class Described(Protocol):
    """It has a model card, which identifies its weights and says what they learnt from."""

    @property
    def card(self) -> "ModelCard": ...


def needs_of(model: Nowcaster) -> Needs:
    return getattr(model, "needs", Needs())


def name_of(model: Nowcaster) -> str:
    return str(getattr(model, "name", type(model).__name__))


def card_of(model: Nowcaster) -> "ModelCard | None":
    return model.card if isinstance(model, Described) else None


def checksum_of(model: Nowcaster) -> str:
    """The SHA-256 of its weights; empty if it has no card."""
    return model.card.checksum if isinstance(model, Described) else ""
