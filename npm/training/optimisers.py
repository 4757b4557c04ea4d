"""Optimisers and learning-rate schedules."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from npm.training.recipe import Schedule

LINEAR_DECAY_SHARE = 0.7  # of the steps; the rate is level before them


def learning_rate(schedule: Schedule, step: int) -> float:
    done = step / schedule.steps
    decayed = (
        (1 + math.cos(math.pi * done)) / 2 if schedule.decay == "cosine" else (1 - done) / LINEAR_DECAY_SHARE
    )
    return schedule.learning_rate * min(1.0, decayed, (step + 1) / (schedule.warmup + 1))


def set_learning_rate(optimiser: torch.optim.Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Muon(torch.optim.AdamW):
    """Muon (Jordan and others, 2024) for the first group of weights, and AdamW for the second.

    Orthogonalised momentum reaches a given skill in far fewer steps, which is what a CPU needs.
    """

    MOMENTUM = 0.95

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:  # a frozen layer, or one that this step did not use
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            self.state[weight].setdefault("step", torch.zeros(()))  # AdamW expects one on loading
            momentum.lerp_(weight.grad, 1 - self.MOMENTUM)
            update = _orthogonalised(weight.grad.lerp(momentum, self.MOMENTUM).flatten(1))
            size = 0.2 * math.sqrt(max(update.shape))  # as large as AdamW's, so that one rate serves both
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(weight.shape) * (group["lr"] * size))
            weight.grad = None  # so that AdamW passes over it
        return super().step(closure)


def build_optimiser(module: nn.Module, schedule: Schedule, in_graph: bool = False) -> torch.optim.Optimizer:
    """Only convolutions that mix hidden channels are decayed, or given to Muon.

    For a CUDA graph the learning rate is a tensor, since a number would be recorded as it was.
    """
    mixing = {
        layer.weight: None
        for name, layer in module.named_modules()
        if isinstance(layer, nn.Conv2d) and layer.groups == 1 and not name.endswith("readout")
    }
    groups = [
        {"params": list(mixing), "weight_decay": schedule.weight_decay},
        {"params": [weight for weight in module.parameters() if weight not in mixing], "weight_decay": 0.0},
    ]
    device = next(module.parameters()).device
    rate = torch.tensor(schedule.learning_rate, device=device) if in_graph else schedule.learning_rate
    kind, memory = (Muon, 0.98) if schedule.optimiser == "muon" else (torch.optim.AdamW, 0.999)
    return kind(
        groups, rate, (schedule.momentum, memory), foreach=not in_graph, fused=in_graph, capturable=in_graph
    )
