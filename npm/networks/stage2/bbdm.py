"""BBDM (Li and others, 2023): diffusion along a Brownian bridge from the image to its rain.

It runs on cells, with no autoencoder. The bridge's far end is the first channel, turned so that cold is high.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor

from npm.networks.conditions import TERRAIN_CHANNELS
from npm.networks.interfaces import ImageStage2, unscale_rain
from npm.networks.stage2.unet import UNet
from npm.support.quantities import THRESHOLDS


@dataclass(frozen=True)
class BBDMConfig:
    kind: Literal["bbdm"] = "bbdm"
    width: int = 64
    blocks: int = 4  # levels of the U-Net
    sampling_steps: int = 200
    draws: int = 8
    variance: float = 0.1  # the bridge's, at its middle, is half of this

    def build(self, channels: int) -> "BrownianBridge":
        return BrownianBridge(self, channels)


class BrownianBridge(ImageStage2):
    def __init__(self, config: BBDMConfig, channels: int) -> None:
        super().__init__()
        self.config = config
        self.network = UNet(channels + TERRAIN_CHANNELS + 2, config.width, config.blocks)

    @staticmethod
    def far_end(images: Tensor) -> Tensor:
        return (1 - images[:, :1]) / 4

    def between(self, start: Tensor, end: Tensor, share: Tensor, noise: Tensor) -> Tensor:
        """A Brownian bridge from `start` to `end`, `share` of the way along. It is pinned at both ends."""
        return torch.lerp(start, end, share) + (2 * self.config.variance * share * (1 - share)).sqrt() * noise

    def forward(self, state: Tensor, time: Tensor, images: Tensor, terrain: Tensor) -> Tensor:
        """The scaled rain at the bridge's near end: the network gives how far `state` has strayed from it."""
        return state - self.network(torch.cat([state, time.expand_as(state), images, terrain], 1))

    def _draw(self, images: Tensor, terrain: Tensor, random: torch.Generator) -> Tensor:
        state = self.far_end(images)
        for time, earlier in pairwise(
            torch.linspace(1, 0, self.config.sampling_steps + 1, device=state.device)
        ):
            rain = self(state, time, images, terrain).clamp(0, 1)
            # Between the rain and the present state lies a shorter bridge, of length `time`.
            noise = torch.randn(state.shape[-2:], generator=random).to(state.device) * time.sqrt()
            state = self.between(rain, state, earlier / time, noise)
        return state

    def rain(self, images: Tensor, terrain: Tensor) -> Tensor:
        """The draws' median, then their shares at each of `THRESHOLDS`. The same input gives the same draws."""
        random = torch.Generator().manual_seed(0)
        draws = unscale_rain(
            torch.cat([self._draw(images, terrain, random) for _ in range(self.config.draws)], 1)
        )
        chances = [(draws >= rate).float().mean(1) for rate in THRESHOLDS]
        # torch's median is the lower of the two middle draws, which would lean dry.
        median = (draws.median(1).values - draws.neg().median(1).values) / 2
        return torch.stack([median, *chances], 1)
