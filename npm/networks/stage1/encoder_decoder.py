"""The frame of SimVP, which NPM and three of its rivals fill with different translators."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from npm.networks.conditions import TERRAIN_CHANNELS, Conditions, DayHourEmbedding
from npm.networks.interfaces import FutureImages, Stage1, Stage1Config
from npm.networks.layers import (
    ConvUnit,
    channels_last,
    depth_to_space,
    fold_time,
    frames_at_once,
    pad_to_multiple,
    space_to_depth,
    unfold_time,
    with_change,
)
from npm.networks.runtime.memory import cell_by_cell


@dataclass(frozen=True)
class EncoderDecoderConfig(Stage1Config):
    """The defaults are the paper's sizes. The last three fields are our departures from it."""

    width: int = 64
    """Channels in the encoder and the decoder."""
    strides: tuple[int, ...] = (1, 2, 1, 2)
    """The stride, 1 or 2, of each layer of the encoder."""
    hidden: int = 512
    """Channels in the blocks between them."""
    blocks: int = 3
    """The number of those blocks."""
    expansion: int = 4
    """How many times a block widens its channels to mix them."""
    drop_path: float = 0.0
    """The chance that a block is skipped in training."""
    patch: int = 1
    """Cells along each side that are folded into channels before the first layer."""
    predict_change: bool = False
    """Whether it sees each frame's change, and adds its output to the last frame."""
    local: bool = False
    """Whether batch norms and a local pool replace all that averages over the whole image."""

    @property
    def feature_width(self) -> int:  # type: ignore[override]
        return self.width


class EncoderDecoder(Stage1):
    """Encode each frame, run `blocks` on all of them folded into channels, and decode each frame."""

    def __init__(
        self,
        config: EncoderDecoderConfig,
        channels: int,
        past: int,
        leads: int,
        blocks: Sequence[nn.Module],
        embedding: DayHourEmbedding | None = None,
    ) -> None:
        super().__init__()
        if past != leads and not config.predict_change:
            raise ValueError("Unless it predicts the change, stage 1 needs as many frames out as in.")
        self.config, self.leads = config, leads
        self.stride = config.patch * math.prod(config.strides)
        width, cells = config.width, config.patch**2
        norm: Literal["batch", "group"] = "batch" if config.local else "group"
        first, *others = config.strides
        inputs = channels * (2 if config.predict_change else 1) + TERRAIN_CHANNELS
        self.stem = ConvUnit(inputs * cells, width, norm, stride=first)
        self.encoder = nn.Sequential(*(ConvUnit(width, width, norm, stride=stride) for stride in others))
        self.enter = nn.Conv2d(past * width, config.hidden, 1)
        self.embedding, self.blocks = embedding, nn.ModuleList(blocks)
        self.leave = nn.Conv2d(config.hidden, leads * width, 1)
        self.decoder = nn.Sequential(*(ConvUnit(width, width, norm, up=stride) for stride in others[::-1]))
        self.last = ConvUnit(width, width, norm, up=first)
        self.readout = nn.Conv2d(width, channels * cells, 1)
        if config.predict_change:
            nn.init.zeros_(self.readout.weight)

    def _stem(self, frames: Tensor, terrain: Tensor) -> Tensor:
        """(batch, time, channel, y, x) to (batch * time, width, y, x), before any downsampling."""
        inputs = torch.cat([frames, terrain[:, None].expand(-1, frames.shape[1], -1, -1, -1)], 2)
        return self.run_layer(self.stem, space_to_depth(inputs.flatten(0, 1), self.config.patch))

    def _translate(self, encoded: Tensor, conditions: Conditions) -> Tensor:
        """(batch, past * width, y, x) to (batch, lead, width, y, x)."""
        x = cell_by_cell(self.enter, encoded)
        if self.embedding is not None:
            columns = torch.arange(x.shape[-1], device=x.device) * self.stride + self.stride // 2
            hour = conditions.hour[:, columns.clamp(max=conditions.hour.shape[1] - 1)]
            x = channels_last(x + self.embedding(conditions.day, hour).to(x.dtype))
        for block in self.blocks:
            x = self.run_layer(block, x)
        return unfold_time(cell_by_cell(self.leave, x), self.leads)

    def _decode(self, latent: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        """Images and features for some leads. `skip` has one frame for each lead, or one for all."""
        batch = len(latent)
        x = self.run_layer(self.decoder, latent.flatten(0, 1)).unflatten(0, (batch, -1))
        x = x + skip if torch.is_grad_enabled() else x.add_(skip)
        features = self.run_layer(self.last, channels_last(x.flatten(0, 1)))
        images = depth_to_space(self.readout(features), self.config.patch)
        return images.unflatten(0, (batch, -1)).float(), features.unflatten(0, (batch, -1))

    def forecast(self, past: Tensor, conditions: Conditions) -> Tensor:
        return self(past, conditions).frames

    def forward(
        self, past: Tensor, conditions: Conditions, *, features: bool = False, wind: Tensor | None = None
    ) -> FutureImages:
        """`past` is (batch, time, channel, y, x), normalised and without NaN."""
        batch, frames, _, rows, columns = past.shape
        past, terrain = pad_to_multiple(past, self.stride), pad_to_multiple(conditions.terrain, self.stride)
        singly = frames_at_once(past, self.config.width / self.config.patch**2, self.training) == 1

        inputs = (with_change(past) if self.config.predict_change else past).split(1 if singly else frames, 1)
        encoded = []
        for group in inputs:
            stem = self._stem(group, terrain)
            encoded.append(fold_time(self.run_layer(self.encoder, stem), group.shape[1]))
        latent = self._translate(torch.cat(encoded, 1), conditions)
        del encoded

        images, kept = [], []
        for lead, group in enumerate(latent.split(1 if singly else self.leads, 1)):
            if singly and not self.config.predict_change:
                # Making a frame's features again is quicker than finding memory to keep all of them.
                stem = self._stem(inputs[lead], terrain)
            skip = stem.unflatten(0, (batch, -1))
            if self.config.predict_change:  # the last frame serves every lead
                skip = skip[:, -1:]
            image, feature = self._decode(group, skip)
            images.append(image)
            if features:
                kept.append(feature)
            del feature, skip
        future = torch.cat(images, 1)
        if self.config.predict_change:
            future = future + past[:, -1:]
        joined = (kept[0] if len(kept) == 1 else torch.cat(kept, 1)) if features else None
        return FutureImages(future[..., :rows, :columns], joined)
