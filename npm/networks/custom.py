"""A user's own stage 1. A recipe or a model folder only names it: nothing in either is ever imported."""

from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any, Literal

from npm.networks.interfaces import Stage1, Stage1Config
from npm.support.errors import ModelError

ENTRY_POINTS = "npm_workbench.networks"

_defined: dict[str, type["Network"]] = {}


class Network(Stage1):
    """Subclass this as `class Mine(Network, name="mine")`, and write `forecast`.

    `channels`, `past` and `leads` are counts; `options` are the recipe's, as text.
    """

    def __init__(self, channels: int, past: int, leads: int, options: dict[str, str]) -> None:
        super().__init__()
        self.channels, self.past, self.leads, self.options = channels, past, leads, options

    def __init_subclass__(cls, name: str | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        if name is not None:
            _defined[name] = cls


@dataclass(frozen=True)
class CustomConfig(Stage1Config):
    kind: Literal["custom"] = "custom"
    name: str = ""
    options: dict[str, str] = field(default_factory=dict)
    solar_time: bool = False
    day_embedding: bool = False  # whether it reads the day, so that swapping it means something
    hour_embedding: bool = False

    def build(self, channels: int, past: int, leads: int) -> Stage1:
        if self.name not in _defined:
            for installed in entry_points(group=ENTRY_POINTS, name=self.name):
                _defined[self.name] = installed.load()
        if self.name not in _defined:
            raise ModelError(
                f"The network {self.name!r} is not defined. Import its class first, "
                f"or install the package that offers it under the entry point {ENTRY_POINTS}."
            )
        return _defined[self.name](channels, past, leads, dict(self.options))
