"""PreDiff (Gao and others, 2023): latent diffusion from past rain alone, with knowledge alignment.

The paper's network predicts the noise, over 1,000 steps. Ours predicts the velocity (Salimans and Ho, 2022)
and samples in a few deterministic steps, which a short training on a CPU needs.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from npm.networks.past_rain.autoencoder import FrameAutoencoder
from npm.networks.past_rain.cuboids import CuboidUNet
from npm.networks.past_rain.given import GIVEN_FRAMES, GivenRain

DRIZZLE = 0.1  # mm/h; the decoder is never exactly dry, so less than this is taken as none
HEAVIEST = 200.0  # mm/h
ALIGNER_WIDTH = 24


@dataclass(frozen=True)
class PreDiffConfig:
    """PreDiff: latent diffusion from past rain alone."""

    kind: Literal["prediff"] = "prediff"
    width: int = 32
    """Channels at the finest level of the autoencoder and of the denoiser."""
    latent_channels: int = 6
    """Values in a latent cell, which stands for 8 x 8 cells."""
    sampling_steps: int = 10
    """Denoising steps for one draw."""
    draws: int = 8
    """Draws in a forecast. They are its members."""
    guidance: float = 1.0
    """The share of the miss in mean intensity that alignment makes good in a step, under full noise."""


def signal_and_noise(level: Tensor) -> tuple[Tensor, Tensor]:
    """The weights of a latent and of its noise at `level` (batch,), from 0 to 1. Their squares add up to 1."""
    angle = level[:, None, None, None, None] * math.pi / 2
    return angle.cos(), angle.sin()


class Aligner(nn.Module):
    """The knowledge: which mean intensity to expect, and which one a noisy latent is heading for."""

    def __init__(self, latent_channels: int) -> None:
        super().__init__()
        self.carry_on = nn.Parameter(torch.eye(GIVEN_FRAMES)[-1])
        self.layers = nn.Sequential(
            nn.Conv2d(2 * latent_channels + 2, ALIGNER_WIDTH, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(ALIGNER_WIDTH, ALIGNER_WIDTH, 1),
            nn.SiLU(),
        )
        self.readout = nn.Conv2d(ALIGNER_WIDTH, 1, 1)

    def expected(self, given: GivenRain) -> Tensor:
        """The mean mm/h (batch,) of the coming frames, by a linear fit to the means of the past ones."""
        means = given.rain.nan_to_num().mean((2, 3))
        observed = given.rain.isfinite().any(3).any(2)
        return (torch.where(observed, means, means[:, -1:]) * self.carry_on).sum(1)

    def forward(self, past: Tensor, noisy: Tensor, level: Tensor) -> Tensor:
        """mm/h (batch, lead, y, x) in each latent cell."""
        ahead = torch.linspace(0, 1, noisy.shape[1], device=noisy.device)[:, None, None, None]
        planes = [part.expand_as(noisy[:, :, :1]) for part in (level[:, None, None, None, None], ahead)]
        inputs = torch.cat([noisy, past[:, -1:].expand_as(noisy), *planes], 2).flatten(0, 1)
        return self.readout(self.layers(inputs))[:, 0].float().unflatten(0, noisy.shape[:2])


class PreDiff(nn.Module):
    def __init__(self, config: PreDiffConfig, leads: int) -> None:
        super().__init__()
        self.config = config
        self.leads = leads
        self.autoencoder = FrameAutoencoder(config.width, config.latent_channels)
        self.denoiser = CuboidUNet(config.latent_channels, config.width, GIVEN_FRAMES, leads)
        self.aligner = Aligner(config.latent_channels)

    def aligned(self, noisy: Tensor, past: Tensor, level: Tensor, expected: Tensor) -> Tensor:
        """`noisy`, moved along the gradient that brings its mean intensity nearer to `expected`."""
        with torch.enable_grad():
            noisy = noisy.detach().requires_grad_()
            intensity = self.aligner(past, noisy, level).mean((1, 2, 3))
            (slope,) = torch.autograd.grad(intensity.sum(), noisy)
        # A Gauss-Newton step, so that the strength does not depend on the size of the grid.
        length = (intensity.detach() - expected) / slope.square().sum((1, 2, 3, 4)).clamp(min=1e-20)
        move = (length[:, None, None, None, None] * slope).clamp(-1, 1)
        return noisy.detach() - self.config.guidance * signal_and_noise(level)[1] * move

    @torch.no_grad()
    def draw(self, given: GivenRain, random: torch.Generator) -> Tensor:
        """One possible future, in mm/h (batch, lead, y, x)."""
        past, _ = self.autoencoder.encode(given.logarithm)
        expected = self.aligner.expected(given)
        state = torch.randn(len(past), self.leads, *past.shape[2:], generator=random).to(past.device)
        levels = torch.linspace(1, 0, self.config.sampling_steps + 1, device=past.device)
        for level, next_level in pairwise(levels[:, None].expand(-1, len(past))):
            velocity = self.denoiser(past, state, level, given.delay)
            keep, turn = signal_and_noise(level - next_level)
            state = keep * state - turn * velocity
            if self.config.guidance:
                state = self.aligned(state, past, next_level, expected)
        rain = self.autoencoder.decode(state, given.rain.shape).expm1().clamp(max=HEAVIEST)
        return rain * (rain >= DRIZZLE)
