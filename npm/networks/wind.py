"""The steering wind, from how cloud moved through the input frames. It has no weights.

Blocks are matched on a coarse grid, which finds fast motion, and a Lucas-Kanade step then refines it.
Every sum is over a neighbourhood, so a place gets the same wind whatever box it lies in.

The sizes below suit cells of about 0.1 degree. Finer cells are pooled to that size first, so that the same speeds
are found on any grid.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from npm.networks.layers import pad_to_multiple

BLOCK = 16  # cells along the side of a block, which has one wind
COARSE = 4  # cells along the side of a pixel on which cloud is matched
REACH = 4  # pixels a step, so 16 cells: the fastest motion that is found
STEPS = 2  # the latest steps are used
WARMEST_CLOUD = 0.9  # normalised, about 292 K; anything warmer is ground or sea, which says nothing of wind

NEAR, FAR = 1.2, 2.5  # blocks: standard deviations of the two neighbourhoods
FAR_SHARE = 0.1  # clear sky takes its wind from the far neighbourhood
DOUBT = 0.04  # a shift whose mismatch is this much above the best one's counts 1/e as much
NOISE = 2e-4  # a squared mismatch that sensor noise alone could give
REFINING_WINDOW = 0.75  # blocks
REFINING_DAMPING = 5e-3  # a squared gradient; weaker texture leaves the matched wind as it is


@cache  # they are small, and a CUDA graph that has recorded one needs it to stay
def _gaussian_matrix(size: int, sigma: float, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # the cache also serves training
        apart = (torch.arange(size, device=device)[:, None] - torch.arange(size, device=device)) / sigma
        weights = (-apart.square() / 2).exp() * (apart.abs() <= 2.5)
        return weights / weights.sum(1, keepdim=True)


def smoothed(field: Tensor, sigma: float) -> Tensor:
    """A Gaussian mean over the last two axes, which ends at 2.5 standard deviations."""
    along_y, along_x = (_gaussian_matrix(size, sigma, field.device) for size in field.shape[-2:])
    return along_y @ field @ along_x.T


def enlarged(field: Tensor, factor: int) -> Tensor:
    """Bilinear interpolation of (n, c, y, x), which unlike a pixel shuffle leaves no checkerboard."""
    return field if factor == 1 else F.interpolate(field, scale_factor=factor, mode="bilinear")


def positions(like: Tensor) -> Tensor:
    """(2, y, x): x then y of every cell's centre, from -1 at one edge of the grid to 1 at the other."""
    y, x = ((2 * torch.arange(size, device=like.device) + 1) / size - 1 for size in like.shape[-2:])
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))


def in_grid_units(wind: Tensor, rows: int, columns: int) -> Tensor:
    """From cells to the units of `positions`, on a grid of that many cells."""
    # One by one, since a CUDA graph cannot record the making of a tensor from numbers.
    along_x, along_y = wind.unbind(-3)
    return torch.stack([along_x * (2 / columns), along_y * (2 / rows)], -3)


def sampled(field: Tensor, places: Tensor) -> Tensor:
    """`field` (n, c, y, x) at `places` (n, 2, y', x'). Beyond the grid it is as at the nearest edge."""
    return F.grid_sample(field, places.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)


def _matched(cloud: Tensor) -> Tensor:
    """Cells a step (batch, 2, y, x) in each block, from `cloud` (batch, time, y, x) in pixels."""
    rows, columns = cloud.shape[-2:]
    side = 2 * REACH + 1
    before, after = F.pad(cloud[:, :-1], [REACH] * 4, mode="replicate"), cloud[:, 1:, None]
    mismatches = []
    for row in range(side):
        shifted = before[:, :, row : row + rows].unfold(3, columns, 1).transpose(2, 3)
        mismatches.append(F.avg_pool2d((shifted - after).square_().mean(1), BLOCK // COARSE))
    mismatch = torch.cat(mismatches, 1)
    mismatch = torch.lerp(smoothed(mismatch, NEAR), smoothed(mismatch, FAR), FAR_SHARE)
    likelihood = (-mismatch / (DOUBT * mismatch.amin(1, keepdim=True) + NOISE)).softmax(1)
    speeds = COARSE * (REACH - torch.arange(side, device=cloud.device, dtype=cloud.dtype))
    candidates = torch.stack(torch.meshgrid(speeds, speeds, indexing="xy")).flatten(1)
    return torch.einsum("ck,bkyx->bcyx", candidates, likelihood)


def _refined(wind: Tensor, cloud: Tensor) -> Tensor:
    """One damped Lucas-Kanade step."""
    rows, columns = cloud.shape[-2:]
    moves = in_grid_units(enlarged(wind, BLOCK // COARSE), rows * COARSE, columns * COARSE)
    before, after = sampled(cloud[:, :-1], positions(cloud) - moves), cloud[:, 1:]
    along_y, along_x = torch.gradient((before + after) / 2, dim=(2, 3))
    change = after - before
    pairs = (along_x, along_x), (along_x, along_y), (along_y, along_y), (along_x, change), (along_y, change)
    products = torch.stack([(first * second).mean(1) for first, second in pairs], 1)
    xx, xy, yy, xt, yt = smoothed(F.avg_pool2d(products, BLOCK // COARSE), REFINING_WINDOW).unbind(1)
    xx, yy = xx + REFINING_DAMPING, yy + REFINING_DAMPING
    correction = torch.stack([xy * yt - yy * xt, xy * xt - xx * yt], 1) / (xx * yy - xy**2)[:, None]
    return wind + COARSE * correction.clamp(-0.5, 0.5)


@torch.no_grad()
def estimate_wind(frames: Tensor, pooling: int = 1) -> Tensor:
    """Cells a step along x and y, (batch, 2, y, x), from normalised `frames` (batch, time, channel, y, x).

    `pooling` is the model's `wind_pooling`: so many of its cells, along each side, count as one here.
    """
    rows, columns = frames.shape[-2:]
    with torch.autocast(frames.device.type, enabled=False):
        latest = pad_to_multiple(frames[:, -STEPS - 1 :, 0].float(), BLOCK * pooling)
        cloud = F.avg_pool2d(latest.clamp(max=WARMEST_CLOUD), COARSE * pooling)
        by_block = pooling * _refined(_matched(cloud), cloud)
        return enlarged(by_block, BLOCK * pooling)[..., :rows, :columns]


def mirrored_wind(wind: Tensor | None, dims: tuple[int, ...]) -> Tensor | None:
    """The wind of frames that are mirrored along `dims`, where -2 is y and -1 is x."""
    if wind is None:
        return None
    signs = wind.new_tensor([-1 if -1 in dims else 1, -1 if -2 in dims else 1])
    return wind.flip(dims) * signs[:, None, None]
