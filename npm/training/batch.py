"""What one training step sees."""

from typing import NamedTuple

import torch
from torch import Tensor

from npm.networks.conditions import Conditions


class Batch(NamedTuple):
    """Along `time` come the input frames, then the targets."""

    frames: Tensor  # (batch, time, channel, y, x), normalised, with holes filled
    seen: Tensor  # (batch, time, y, x): false in those holes
    rain: Tensor  # (batch, time, y, x) in mm/h, NaN where unobserved
    conditions: Conditions
    share_done: float = 0.0  # the share of the phase that is done

    def to(self, device: torch.device) -> "Batch":
        return Batch(
            self.frames.to(device), self.seen.to(device), self.rain.to(device), self.conditions.to(device)
        )
