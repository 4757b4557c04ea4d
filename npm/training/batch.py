"""What one training step sees."""

from typing import NamedTuple

import torch
from torch import Tensor

from npm.networks.conditions import Conditions
from npm.networks.past_rain.given import GivenRain


class Batch(NamedTuple):
    """Along `time` come the input frames, then the targets."""

    frames: Tensor  # (batch, time, channel, y, x), normalised, with holes filled
    seen: Tensor  # (batch, time, y, x): false in those holes
    rain: Tensor  # (batch, time, y, x) in mm/h, NaN where unobserved
    conditions: Conditions
    given: GivenRain | None = None  # for a model that takes past rain
    share_done: float = 0.0  # the share of the phase that is done
    step: int = 0  # of the phase

    def to(self, device: torch.device) -> "Batch":
        tensors = self.frames.to(device), self.seen.to(device), self.rain.to(device)
        return Batch(*tensors, self.conditions.to(device), self.given.to(device) if self.given else None)
