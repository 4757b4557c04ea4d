"""Observed rain, as a network is handed it."""

from typing import NamedTuple

import torch
from torch import Tensor

GIVEN_FRAMES = 3
LATEST_DELAY = 2.5  # steps; the networks have not learnt from older rain


class GivenRain(NamedTuple):
    rain: Tensor  # (batch, GIVEN_FRAMES, y, x) in mm/h, a step apart and oldest first; NaN where unobserved
    delay: Tensor  # (batch,): steps from the last of them to the issue time

    def to(self, device: torch.device) -> "GivenRain":
        return GivenRain(self.rain.to(device), self.delay.to(device))

    @property
    def logarithm(self) -> Tensor:
        """log(1 + mm/h), and 0 where unobserved."""
        return self.rain.nan_to_num().log1p()

    @property
    def covered(self) -> Tensor:
        """(batch, 1, y, x): 1 where the latest frame is observed, else 0."""
        return self.rain[:, -1:].isfinite().float()
