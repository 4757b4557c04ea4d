"""SwinLSTM (Tang and others, 2023), in its base form: a one-gate LSTM around shifted-window attention."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.conditions import TERRAIN_CHANNELS
from npm.networks.interfaces import Stage1Config
from npm.networks.layers import channels_last
from npm.networks.stage1.recurrent import PATCH, Recurrent

WINDOW = 4
HEADS = 2


def _windows(cells: Tensor) -> Tensor:
    """(batch, y, x, c) to (batch, window, cell, c)."""
    batch, rows, columns, width = cells.shape
    split = cells.view(batch, rows // WINDOW, WINDOW, columns // WINDOW, WINDOW, width)
    return split.transpose(2, 3).reshape(batch, -1, WINDOW**2, width)


class WindowAttention(nn.Module):
    """Self-attention within windows that start `shift` cells before the edge, with a bias by relative position."""

    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self.shift = shift
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.bias = nn.Parameter(torch.zeros(HEADS, 2 * WINDOW - 1, 2 * WINDOW - 1))

    def forward(self, cells: Tensor) -> Tensor:
        batch, rows, columns, width = cells.shape
        # Padding in place of Swin's cyclic shift: the same windows, and opposite edges never meet.
        margins = (
            0,
            0,
            self.shift,
            -(columns + self.shift) % WINDOW,
            self.shift,
            -(rows + self.shift) % WINDOW,
        )
        padded = F.pad(self.project(cells), margins)
        inside = _windows(F.pad(cells.new_ones(1, rows, columns, 1), margins))[0, :, None, None, :, 0]
        query, key, value = _windows(padded).unflatten(3, (3, HEADS, -1)).permute(3, 0, 1, 4, 2, 5)
        index = torch.arange(WINDOW**2, device=cells.device)
        apart = [axis[:, None] - axis + WINDOW - 1 for axis in (index // WINDOW, index % WINDOW)]
        scores = query @ key.mT / query.shape[-1] ** 0.5 + self.bias[:, apart[0], apart[1]]
        mixed = (scores.masked_fill(inside == 0, -torch.inf).softmax(-1) @ value).transpose(2, 3)
        high, wide = padded.shape[1:3]
        whole = mixed.reshape(batch, high // WINDOW, wide // WINDOW, WINDOW, WINDOW, width).transpose(2, 3)
        whole = whole.reshape(batch, high, wide, width)
        return self.merge(whole[:, self.shift : self.shift + rows, self.shift : self.shift + columns])


class SwinBlock(nn.Module):
    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self.attention = nn.Sequential(nn.LayerNorm(width), WindowAttention(width, shift))
        self.mixing = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, cells: Tensor) -> Tensor:
        cells = cells + self.attention(cells)
        return cells + self.mixing(cells)


class SwinLSTM(Recurrent):
    def __init__(self, config: "SwinLSTMConfig", channels: int, leads: int) -> None:
        super().__init__(leads)
        width = config.width
        self.embed = nn.Conv2d(channels + TERRAIN_CHANNELS, width, PATCH, PATCH)
        self.join = nn.Linear(2 * width, width)
        self.blocks = nn.Sequential(*(SwinBlock(width, k % 2 * WINDOW // 2) for k in range(config.blocks)))
        self.readout = nn.ConvTranspose2d(width, channels, PATCH, PATCH)

    def step(self, inputs: Tensor, state: dict[str, Any]) -> Tensor:
        x = self.embed(channels_last(inputs)).permute(0, 2, 3, 1)
        hidden, cell = state.get("lstm", (torch.zeros_like(x), torch.zeros_like(x)))
        attended = self.blocks(self.join(torch.cat([x, hidden], -1)))
        gate = attended.sigmoid()
        cell = gate * (cell + attended.tanh())
        state["lstm"] = gate * cell.tanh(), cell
        return self.readout(state["lstm"][0].permute(0, 3, 1, 2))


@dataclass(frozen=True)
class SwinLSTMConfig(Stage1Config):
    """SwinLSTM: shifted-window attention in a recurrent cell."""

    kind: Literal["swinlstm"] = "swinlstm"
    width: int = 128
    """Channels of the hidden state."""
    blocks: int = 6
    """Attention blocks in the cell."""

    def build(self, channels: int, past: int, leads: int) -> SwinLSTM:
        return SwinLSTM(self, channels, leads)
