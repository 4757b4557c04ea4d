"""A user's own networks. A recipe or a model folder only names one: nothing in either is ever imported."""

from dataclasses import dataclass, field
from typing import Literal, TypeVar

from torch import Tensor

from npm.networks.interfaces import ImageStage2, Stage1, Stage1Config
from npm.support.errors import ModelError
from npm.support.plugins import Named, group_of, named_class


class Network(Named, Stage1):
    """A stage 1 of your own, which a recipe names as `{kind: custom, name: NAME}`.

    Subclass it with a `name`, and write `forecast(past, conditions)`. That takes normalised images
    (batch, past, channel, y, x), and gives (batch, lead, channel, y, x).

    Parameters
    ----------
    channels, past, leads
        The numbers of channels, of input frames and of output frames.
    options
        The recipe's, as text.

    Examples
    --------
    >>> class Frozen(npm.Network, name="frozen-frame"):
    ...     def forecast(self, past, conditions):
    ...         return past[:, -1:].expand(-1, self.leads, -1, -1, -1)
    >>> import torch
    >>> Frozen(1, 6, 3, {}).forecast(torch.zeros(2, 6, 1, 8, 8), None).shape
    torch.Size([2, 3, 1, 8, 8])
    """

    plugin_kind = "networks"

    def __init__(self, channels: int, past: int, leads: int, options: dict[str, str]) -> None:
        super().__init__()
        self.channels = channels
        self.past = past
        self.leads = leads
        self.options = options


class RainNetwork(Named, ImageStage2):
    """A stage 2 of your own, which a recipe names as `{kind: custom, name: NAME}`.

    Subclass it with a `name`, and write `forward(images, terrain)`. That takes normalised images
    (n, channel, y, x) and terrain (n, 2, y, x), of any size. It gives scaled rain (n, 1, y, x):
    log(1 + mm/h) / log(101), so 0 is dry and 1 is 100 mm/h.

    Parameters
    ----------
    channels
        The number of channels.
    options
        The recipe's, as text.

    Examples
    --------
    >>> class ColdIsWet(npm.RainNetwork, name="cold-is-wet"):
    ...     def forward(self, images, terrain):
    ...         return -images[:, :1] / 4
    >>> import torch
    >>> round(ColdIsWet(1, {}).rain(torch.full((1, 1, 1, 1), -2.0), None).item())  # mm/h
    9
    """

    plugin_kind = "networks"

    def __init__(self, channels: int, options: dict[str, str]) -> None:
        super().__init__()
        self.channels = channels
        self.options = options

    def errors(self, images: Tensor, terrain: Tensor, rain: Tensor) -> Tensor:
        """The loss in each cell against the observed, scaled `rain`. Unobserved cells are left out later."""
        return (self(images, terrain).float() - rain).square()


Base = TypeVar("Base", Network, RainNetwork)


def _class_of(name: str, base: type[Base]) -> type[Base]:
    found = named_class("networks", name)
    if found is None:
        raise ModelError(
            f"The network {name!r} is not defined. Import its class first, "
            f"or install the package that offers it under the entry point {group_of('networks')}."
        )
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ModelError(f"The network {name!r} cannot be this stage, which needs an npm.{base.__name__}.")
    return found


@dataclass(frozen=True)
class CustomStage1Config(Stage1Config):
    """A subclass of `npm.Network`."""

    kind: Literal["custom"] = "custom"
    name: str = ""
    """The name that the class was given."""
    options: dict[str, str] = field(default_factory=dict)
    """Text that is passed to the class."""
    solar_time: bool = False
    """Whether the hour that it is told is local solar time."""
    day_embedding: bool = False
    """Whether it reads the day, so that swapping it means something."""
    hour_embedding: bool = False
    """The same for the hour."""

    def build(self, channels: int, past: int, leads: int) -> Stage1:
        return _class_of(self.name, Network)(channels, past, leads, dict(self.options))


@dataclass(frozen=True)
class CustomStage2Config:
    """A subclass of `npm.RainNetwork`."""

    kind: Literal["custom"] = "custom"
    name: str = ""
    """The name that the class was given."""
    options: dict[str, str] = field(default_factory=dict)
    """Text that is passed to the class."""

    def build(self, channels: int) -> ImageStage2:
        return _class_of(self.name, RainNetwork)(channels, dict(self.options))
