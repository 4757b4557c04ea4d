"""Stage 2 of the starter: the probability that rain reaches each of a list of thresholds."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from npm.networks.conditions import TERRAIN_CHANNELS
from npm.networks.layers import ConvUnit, channels_last, depth_to_space, pad_to_multiple, space_to_depth


@dataclass(frozen=True)
class ExceedanceConfig:
    """The starter's stage 2, which gives the probability that rain reaches each of a list of thresholds."""

    kind: Literal["exceedance"] = "exceedance"
    width: int = 16
    """Channels at the finest level."""
    rates: tuple[float, ...] = (0.25, 1.0, 2.0, 4.0, 8.0, 16.0)
    """The thresholds, in mm/h. They rise, and include 1, 4 and 8."""


class ExceedanceNetwork(nn.Module):
    """A two-level U-Net on an image, its last change, the terrain and, for a forecast image, stage 1's features.

    The features tell it the lead and how much of the blur is doubt. An observed image has none.
    """

    def __init__(self, config: ExceedanceConfig, channels: int, feature_width: int, patch: int) -> None:
        super().__init__()
        self.patch = patch
        self.rates = config.rates
        width = config.width
        self.stem = ConvUnit((2 * channels + TERRAIN_CHANNELS) * patch**2, width, "batch")
        self.context = nn.Conv2d(feature_width, width, 1)
        self.coarse = nn.Sequential(
            ConvUnit(width, 2 * width, "batch", stride=2),
            ConvUnit(2 * width, 2 * width, "batch"),
            nn.Conv2d(2 * width, 4 * width, 1),
        )
        self.fine = ConvUnit(width, width, "batch")
        self.readout = nn.Conv2d(width, len(config.rates), 1)
        # Rain is rare, and heavy rain rarer: start from about the right odds.
        self.readout.bias = nn.Parameter(-3.5 - 0.85 * torch.tensor(config.rates).log())

    def forward(self, images: Tensor, terrain: Tensor, features: Tensor | None = None) -> Tensor:
        """Logits (n, rate, y / patch, x / patch) from `images` (n, 2 * channel, y, x), as `with_change` gives them.

        `features` belongs to the first `len(features)` images; the rest are taken as observed.
        """
        rows, columns = images.shape[-2:]
        inputs = pad_to_multiple(torch.cat([images, terrain], 1), 2 * self.patch)
        x = self.stem(space_to_depth(inputs, self.patch))
        if features is not None:
            context = pad_to_multiple(
                self.context(channels_last(features))[..., : x.shape[2], : x.shape[3]], 2
            )
            if torch.is_grad_enabled():
                x = x + torch.cat([context, torch.zeros_like(x[len(context) :])])
            else:
                x[: len(context)].add_(context)
        wider = depth_to_space(self.coarse(x), 2)
        # Adding in place saves memory, but its gradient would lose the channels-last order, and be slow.
        x = self.fine(wider + x if torch.is_grad_enabled() else wider.add_(x))
        logits = self.readout(x).float()
        return logits[..., : -(-rows // self.patch), : -(-columns // self.patch)]
