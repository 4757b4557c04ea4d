"""Bridging lost frames: what a frame would have shown, from the images beside it moved along the wind.

It has no weights. A network that is handed such frames is also told which they are, since cloud that was only
moved seems neither to grow nor to decay.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from npm.networks.layers import pad_to_multiple
from npm.networks.wind import enlarged, estimate_wind, in_grid_units, positions, sampled


def _moved(image: Tensor, cells: Tensor) -> Tensor:
    """`image` (channel, y, x), displaced by `cells` (1, 2, y, x)."""
    return sampled(image[None], positions(image) - in_grid_units(cells, *image.shape[-2:]))[0]


def _displacement(before: Tensor, after: Tensor, pooling: int) -> Tensor:
    """Cells (1, 2, y, x) from one image to the other. A first look at half the size doubles the reach."""
    rows, columns = after.shape[-2:]
    small = F.avg_pool2d(pad_to_multiple(torch.stack([before, after]), 2), 2)
    rough = 2 * enlarged(estimate_wind(small[None], pooling), 2)[..., :rows, :columns]
    return rough + estimate_wind(torch.stack([_moved(before, rough), after])[None], pooling)


@torch.no_grad()
def bridged(
    frames: Tensor, times: Sequence[float], holes: Tensor | None = None, *, pooling: int = 1
) -> tuple[Tensor, Tensor]:
    """`frames` (time, channel, y, x) with the lost ones made good; and how far each is from a true image.

    `times` says when each image was taken, in steps from the last, and is NaN for a lost one. The cells in
    `holes` (time, y, x) are made good too. The distance is in steps, up to 1. `pooling` is as in `estimate_wind`.
    """
    wanted = range(1 - len(frames), 1)
    true = [index for index, time in enumerate(times) if time == time]
    wind = _displacement(frames[true[-2]], frames[true[-1]], pooling) / (times[true[-1]] - times[true[-2]])

    def at(time: int, sources: Sequence[int]) -> Tensor:
        later = next(index for index in sources if times[index] > time)
        from_later = _moved(frames[later], wind * (time - times[later]))
        earlier = next((index for index in reversed(sources) if times[index] < time), None)
        if earlier is None:
            return from_later
        from_earlier = _moved(frames[earlier], wind * (time - times[earlier]))
        return torch.lerp(from_earlier, from_later, (time - times[earlier]) / (times[later] - times[earlier]))

    whole = frames.clone()
    for index, time in enumerate(wanted[:-1]):
        if times[index] != time:
            whole[index] = at(time, true)
        elif holes is not None and holes[index].any():
            whole[index] = torch.where(holes[index], at(time, true), frames[index])
    distances = [min(1.0, *(abs(times[index] - time) for index in true)) for time in wanted]
    return whole, torch.tensor(distances)
