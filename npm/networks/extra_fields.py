"""What a model takes besides the infrared and the terrain. Each such field is one row, which its card records."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from npm.support.quantities import GLOBAL_RAIN


@dataclass(frozen=True)
class ExtraField:
    """A row of `model.extras`. A bare name is `climate`, `global_rain`, or an observed field with these defaults."""

    name: str
    """`climate`, `global_rain`, or the name of a field in your files."""
    kind: Literal["observed", "date", "forecast"] = "observed"
    """An `observed` field is given at each frame, beside the images. `climate` is fixed by the `date`.
    `global_rain` is a `forecast`: a global model's rain at each lead, from the newest run that had arrived."""
    units: str | None = None
    """By default, those of the training data. A scene in other units is refused."""
    log_offset: float | None = None
    """If it is set, the network sees log(value + this), which suits counts and amounts."""
    centre: float | None = None
    """What the network sees as 0, after any logarithm. By default, the mean of the training data."""
    spread: float | None = None
    """How much it sees as 1. By default, the standard deviation of the training data."""

    def transformed(self, values: np.ndarray) -> np.ndarray:
        return (
            values if self.log_offset is None else np.log(np.maximum(values, 0) + np.float32(self.log_offset))
        )

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """From its units to the network's."""
        assert self.centre is not None and self.spread is not None
        return (self.transformed(values) - np.float32(self.centre)) / np.float32(self.spread)


# The offset keeps one desert from seeming many times drier than another. The centre is about 130 mm.
CLIMATE = ExtraField("climate", "date", "mm/(30 days)", log_offset=20.0, centre=5.0, spread=1.0)
# No rain is about 0, and 4 mm/h about 2.
FORECAST_RAIN = ExtraField(GLOBAL_RAIN, "forecast", "mm/h", log_offset=0.2, centre=-1.6, spread=1.5)
BUILT_IN = {row.name: row for row in (CLIMATE, FORECAST_RAIN)}
