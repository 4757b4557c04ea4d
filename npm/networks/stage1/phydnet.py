"""PhyDNet (Le Guen and Thome, 2020): a learnt differential equation, beside a ConvLSTM for the rest."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from npm.networks.conditions import TERRAIN_CHANNELS
from npm.networks.interfaces import Stage1Config, Terms
from npm.networks.layers import ConvUnit, channels_last
from npm.networks.stage1.recurrent import Recurrent

KERNEL = 7
TEACHING_SHARE = 1 / 3  # of training, over which teacher forcing fades


def moments(kernels: Tensor) -> Tensor:
    """Entry (i, j) of a kernel's moment matrix is its weight on the derivative d^(i+j) / dy^i dx^j."""
    size = kernels.shape[-1]
    powers = [[(u - size // 2) ** i / math.factorial(i) for u in range(size)] for i in range(size)]
    basis = kernels.new_tensor(powers)
    with torch.autocast(kernels.device.type, enabled=False):
        return basis @ kernels @ basis.T


class PhyCell(nn.Module):
    """Predict by a sum of derivatives, then correct towards the input by a learnt gain."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.derivatives = nn.Conv2d(width, KERNEL**2, KERNEL, padding=KERNEL // 2)
        self.combine = nn.Sequential(nn.GroupNorm(KERNEL, KERNEL**2), nn.Conv2d(KERNEL**2, width, 1))
        self.gain = nn.Conv2d(2 * width, width, 3, padding=1)

    def forward(self, x: Tensor, hidden: Tensor) -> Tensor:
        predicted = hidden + self.combine(self.derivatives(hidden))
        return predicted + self.gain(torch.cat([x, hidden], 1)).sigmoid() * (x - predicted)

    def moment_loss(self) -> Tensor:
        """Zero when filter 7 i + j is exactly the derivative (i, j), on every channel."""
        weight = self.derivatives.weight
        wanted = torch.eye(KERNEL**2, device=weight.device).view(-1, 1, KERNEL, KERNEL)
        return (moments(weight) - wanted).square().mean((0, 2, 3)).sum()


class PhyDNet(Recurrent):
    def __init__(self, config: "PhyDNetConfig", channels: int, leads: int) -> None:
        super().__init__(leads)
        width, half = config.width, 2 * (config.width // 4)
        self.encoder = nn.Sequential(
            ConvUnit(channels + TERRAIN_CHANNELS, half, "group", stride=2),
            ConvUnit(half, width, "group", stride=2),
        )
        self.physical_in, self.physical_out, self.residual_in, self.residual_out = (
            ConvUnit(width, width, "group") for _ in range(4)
        )
        self.physics = PhyCell(width)
        self.gates = nn.ModuleList(
            nn.Conv2d(2 * width, 4 * width, 3, padding=1) for _ in range(config.blocks)
        )
        self.decoder = nn.Sequential(
            ConvUnit(width, half, "group", up=2), nn.ConvTranspose2d(half, channels, 4, 2, 1)
        )

    def step(self, inputs: Tensor, state: dict[str, Any]) -> Tensor:
        encoded = self.encoder(channels_last(inputs))
        zeros = torch.zeros_like(encoded)
        state["physics"] = self.physics(self.physical_in(encoded), state.get("physics", zeros))
        x = self.residual_in(encoded)
        for layer, gates in enumerate(self.gates):
            hidden, cell = state.get(f"lstm{layer}", (zeros, zeros))
            admit, keep, show, new = gates(torch.cat([x, hidden], 1)).chunk(4, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
            x = show.sigmoid() * cell.tanh()
            state[f"lstm{layer}"] = x, cell
        return self.decoder(self.physical_out(state["physics"]) + self.residual_out(x))

    def true_frame_chances(self, share_done: float) -> tuple[float, float]:
        return 1.0, max(0.0, 1 - share_done / TEACHING_SHARE)

    def penalties(self, state: dict[str, Any]) -> Terms:
        return {"moments": self.physics.moment_loss()}


@dataclass(frozen=True)
class PhyDNetConfig(Stage1Config):
    """PhyDNet: a cell of constrained derivatives, beside a ConvLSTM."""

    kind: Literal["phydnet"] = "phydnet"
    width: int = 64
    """Channels of the hidden state."""
    blocks: int = 3
    """Layers of the ConvLSTM."""

    def build(self, channels: int, past: int, leads: int) -> PhyDNet:
        return PhyDNet(self, channels, leads)
