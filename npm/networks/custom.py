"""A user's own networks. A recipe or a model folder only names one: nothing in either is ever imported."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from torch import Tensor

from npm.networks.interfaces import ImageStage2, Stage1, Stage1Config
from npm.support.errors import ModelError
from npm.support.plugins import group_of, load_plugin, plugin_names

_defined: dict[str, type] = {}


class _Named:
    """Makes `class Mine(..., name="mine")` known to recipes by that name."""

    def __init_subclass__(cls, name: str | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        if name is not None:
            _defined[name] = cls


class Network(_Named, Stage1):
    """A stage 1 of your own. Subclass it as `class Mine(Network, name="mine")`, and write `forecast`.

    `channels`, `past` and `leads` are counts; `options` are the recipe's, as text.
    """

    def __init__(self, channels: int, past: int, leads: int, options: dict[str, str]) -> None:
        super().__init__()
        self.channels = channels
        self.past = past
        self.leads = leads
        self.options = options


class RainNetwork(_Named, ImageStage2):
    """A stage 2 of your own. Subclass it as `class Mine(RainNetwork, name="mine")`, and write `forward`.

    `forward(images, terrain)` takes normalised images (n, channel, y, x) and terrain (n, 2, y, x), of any
    size. It gives scaled rain (n, 1, y, x): log(1 + mm/h) / log(101), so 0 is dry and 1 is 100 mm/h.
    """

    def __init__(self, channels: int, options: dict[str, str]) -> None:
        super().__init__()
        self.channels = channels
        self.options = options

    def errors(self, images: Tensor, terrain: Tensor, rain: Tensor) -> Tensor:
        """The loss in each cell against the observed, scaled `rain`. Unobserved cells are left out later."""
        return (self(images, terrain).float() - rain).square()


Base = TypeVar("Base", Network, RainNetwork)


def _class_of(name: str, base: type[Base]) -> type[Base]:
    if name not in _defined and name in plugin_names("networks"):
        _defined[name] = load_plugin("networks", name)
    if name not in _defined:
        raise ModelError(
            f"The network {name!r} is not defined. Import its class first, "
            f"or install the package that offers it under the entry point {group_of('networks')}."
        )
    found = _defined[name]
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ModelError(f"The network {name!r} cannot be this stage, which needs an npm.{base.__name__}.")
    return found


@dataclass(frozen=True)
class CustomStage1Config(Stage1Config):
    kind: Literal["custom"] = "custom"
    name: str = ""
    options: dict[str, str] = field(default_factory=dict)
    solar_time: bool = False
    day_embedding: bool = False  # whether it reads the day, so that swapping it means something
    hour_embedding: bool = False

    def build(self, channels: int, past: int, leads: int) -> Stage1:
        return _class_of(self.name, Network)(channels, past, leads, dict(self.options))


@dataclass(frozen=True)
class CustomStage2Config:
    kind: Literal["custom"] = "custom"
    name: str = ""
    options: dict[str, str] = field(default_factory=dict)

    def build(self, channels: int) -> ImageStage2:
        return _class_of(self.name, RainNetwork)(channels, dict(self.options))
