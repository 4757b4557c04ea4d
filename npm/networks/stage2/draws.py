"""One map from the draws of a diffusion model."""

import torch
from torch import Tensor


def matched_mean(draws: Tensor) -> Tensor:
    """The probability-matched mean (Ebert, 2001) of `draws` (draw, n, y, x), for each of the n frames.

    It ranks the cells by the draws' mean and gives them the rates that the draws hold, so each rate covers
    the area that it does in a draw. A mean would lose the heavy rain, and a median is dry wherever rain is
    less likely than not, which is nearly everywhere.
    """
    count = len(draws)
    rates = draws.transpose(0, 1).flatten(1).sort(1).values[:, count // 2 :: count]
    order = draws.mean(0).flatten(1).argsort(dim=1, stable=True)
    return torch.empty_like(rates).scatter_(1, order, rates).view(draws.shape[1:])
