"""PreDiff's frame-wise variational autoencoder."""

import torch
from torch import Tensor, nn

from npm.networks.layers import ConvUnit, depth_to_space, pad_to_multiple, space_to_depth

SHRINKING = 8  # cells along the side of one latent cell
PATCH = 4
FINE_CHANNELS = 4


class FrameAutoencoder(nn.Module):
    """Each frame of log(1 + mm/h) by itself, to a latent grid of about unit variance, and back."""

    def __init__(self, width: int, latent_channels: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            ConvUnit(PATCH**2, width, "batch"),
            ConvUnit(width, 2 * width, "batch", stride=2),
            ConvUnit(2 * width, 2 * width, "batch"),
        )
        self.posterior_readout = nn.Conv2d(2 * width, 2 * latent_channels, 1)
        self.standardise = nn.BatchNorm2d(latent_channels, affine=False)
        self.decoder = nn.Sequential(
            ConvUnit(latent_channels, 2 * width, "batch"),
            ConvUnit(2 * width, width, "batch", up=2),
            nn.Conv2d(width, FINE_CHANNELS * PATCH**2, 3, padding=1),
            nn.SiLU(),
        )
        self.readout = nn.Conv2d(FINE_CHANNELS, 1, 3, padding=1)

    def encode(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """From (batch, time, y, x), the mean and the log variance of (batch, time, latent, y / 8, x / 8)."""
        patches = space_to_depth(pad_to_multiple(frames, SHRINKING).flatten(0, 1)[:, None], PATCH)
        mean, log_variance = self.posterior_readout(self.encoder(patches)).float().chunk(2, 1)
        by_frame = frames.shape[:2]
        return self.standardise(mean).unflatten(0, by_frame), (log_variance - 4).unflatten(0, by_frame)

    def decode(self, latents: Tensor, size: torch.Size) -> Tensor:
        cells = self.readout(depth_to_space(self.decoder(latents.flatten(0, 1)), PATCH)).float()
        return cells[:, 0, : size[-2], : size[-1]].unflatten(0, latents.shape[:2])
