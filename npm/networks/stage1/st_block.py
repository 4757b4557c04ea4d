"""The spatio-temporal block: large-kernel attention in space, gated along time."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.layers import channels_last
from npm.networks.runtime.memory import bands, cell_by_cell, large_empty, worth_banding

ALL = slice(None)
CHANNELS_AT_ONCE = 32  # of a large image, through its depthwise convolutions


def _some_channels(conv: Any, x: Tensor, channels: slice) -> Tensor:
    """A depthwise `conv` on `x`, which is those `channels` of its input."""
    return F.conv2d(x, conv.weight[channels], conv.bias[channels], padding=conv.padding, groups=x.shape[1])


def depthwise(width: int, size: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(width, width, size, padding=dilation * (size // 2), dilation=dilation, groups=width)


class DilatedDepthwise(nn.Module):
    """A dilated depthwise convolution, run as a plain one on each interleaved sub-grid.

    The result is the same, and the backward pass on a CPU is many times faster.
    """

    def __init__(self, width: int, size: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.conv = depthwise(width, size)

    def forward(self, x: Tensor, channels: slice = ALL) -> Tensor:
        """`x` may be only some `channels` of the whole."""
        step = self.dilation
        batch, width, rows, columns = x.shape
        cells = F.pad(x.permute(0, 2, 3, 1), (0, 0, 0, -columns % step, 0, -rows % step))
        high, wide = cells.shape[1] // step, cells.shape[2] // step
        grids = cells.reshape(batch, high, step, wide, step, width).permute(0, 2, 4, 1, 3, 5)
        grids = _some_channels(self.conv, grids.reshape(-1, high, wide, width).permute(0, 3, 1, 2), channels)
        cells = grids.permute(0, 2, 3, 1).reshape(batch, step, step, high, wide, width)
        cells = cells.permute(0, 3, 1, 4, 2, 5).reshape(batch, high * step, wide * step, width)
        return cells[:, :rows, :columns].contiguous().permute(0, 3, 1, 2)


class SpatialAttention(nn.Sequential):
    """Large-kernel attention (Guo and others, 2023): a map that sees 23 x 23 cells."""

    def __init__(self, width: int) -> None:
        super().__init__(depthwise(width, 5), DilatedDepthwise(width, 7, 3), nn.Conv2d(width, width, 1))

    def forward(self, input: Tensor) -> Tensor:
        if not worth_banding(input, input.numel()):
            return super().forward(input)
        near, far, across_channels = self
        spread = large_empty(input.shape, input.dtype)
        for start in range(0, input.shape[1], CHANNELS_AT_ONCE):
            channels = slice(start, start + CHANNELS_AT_ONCE)
            spread[:, channels] = far(
                _some_channels(near, channels_last(input[:, channels]), channels), channels
            )
        return cell_by_cell(across_channels, spread)


class TemporalAttention(nn.Module):
    """One weight for each frame-channel, from its mean over a `window`, or the whole image if None."""

    def __init__(self, width: int, window: int | None) -> None:
        super().__init__()
        self.window = window
        narrow = max(width // 16, 8)
        self.narrow = nn.Conv2d(width, narrow, 1, bias=False)
        self.widen = nn.Conv2d(narrow, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        if self.window is None:
            pooled = self.narrow(x.mean((2, 3), keepdim=True))
        else:
            # Narrowing commutes with the mean, and leaves fewer channels to pool.
            pooled = F.avg_pool2d(self.narrow(x), self.window, 1, self.window // 2, count_include_pad=False)
        return self.widen(F.relu(pooled)).sigmoid()


class STBlock(nn.Module):
    """Two scaled residual branches on a tensor whose channels hold time: attention, then mixing."""

    def __init__(
        self,
        width: int,
        *,
        expansion: int,
        spatial_attention: bool = True,
        temporal_attention: bool = True,
        window: int | None = None,
        drop: float,
    ) -> None:
        super().__init__()
        self.drop = drop
        self.attention_norm: nn.Module = nn.BatchNorm2d(width)
        self.enter = nn.Conv2d(width, width, 1)
        self.spatial = SpatialAttention(width) if spatial_attention else None
        self.temporal = TemporalAttention(width, window) if temporal_attention else None
        self.leave = nn.Conv2d(width, width, 1)
        self.mixing_norm: nn.Module = nn.BatchNorm2d(width)
        wide = width * expansion
        self.mixing = nn.Sequential(
            nn.Conv2d(width, wide, 1), depthwise(wide, 3), nn.GELU(), nn.Conv2d(wide, width, 1)
        )
        self.scales = nn.Parameter(torch.full((2, width, 1, 1), 0.01))

    def _add(self, x: Tensor, branch: Tensor, scale: Tensor) -> Tensor:
        if self.training and self.drop:
            kept = torch.rand(len(x), 1, 1, 1, device=x.device) >= self.drop
            scale = scale * kept / (1 - self.drop)
        return torch.addcmul(x, branch, scale.to(x.dtype))

    def _mix(self, x: Tensor) -> Tensor:
        return self._add(x, self.mixing(self.mixing_norm(x)), self.scales[1])

    def _mix_in_parts(self, x: Tensor) -> Tensor:
        """The same, without ever holding the whole of the widened tensor, which is the largest in the network."""
        widen, neighbours, _, narrow = cast(list[Any], list(self.mixing))
        normalised, width = self.mixing_norm(x), x.shape[1]
        mixed = narrow.bias.to(x.dtype)[:, None, None]
        for start in range(0, widen.out_channels, width):
            part = slice(start, start + width)
            wide = _some_channels(
                neighbours, F.conv2d(normalised, widen.weight[part], widen.bias[part]), part
            )
            mixed = F.conv2d(F.gelu(wide), narrow.weight[:, part]).add_(mixed)
        return self._add(x, mixed, self.scales[1])

    def attend(self, value: Tensor) -> Tensor:
        attended = value
        if self.spatial is not None:
            attended = cell_by_cell(torch.mul, attended, self.spatial(value))
        if self.temporal is not None:
            attended = cell_by_cell(torch.mul, attended, self.temporal(value).expand_as(value))
        return attended

    def _value(self, x: Tensor) -> Tensor:
        return F.gelu(self.enter(self.attention_norm(x)))

    def _add_attended(self, x: Tensor, attended: Tensor) -> Tensor:
        return self._add(x, self.leave(attended), self.scales[0])

    def forward(self, x: Tensor) -> Tensor:
        if self.training or not worth_banding(x, x.numel()):
            return self._mix(self._add_attended(x, self.attend(self._value(x))))
        x = cell_by_cell(self._add_attended, x, self.attend(cell_by_cell(self._value, x)))
        mixed = large_empty(x.shape, x.dtype)
        for band in bands(x.shape[2], x[:, :, 0].numel()):
            above = min(band.start, 1)
            wider = self._mix_in_parts(x[:, :, band.start - above : band.stop + 1])
            mixed[:, :, band] = wider[:, :, above : above + band.stop - band.start]
        return mixed
