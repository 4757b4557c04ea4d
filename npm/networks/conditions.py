"""What a network knows besides the images: the ground, the day, the hour, lost frames, a global model's rain."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

DAYS_IN_YEAR = 365.25
TERRAIN_CHANNELS = 2


class Conditions(NamedTuple):
    terrain: Tensor  # (batch, 2, y, x): scaled elevation and land fraction
    day: Tensor  # (batch,): day of the year of the last input frame, from 1
    hour: Tensor  # (batch, x): hour of the last input frame, column by column
    gaps: Tensor | None = (
        None  # (batch, frame): steps from each frame to a true image, up to 1; None if all are true
    )
    global_rain: Tensor | None = None  # (batch, lead, y, x), scaled; NaN where no run has any
    run_age: Tensor | None = None  # (batch, lead): hours from the start of that run to the last input frame

    def to(self, device: torch.device) -> "Conditions":
        return Conditions(*(part if part is None else part.to(device) for part in self))  # type: ignore[arg-type]

    def with_maps(self, change: Callable[[Tensor], Tensor], hour: Tensor) -> "Conditions":
        """With `change` made to everything that lies along (..., y, x), and the `hour` of the new columns."""
        rain = None if self.global_rain is None else change(self.global_rain)
        return self._replace(terrain=change(self.terrain), hour=hour, global_rain=rain)

    def flip(self, dims: tuple[int, ...]) -> "Conditions":
        """Mirror along `dims`, where -2 is y and -1 is x."""
        return self.with_maps(lambda maps: maps.flip(dims), self.hour.flip(-1) if -1 in dims else self.hour)

    def tile(self, rows: slice, columns: slice) -> "Conditions":
        return self.with_maps(lambda maps: maps[..., rows, columns], self.hour[:, columns])


def cyclic_encoding(value: Tensor, period: float, harmonics: int) -> Tensor:
    """Sines and cosines that join up at midnight and at New Year."""
    multiples = torch.arange(1, harmonics + 1, device=value.device)
    angle = value[..., None] * multiples * (2 * math.pi / period)
    return torch.cat([angle.sin(), angle.cos()], -1)


def transformer_encoding(value: Tensor, size: int) -> Tensor:
    """The paper's positional encoding: wavelengths from 2 pi to 10,000 times that."""
    angle = value[..., None] / 10_000 ** (torch.arange(0, size, 2, device=value.device) / size)
    return torch.cat([angle.sin(), angle.cos()], -1)


class DayHourEmbedding(nn.Module):
    """Equation 6 of the paper, evaluated for each column of the latent grid."""

    TRANSFORMER_SIZE = 64
    HARMONICS = 2

    def __init__(self, width: int, *, cyclic: bool, use_day: bool, use_hour: bool) -> None:
        super().__init__()
        self.cyclic, self.use_day, self.use_hour = cyclic, use_day, use_hour
        size = 2 * self.HARMONICS if cyclic else self.TRANSFORMER_SIZE
        self.layers = nn.Sequential(nn.Linear(2 * size, width), nn.GELU(), nn.Linear(width, width))

    def _encode(self, value: Tensor, period: float) -> Tensor:
        if self.cyclic:
            return cyclic_encoding(value, period, self.HARMONICS)
        return transformer_encoding(value, self.TRANSFORMER_SIZE)

    def forward(self, day: Tensor, hour: Tensor) -> Tensor:
        """`day` (batch,) and `hour` (batch, x) give (batch, width, 1, x)."""
        days = self._encode(day[:, None].expand_as(hour), DAYS_IN_YEAR) * self.use_day
        hours = self._encode(hour, 24.0) * self.use_hour
        return self.layers(torch.cat([days, hours], -1)).transpose(1, 2)[:, :, None]
