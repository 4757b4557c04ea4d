"""PredRNN v2 (Wang and others, 2022): two memories kept apart, and reverse scheduled sampling."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.conditions import TERRAIN_CHANNELS
from npm.networks.interfaces import Stage1Config, Terms
from npm.networks.layers import depth_to_space, space_to_depth
from npm.networks.stage1.recurrent import PATCH, Recurrent

DECOUPLING_WEIGHT = 0.1
SAMPLING_STARTS, SAMPLING_ENDS = 0.3, 0.6  # as shares of training


def decoupling(first: Tensor, second: Tensor) -> Tensor:
    """The mean absolute cosine, over space, between the two memories' increments in each channel."""
    return F.cosine_similarity(first.flatten(2).float(), second.flatten(2).float(), dim=2).abs().mean()


class SpatioTemporalCell(nn.Module):
    def __init__(self, inputs: int, width: int, size: int) -> None:
        super().__init__()
        self.temporal = nn.Conv2d(inputs + width, 4 * width, size, padding=size // 2)
        self.spatial = nn.Conv2d(inputs + width, 3 * width, size, padding=size // 2)
        self.show = nn.Conv2d(2 * width, width, size, padding=size // 2)
        self.merge = nn.Conv2d(2 * width, width, 1)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        """The new hidden state and two memories, then the memories' increments."""
        admit, keep, new, show = self.temporal(torch.cat([x, hidden], 1)).chunk(4, 1)
        to_cell = admit.sigmoid() * new.tanh()
        cell = (keep + 1).sigmoid() * cell + to_cell
        admit, keep, new = self.spatial(torch.cat([x, memory], 1)).chunk(3, 1)
        to_memory = admit.sigmoid() * new.tanh()
        memory = (keep + 1).sigmoid() * memory + to_memory
        both = torch.cat([cell, memory], 1)
        return (show + self.show(both)).sigmoid() * self.merge(both).tanh(), cell, memory, to_cell, to_memory


class PredRNN(Recurrent):
    def __init__(self, config: "PredRNNConfig", channels: int, leads: int) -> None:
        super().__init__(leads)
        self.width = width = config.width
        sizes = [(channels + TERRAIN_CHANNELS) * PATCH**2] + [width] * (config.blocks - 1)
        self.cells = nn.ModuleList(SpatioTemporalCell(inputs, width, config.kernel) for inputs in sizes)
        self.adapter = nn.Conv2d(width, width, 1, bias=False)
        self.readout = nn.Conv2d(width, channels * PATCH**2, 1)

    def step(self, inputs: Tensor, state: dict[str, Any]) -> Tensor:
        x = space_to_depth(inputs, PATCH)
        zeros = x.new_zeros(len(x), self.width, *x.shape[2:])
        for layer, cell in enumerate(self.cells):
            # One memory zigzags: up through the layers, then down to the first at the next step.
            x, kept, state["memory"], *increments = cell(
                x, *state.get(f"layer{layer}", (zeros, zeros)), state.get("memory", zeros)
            )
            state[f"layer{layer}"] = x, kept
            if self.training:
                state.setdefault("cosines", []).append(decoupling(*map(self.adapter, increments)))
        return depth_to_space(self.readout(x), PATCH)

    def true_frame_chances(self, share_done: float) -> tuple[float, float]:
        """From a half each, true inputs become certain and true targets vanish."""
        share = min(1.0, max(0.0, (share_done - SAMPLING_STARTS) / (SAMPLING_ENDS - SAMPLING_STARTS)))
        return 1.0 if share == 1 else 1 - math.exp(-5 * share) / 2, (1 - share) / 2

    def penalties(self, state: dict[str, Any]) -> Terms:
        return {"decoupling": DECOUPLING_WEIGHT * torch.stack(state["cosines"]).mean()}


@dataclass(frozen=True)
class PredRNNConfig(Stage1Config):
    """PredRNN v2: a recurrent network with two memories."""

    kind: Literal["predrnn-v2"] = "predrnn-v2"
    width: int = 128
    """Channels of each memory."""
    blocks: int = 4
    """Recurrent layers."""
    kernel: int = 5
    """The side of the convolutions, which is odd."""

    def build(self, channels: int, past: int, leads: int) -> PredRNN:
        return PredRNN(self, channels, leads)
