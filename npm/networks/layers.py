"""Small pieces that several networks share."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.runtime.memory import bands, large_empty, worth_banding

Norm = Literal["batch", "group"]

# Above this many values in one frame's features, inference takes the frames one at a time.
FRAME_BY_FRAME_VALUES = 1_000_000
LARGE_GROUP = 100_000  # values


def frames_at_once(frames: Tensor, width: float, training: bool, count: int | None = None) -> int:
    """How many of `frames` (batch, time, c, y, x), or of `count` like them, to give `width` values a cell."""
    values = len(frames) * frames.shape[-2] * frames.shape[-1] * width
    return 1 if not training and values > FRAME_BY_FRAME_VALUES else count or frames.shape[1]


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def depth_to_space(x: Tensor, factor: int) -> Tensor:
    """Pixel shuffle that copies whole channel vectors, which is fast on channels-last tensors."""
    if factor == 1:
        return x
    batch, channels, rows, columns = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(batch, rows, columns, factor, channels // factor)
    cells = cells.transpose(2, 3).reshape(batch, rows * factor, columns * factor, -1)
    return cells.permute(0, 3, 1, 2)


def space_to_depth(x: Tensor, factor: int) -> Tensor:
    """The inverse of `depth_to_space`."""
    if factor == 1:
        return channels_last(x)
    batch, channels, rows, columns = x.shape
    rows, columns = rows // factor, columns // factor
    planes = x.reshape(batch, channels, rows, factor, columns, factor).permute(0, 3, 5, 1, 2, 4)
    return channels_last(planes.reshape(batch, -1, rows, columns))


def fold_time(x: Tensor, frames: int) -> Tensor:
    """(batch * time, c, y, x) to (batch, time * c, y, x)."""
    cells = x.permute(0, 2, 3, 1).unflatten(0, (-1, frames))
    return cells.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)


def unfold_time(x: Tensor, frames: int) -> Tensor:
    """(batch, time * c, y, x) to (batch, time, c, y, x), with channels last in memory."""
    cells = x.permute(0, 2, 3, 1).unflatten(3, (frames, -1))
    return cells.permute(0, 3, 1, 2, 4).contiguous().permute(0, 1, 4, 2, 3)


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Repeat the last row and column until both sizes divide by `multiple`."""
    rows, columns = -x.shape[-2] % multiple, -x.shape[-1] % multiple
    if not rows and not columns:
        return x
    padded = F.pad(x.reshape(-1, *x.shape[-2:]), (0, columns, 0, rows), mode="replicate")
    return padded.reshape(*x.shape[:-2], *padded.shape[-2:])


def with_change(frames: Tensor) -> Tensor:
    """(batch, time, c, y, x) with each frame's change since the one before as c more channels.

    The first frame borrows the change of the second.
    """
    change = 2 * frames.diff(dim=1)
    return torch.cat([frames, torch.cat([change[:, :1], change], 1)], 2)


class GroupNorm(nn.GroupNorm):
    """On a GPU, torch's own gives each group to one processor, so a large image with few groups leaves most idle."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cuda or input[0].numel() // self.num_groups < LARGE_GROUP:
            return super().forward(input)
        cells = input[0, 0].numel()
        total = input.sum((2, 3), dtype=torch.float32)
        length = torch.linalg.vector_norm(input, dim=(2, 3), dtype=torch.float32)
        terms = self.scale_and_shift(total / cells, length.square() / cells)
        scale, shift = (term[..., None, None].to(input.dtype) for term in terms)
        return (input * scale).add_(shift)

    def scale_and_shift(self, mean: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
        """What normalises each channel, from its mean and its mean square. All are (batch, channel)."""
        by_group = (self.num_groups, -1)
        mean, square = (moment.unflatten(1, by_group).mean(2, keepdim=True) for moment in (mean, square))
        scale = self.weight.view(by_group) * ((square - mean**2).clamp(min=0) + self.eps).rsqrt()
        return scale.flatten(1), (self.bias.view(by_group) - mean * scale).flatten(1)


class ConvUnit(nn.Module):
    """A 3 x 3 convolution, a norm and SiLU. It may halve (`stride`) or double (`up`) the grid."""

    def __init__(self, inputs: int, outputs: int, norm: Norm, stride: int = 1, up: int = 1) -> None:
        super().__init__()
        self.up = up
        self.conv = nn.Conv2d(inputs, outputs * up * up, 3, stride, padding=1, bias=False)
        # Batch norm comes before the shuffle, so that it folds into the convolution.
        self.norm: nn.Module = (
            nn.BatchNorm2d(outputs * up * up) if norm == "batch" else GroupNorm(2, outputs * up * up)
        )

    def forward(self, x: Tensor) -> Tensor:
        values = x[:, 0].numel() * self.conv.out_channels // self.conv.stride[0] ** 2
        if not self.training and worth_banding(x, values):
            return self._in_bands(x)
        x = F.silu(self.norm(self.conv(x)), inplace=not torch.is_grad_enabled())
        return depth_to_space(x, self.up)

    def _in_bands(self, x: Tensor) -> Tensor:
        """The same result, with one large allocation in place of three."""
        stride, up, channels = self.conv.stride[0], self.up, self.conv.out_channels
        batch, (rows, columns) = len(x), (-(-size // stride) for size in x.shape[2:])
        spans = bands(rows, batch * columns * channels)
        group = self.norm if isinstance(self.norm, GroupNorm) else None
        moments = torch.zeros(2, batch, channels)
        output = None
        for band in spans:
            above = min(band.start, 1)
            part = self.conv(x[:, :, (band.start - above) * stride : band.stop * stride + 1])
            part = part[:, :, above : above + band.stop - band.start]
            if group is None:
                part = F.silu(self.norm(part), inplace=True)
            else:
                cells = part.permute(0, 2, 3, 1).flatten(1, 2).to(torch.float32, copy=True)
                moments[0] += cells.sum(1)
                moments[1] += cells.square_().sum(1)
            if output is None:
                output = large_empty((batch, channels // up**2, rows * up, columns * up), part.dtype)
            _before_shuffle(output, up)[:, band] = part.permute(0, 2, 3, 1).unflatten(3, (up, -1))
        assert output is not None
        if group is not None:
            terms = group.scale_and_shift(*moments / (rows * columns))
            scale, shift = (term.view(batch, 1, 1, up, -1).to(output.dtype) for term in terms)
            for band in spans:
                part = _before_shuffle(output, up)[:, band]
                F.silu(torch.addcmul(shift, part, scale, out=part), inplace=True)
        return output


def _before_shuffle(x: Tensor, factor: int) -> Tensor:
    """A view (batch, y, x, factor, rest) of a channels-last tensor, as it was before `depth_to_space`."""
    batch, channels, rows, columns = x.shape
    cells = x.permute(0, 2, 3, 1).view(batch, rows // factor, factor, columns // factor, factor * channels)
    return cells.transpose(2, 3)
