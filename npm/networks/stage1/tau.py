"""TAU (Tan and others, 2023): attention within frames times attention between them.

Its block is the one that we read NPM's to be, and its differential divergence is the recipe's
`consistency_weight`. So it differs from our NPM only in having no day or hour, and in its sampling.
"""

from dataclasses import dataclass
from typing import Literal

from npm.networks.stage1.encoder_decoder import EncoderDecoder, EncoderDecoderConfig
from npm.networks.stage1.st_block import STBlock


@dataclass(frozen=True)
class TAUConfig(EncoderDecoderConfig):
    """TAU: NPM's blocks, with no day or hour."""

    kind: Literal["tau"] = "tau"

    def build(self, channels: int, past: int, leads: int) -> EncoderDecoder:
        blocks = [
            STBlock(self.hidden, expansion=self.expansion, drop=self.drop_path) for _ in range(self.blocks)
        ]
        return EncoderDecoder(self, channels, past, leads, blocks)
