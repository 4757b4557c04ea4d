"""SimVP v2 (Tan and others, 2022): gated spatio-temporal attention in place of Inception."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.stage1.encoder_decoder import EncoderDecoder, EncoderDecoderConfig
from npm.networks.stage1.st_block import SpatialAttention, STBlock


class GatedAttention(SpatialAttention):
    """The large kernel gives a value and a gate for it."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self[-1] = nn.Conv2d(width, 2 * width, 1)

    def forward(self, input: Tensor) -> Tensor:
        return F.glu(super().forward(input), dim=1)


class GatedBlock(STBlock):
    def __init__(self, width: int, expansion: int, drop: float) -> None:
        super().__init__(
            width, expansion=expansion, spatial_attention=False, temporal_attention=False, drop=drop
        )
        self.gated = GatedAttention(width)

    def attend(self, value: Tensor) -> Tensor:
        return self.gated(value)


@dataclass(frozen=True)
class SimVPv2Config(EncoderDecoderConfig):
    """SimVP v2: gated large-kernel attention between an encoder and a decoder."""

    kind: Literal["simvp-v2"] = "simvp-v2"

    def build(self, channels: int, past: int, leads: int) -> EncoderDecoder:
        blocks = [GatedBlock(self.hidden, self.expansion, self.drop_path) for _ in range(self.blocks)]
        return EncoderDecoder(self, channels, past, leads, blocks)
