"""Pix2Pix (Isola and others, 2017): a U-Net, trained by L1 and by a critic that also sees the images."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from npm.networks.conditions import TERRAIN_CHANNELS
from npm.networks.interfaces import ImageStage2
from npm.networks.stage2.unet import UNet


@dataclass(frozen=True)
class Pix2PixConfig:
    """Pix2Pix: a U-Net with a conditional critic."""

    kind: Literal["pix2pix"] = "pix2pix"
    width: int = 64
    """Channels at the finest level."""
    blocks: int = 5
    """Levels of the U-Net."""
    paired_weight: float = 100.0
    """The weight of the absolute error beside the critic's verdict."""

    def build(self, channels: int) -> "Pix2Pix":
        return Pix2Pix(self, channels)


class Pix2Pix(ImageStage2):
    def __init__(self, config: Pix2PixConfig, channels: int) -> None:
        super().__init__()
        self.config = config
        self.network = UNet(channels + TERRAIN_CHANNELS, config.width, config.blocks)

    def forward(self, images: Tensor, terrain: Tensor) -> Tensor:
        return self.network(torch.cat([images, terrain], 1))
