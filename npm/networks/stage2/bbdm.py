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
from npm.networks.stage2.draws import matched_mean
from npm.networks.stage2.unet import UNet
from npm.support.quantities import THRESHOLDS


@dataclass(frozen=True)
class BBDMConfig:
    """BBDM: diffusion along a Brownian bridge from the image to its rain."""

    kind: Literal["bbdm"] = "bbdm"
    width: int = 64
    """Channels at the finest level."""
    blocks: int = 4
    """Levels of the U-Net."""
    sampling_steps: int = 200
    """Steps along the bridge for one draw."""
    draws: int = 8
    """Draws for each image. Their shares are the chances."""
    variance: float = 0.25
    """Twice the bridge's variance at its middle, for rain on a scale from 0 to 1. The default is the authors'."""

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

    def step_back(self, rain: Tensor, state: Tensor, time: Tensor, earlier: Tensor, noise: Tensor) -> Tensor:
        """Between the `rain` and the present `state` lies a shorter bridge, of length `time`."""
        return self.between(rain, state, earlier / time, noise * time.sqrt())

    def _draw(self, images: Tensor, terrain: Tensor, random: torch.Generator) -> Tensor:
        state = self.far_end(images)
        for time, earlier in pairwise(
            torch.linspace(1, 0, self.config.sampling_steps + 1, device=state.device)
        ):
            rain = self(state, time, images, terrain).clamp(0, 1)
            noise = torch.randn(state.shape[-2:], generator=random).to(state.device)
            state = self.step_back(rain, state, time, earlier, noise)
        return state

    def rain(self, images: Tensor, terrain: Tensor) -> Tensor:
        """The draws' matched mean, then their shares at each of `THRESHOLDS`. The same input gives the same draws."""
        random = torch.Generator().manual_seed(0)
        draws = unscale_rain(
            torch.stack([self._draw(images, terrain, random)[:, 0] for _ in range(self.config.draws)])
        )
        chances = [(draws >= rate).float().mean(0) for rate in THRESHOLDS]
        return torch.stack([matched_mean(draws), *chances], 1)
