"""Losses. Each leaves out the cells that were not observed."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from npm.networks.layers import pad_to_multiple

CONSISTENCY_TEMPERATURE = 0.1
# The weight of a rate's loss, by mm/h. Heavy rain is rare, and matters most.
RATE_WEIGHTS = {0.25: 0.5, 1.0: 1.0, 2.0: 1.0, 4.0: 1.5, 8.0: 2.0}


def masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    weights = weights.expand_as(values)
    return (values * weights).sum() / weights.sum().clamp(min=1)


def consistency(forecast: Tensor, truth: Tensor) -> Tensor:
    """Equation 8: the divergence between forecast and true changes, summed over time; (batch, time, ...) in."""
    log_p, log_q = (
        (frames.diff(dim=1).flatten(2) / CONSISTENCY_TEMPERATURE).log_softmax(-1)
        for frames in (forecast, truth)
    )
    return (log_p.exp() * (log_p - log_q)).sum((1, 2)).mean()


def image_loss(forecast: Tensor, truth: Tensor, seen: Tensor, consistency_weight: float) -> Tensor:
    """Equation 9, divided by the number of values so that its size does not depend on the crop."""
    seen = seen[:, :, None]
    loss = masked_mean((forecast - truth).square(), seen)
    if consistency_weight:
        always = seen.all(1, keepdim=True)
        loss = (
            loss + consistency_weight * consistency(forecast * always, truth * always) / forecast[0].numel()
        )
    return loss


def _patch_counts(flags: Tensor, patch: int) -> Tensor:
    rows = sum(flags.view(torch.uint8)[..., k::patch, :] for k in range(patch))
    assert isinstance(rows, Tensor)
    return torch.stack([rows[..., k::patch] for k in range(patch)]).sum(0, dtype=torch.uint8)


def exceedance_shares(rain: Tensor, rates: Sequence[float], patch: int) -> tuple[Tensor, Tensor]:
    """The share (n, y, x, rate) of each patch of `rain` that reached each rate, and its cells observed."""
    rain = pad_to_multiple(rain, patch)
    observed = _patch_counts(rain == rain, patch)[..., None].float()
    reached = torch.stack([_patch_counts(rain >= rate, patch) for rate in rates], -1)
    return reached / observed.clamp(min=1), observed


def exceedance_loss(logits: Tensor, shares: Tensor, observed: Tensor, rates: Sequence[float]) -> Tensor:
    """Cross-entropy of `logits` (n, rate, y, x) against what `exceedance_shares` gives."""
    logits = logits.permute(0, 2, 3, 1)
    by_rate = (observed * (F.softplus(logits) - shares * logits)).flatten(0, 2).sum(0)
    weights = np.interp(rates, list(RATE_WEIGHTS), list(RATE_WEIGHTS.values()))
    # One by one, since a CUDA graph cannot record the making of a tensor from numbers.
    weighted = [loss * weight for loss, weight in zip(by_rate, weights.tolist(), strict=True)]
    return torch.stack(weighted).mean() / observed.sum().clamp(min=1)
