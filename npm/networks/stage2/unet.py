"""The U-Net that Pix2Pix and BBDM share."""

import torch
from torch import Tensor, nn

from npm.networks.layers import ConvUnit, channels_last, pad_to_multiple


class UNet(nn.Module):
    """(n, inputs, y, x) to (n, 1, y, x), halving the grid `levels` times."""

    def __init__(self, inputs: int, width: int, levels: int) -> None:
        super().__init__()
        widths = [width * min(2**level, 8) for level in range(levels + 1)]
        self.stem = ConvUnit(inputs, width, "batch")
        self.down = nn.ModuleList(
            ConvUnit(widths[k], widths[k + 1], "batch", stride=2) for k in range(levels)
        )
        self.up = nn.ModuleList(
            ConvUnit(widths[k + 1] * (1 if k == levels - 1 else 2), widths[k], "batch", up=2)
            for k in reversed(range(levels))
        )
        self.readout = nn.Conv2d(2 * width, 1, 3, padding=1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.stem(channels_last(pad_to_multiple(inputs, 2 ** len(self.down))))
        skips = []
        for layer in self.down:
            skips.append(x)
            x = layer(x)
        for layer in self.up:
            x = torch.cat([layer(x), skips.pop()], 1)
        return self.readout(x)[..., : inputs.shape[-2], : inputs.shape[-1]].float()
