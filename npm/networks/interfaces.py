"""The two interfaces. Any stage 1 pairs with any stage 2."""

import math
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from npm.networks.conditions import Conditions
from npm.networks.layers import pad_to_multiple

MAX_RATE = 100.0  # mm/h

Terms = dict[str, Tensor]  # named parts of a loss


class Stage1Config:
    """What the rest of the system may ask of any stage 1. Each kind is a dataclass with a `kind` field."""

    solar_time = False
    day_embedding = False
    hour_embedding = False
    patch = 1
    motion = False
    lost_frames = False
    feature_width = 0  # of the features that it can hand to stage 2

    if TYPE_CHECKING:

        @property
        def kind(self) -> str: ...

    def build(self, channels: int, past: int, leads: int) -> "Stage1":
        raise NotImplementedError


class FutureImages(NamedTuple):
    frames: Tensor  # (batch, lead, channel, y, x)
    features: Tensor | None  # (batch, lead, width, y / patch, x / patch), if asked for and there are any


def pad_inputs(past: Tensor, conditions: Conditions, stride: int) -> tuple[Tensor, Conditions]:
    hour = pad_to_multiple(conditions.hour[:, None], stride)[:, 0]
    return pad_to_multiple(past, stride), conditions.with_maps(
        lambda maps: pad_to_multiple(maps, stride), hour
    )


class Stage1(nn.Module):
    """Past images to future ones. Images are (batch, time, channel, y, x), normalised and without NaN."""

    stride = 1  # grids are padded to a multiple of this, and cut back afterwards
    recompute = False  # a request for gradient checkpointing
    step_hours = 1.0  # between two frames; set once it is built
    wind_pooling = 1  # as in `estimate_wind`; set once it is built
    follows_wind = False  # whether `forward` uses `wind`

    def run_layer(self, layer: nn.Module, x: Tensor) -> Tensor:
        """`layer(x)`, which is computed again for the backward pass if `recompute` asks for that."""
        if self.recompute and torch.is_grad_enabled():
            return checkpoint(layer, x, use_reentrant=False)
        return layer(x)

    def forecast(self, past: Tensor, conditions: Conditions) -> Tensor:
        raise NotImplementedError

    def learn(
        self, past: Tensor, future: Tensor, conditions: Conditions, share_done: float
    ) -> tuple[Tensor, Terms]:
        """A forecast made in training, `share_done` (0 to 1) of the way through, and any losses besides its error."""
        return self.forecast(past, conditions), {}

    def forward(
        self, past: Tensor, conditions: Conditions, *, features: bool = False, wind: Tensor | None = None
    ) -> FutureImages:
        frames = self.forecast(*pad_inputs(past, conditions, self.stride))
        return FutureImages(frames[..., : past.shape[-2], : past.shape[-1]].float(), None)

    def first_leads(
        self, past: Tensor, conditions: Conditions, count: int, *, features: bool, wind: Tensor | None
    ) -> FutureImages:
        """The first `count` leads. A network that can save the work of the others does so."""
        frames, kept = self(past, conditions, features=features, wind=wind)
        return FutureImages(frames[:, :count], None if kept is None else kept[:, :count])

    def training_forward(
        self, past: Tensor, future: Tensor, conditions: Conditions, share_done: float
    ) -> tuple[Tensor, Terms]:
        padded, conditions = pad_inputs(past, conditions, self.stride)
        frames, terms = self.learn(padded, pad_to_multiple(future, self.stride), conditions, share_done)
        return frames[..., : past.shape[-2], : past.shape[-1]].float(), terms


class ImageStage2(nn.Module):
    """One image (n, channel, y, x) and its terrain to rain."""

    def rain(self, images: Tensor, terrain: Tensor) -> Tensor:
        """(n, 1, y, x) in mm/h; a stochastic network adds the chances of 1, 4 and 8 mm/h after it."""
        return unscale_rain(self(images, terrain))


def scale_rain(rate: Tensor) -> Tensor:
    """mm/h to 0..1. On a linear scale nearly all rain would lie in the lowest twentieth."""
    return rate.clamp(0, MAX_RATE).log1p() / math.log1p(MAX_RATE)


def unscale_rain(scaled: Tensor) -> Tensor:
    return (scaled.clamp(0, 1) * math.log1p(MAX_RATE)).expm1()
