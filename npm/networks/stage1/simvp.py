"""SimVP (Gao and others, 2022): a U of Inception modules between the encoder and the decoder."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from npm.networks.stage1.encoder_decoder import EncoderDecoder, EncoderDecoderConfig

KERNELS = (3, 5, 7, 11)
GROUPS = 8


class Inception(nn.Module):
    """A bottleneck, then the sum of grouped convolutions of four sizes."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        narrow = outputs // 2
        groups = GROUPS if narrow % GROUPS == 0 else 1
        self.narrow = nn.Conv2d(inputs, narrow, 1)
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(narrow, outputs, size, padding=size // 2, groups=groups),
                nn.GroupNorm(groups, outputs),
                nn.LeakyReLU(0.2),
            )
            for size in KERNELS
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.narrow(x)
        return torch.stack([branch(x) for branch in self.branches]).sum(0)


class InceptionTranslator(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(Inception(width, width) for _ in range(depth))
        self.up = nn.ModuleList(Inception(width * (2 if level else 1), width) for level in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for layer in self.down:
            skips.append(x := layer(x))
        x = self.up[0](skips.pop())
        for layer in list(self.up)[1:]:
            x = layer(torch.cat([x, skips.pop()], 1))
        return x


@dataclass(frozen=True)
class SimVPConfig(EncoderDecoderConfig):
    """SimVP: Inception modules between an encoder and a decoder."""

    kind: Literal["simvp"] = "simvp"

    def build(self, channels: int, past: int, leads: int) -> EncoderDecoder:
        return EncoderDecoder(self, channels, past, leads, [InceptionTranslator(self.hidden, self.blocks)])
