"""Earthformer's cuboid attention (Gao and others, 2022), and the U-Net of it that denoises PreDiff's latents."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.conditions import transformer_encoding
from npm.networks.layers import channels_last, pad_to_multiple
from npm.networks.wind import enlarged

HEAD_WIDTH = 16
WINDOW = 4  # latent cells along the side of a cuboid that lies within one frame
ENCODING_SIZE = 32


def _normalised(x: Tensor) -> Tensor:
    """Layer norm over the channels of (n, c, y, x). Unlike a group norm it does not depend on the grid's size."""
    return F.layer_norm(x.permute(0, 2, 3, 1), x.shape[1:2]).permute(0, 3, 1, 2).to(x.dtype)


class CuboidAttention(nn.Module):
    """Cut space-time into cuboids of `size` (frames, rows, columns), and attend within each.

    `shift` moves the cuts by that many cells, so that the next layer joins what this one parted.
    """

    def __init__(self, width: int, size: tuple[int, int, int], shift: int = 0) -> None:
        super().__init__()
        self.size = size
        self.shift = shift
        self.heads = max(width // HEAD_WIDTH, 1)
        self.project = nn.Conv2d(width, 3 * width, 1)
        self.merge = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor, frames: int) -> Tensor:
        """`x` is (batch * frames, width, y, x)."""
        rows, columns = x.shape[-2:]
        deep, high, wide = self.size
        cells = self.project(x).permute(0, 2, 3, 1).unflatten(0, (-1, frames))
        if high * wide > 1:
            sides = (self.shift, -(columns + self.shift) % wide, self.shift, -(rows + self.shift) % high)
            cells = F.pad(cells, (0, 0, *sides))
        cut = cells.unflatten(3, (-1, wide)).unflatten(2, (-1, high)).unflatten(1, (-1, deep))
        cuboids = cut.permute(0, 1, 3, 5, 2, 4, 6, 7)
        tokens = cuboids.reshape(-1, deep * high * wide, 3, self.heads, x.shape[1] // self.heads)
        attended = F.scaled_dot_product_attention(*tokens.permute(2, 0, 3, 1, 4).unbind())
        joined = attended.transpose(1, 2).reshape(*cuboids.shape[:-1], -1).permute(0, 1, 4, 2, 5, 3, 6, 7)
        cells = joined.reshape(len(x), *cells.shape[2:4], -1)
        inside = cells[:, self.shift : self.shift + rows, self.shift : self.shift + columns]
        return self.merge(channels_last(inside.permute(0, 3, 1, 2)))


class CuboidBlock(nn.Module):
    """A convolution that is told the noise level; attention along time; attention in space."""

    def __init__(self, width: int, frames: int, shift: int) -> None:
        super().__init__()
        self.frames = frames
        self.condition = nn.Linear(2 * ENCODING_SIZE, width)
        self.convolve = nn.Conv2d(width, width, 3, padding=1)
        self.mix = nn.Conv2d(width, width, 1)
        self.attentions = nn.ModuleList(
            [CuboidAttention(width, (frames, 1, 1)), CuboidAttention(width, (1, WINDOW, WINDOW), shift)]
        )

    def forward(self, x: Tensor, told: Tensor) -> Tensor:
        condition = self.condition(told).repeat_interleave(self.frames, 0)[..., None, None]
        x = x + self.mix(F.silu(self.convolve(_normalised(x)) + condition))
        for attention in self.attentions:
            x = x + attention(_normalised(x), self.frames)
        return x


class CuboidUNet(nn.Module):
    """The past latents and the noisy future ones form one sequence, of which the future part is read out."""

    def __init__(self, channels: int, width: int, past: int, leads: int) -> None:
        super().__init__()
        frames = past + leads
        self.stem = nn.Conv2d(2 * channels, width, 3, padding=1)
        self.frame_embedding = nn.Parameter(0.3 * torch.randn(frames, width, 1, 1))
        self.before = CuboidBlock(width, frames, 0)
        self.down = nn.Conv2d(width, 2 * width, 2, stride=2)
        self.coarse = nn.ModuleList(CuboidBlock(2 * width, frames, shift) for shift in (0, WINDOW // 2))
        self.up = nn.Conv2d(2 * width, width, 1)
        self.after = CuboidBlock(width, frames, WINDOW // 2)
        self.readout = nn.Conv2d(width, channels, 1)
        nn.init.zeros_(self.readout.weight)

    def forward(self, past: Tensor, noisy: Tensor, noise_level: Tensor, delay: Tensor) -> Tensor:
        """Latents are (batch, time, channel, y, x). `noise_level`, from 0 to 1, and `delay` are (batch,)."""
        rows, columns = noisy.shape[-2:]
        told = torch.cat([transformer_encoding(v, ENCODING_SIZE) for v in (20 * noise_level, delay)], 1)
        sequence = torch.cat([past, noisy], 1)
        # Each frame also sees the latest observed one, which a short training would be slow to find.
        sequence = pad_to_multiple(torch.cat([sequence, past[:, -1:].expand_as(sequence)], 2), 2)
        x = self.stem(channels_last(sequence.flatten(0, 1)))
        x = self.before(channels_last(x + self.frame_embedding.repeat(len(past), 1, 1, 1).to(x.dtype)), told)
        coarse = self.down(x)
        for block in self.coarse:
            coarse = block(coarse, told)
        x = self.after(x + enlarged(self.up(coarse), 2).to(x.dtype), told)
        output = self.readout(x).float().unflatten(0, (len(past), -1))
        return output[:, past.shape[1] :, :, :rows, :columns]
