"""Stage 2 of the paper: StegoGAN (Wu and others, 2024), from satellite images to rain and back."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.conditions import TERRAIN_CHANNELS
from npm.networks.interfaces import ImageStage2
from npm.networks.layers import GroupNorm, channels_last, pad_to_multiple

STRIDE = 4


@dataclass(frozen=True)
class StegoConfig:
    """StegoGAN, the paper's stage 2, with its authors' defaults."""

    kind: Literal["stegogan"] = "stegogan"
    width: int = 64
    """Channels of the first layer."""
    blocks: int = 9
    """Residual blocks in each generator."""
    paired_weight: float = 100.0
    """The weight of the squared error against observed rain. At 0, images and rain are unpaired."""
    cycle_weight: float = 10.0
    """The weight of the error after translating there and back."""
    sparsity_weight: float = 0.2
    """The weight that keeps the mismatch mask small."""
    matched_weight: float = 3.0
    """The weight that makes the rain agree, outside that mask, with and without the unmatched features."""
    split: int = 3
    """The blocks that come before the unmatched features. At least one block comes after them."""
    pool: int = 50
    """How many earlier made images each critic also judges."""

    def build(self, channels: int) -> "RainGenerator":
        return RainGenerator(self, channels)


def _unit(conv: nn.Conv2d | nn.ConvTranspose2d, activation: nn.Module) -> nn.Sequential:
    # One group for each channel is instance normalisation, and keeps channels last.
    return nn.Sequential(conv, GroupNorm(conv.out_channels, conv.out_channels), activation)


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            *(_unit(nn.Conv2d(width, width, 3, padding=1), f) for f in (nn.ReLU(), nn.Identity()))
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class Translator(nn.Module):
    """CycleGAN's residual generator, cut in two where StegoGAN adds or removes unmatched features."""

    def __init__(self, inputs: int, outputs: int, config: StegoConfig) -> None:
        super().__init__()
        width = config.width
        before = min(config.split, config.blocks - 1)
        self.encoder = nn.Sequential(
            _unit(nn.Conv2d(inputs, width, 7, padding=3, padding_mode="replicate"), nn.ReLU()),
            *(_unit(nn.Conv2d(k * width, 2 * k * width, 3, 2, 1), nn.ReLU()) for k in (1, 2)),
            *(_Residual(4 * width) for _ in range(before)),
        )
        self.decoder = nn.Sequential(
            *(_Residual(4 * width) for _ in range(config.blocks - before)),
            *(_unit(nn.ConvTranspose2d(2 * k * width, k * width, 4, 2, 1), nn.ReLU()) for k in (2, 1)),
            nn.Conv2d(width, outputs, 7, padding=3),
        )

    def encode(self, x: Tensor) -> Tensor:
        return self.encoder(channels_last(pad_to_multiple(x, STRIDE)))

    def decode(self, features: Tensor, like: Tensor) -> Tensor:
        return self.decoder(features)[..., : like.shape[-2], : like.shape[-1]].float()


class RainGenerator(Translator, ImageStage2):
    """G: images and terrain to scaled rain. It is all that a forecast needs."""

    def __init__(self, config: StegoConfig, channels: int) -> None:
        super().__init__(channels + TERRAIN_CHANNELS, 1, config)
        self.config = config

    def forward(self, images: Tensor, terrain: Tensor, unmatched: Tensor | float = 0.0) -> Tensor:
        return self.decode(self.encode(torch.cat([images, terrain], 1)) + unmatched, images)


class ImageGenerator(Translator):
    """F: scaled rain to images, setting aside what an image could not show."""

    def __init__(self, config: StegoConfig, channels: int) -> None:
        super().__init__(1, channels, config)
        deep = 4 * config.width
        self.mismatch = nn.Sequential(
            *(_unit(nn.Conv2d(deep, deep, 3, padding=1), nn.ReLU()) for _ in range(2)),
            nn.Conv2d(deep, deep, 3, padding=1),
            nn.Sigmoid(),
        )

    def forward(self, rain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The images, the unmatched features, and the mismatch mask (n, 1, y, x) in 0..1."""
        features = self.encode(rain)
        mask = self.mismatch(features)
        cells = F.interpolate(mask.amax(1, keepdim=True).float(), scale_factor=STRIDE)
        cells = cells[..., : rain.shape[-2], : rain.shape[-1]]
        return self.decode((1 - mask) * features, rain), mask * features, cells


class PatchDiscriminator(nn.Sequential):
    """The 70 x 70 PatchGAN: one verdict for each overlapping patch."""

    SMALLEST_INPUT = 32

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(
            nn.Conv2d(inputs, width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            *(
                _unit(nn.Conv2d(k * width, 2 * k * width, 4, stride, 1), nn.LeakyReLU(0.2))
                for k, stride in ((1, 2), (2, 2), (4, 1))
            ),
            nn.Conv2d(8 * width, 1, 4, 1, 1),
        )
