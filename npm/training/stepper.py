"""One step of training: the losses of a batch, their gradients, and the optimisers' updates."""

import torch
from lightning.fabric import Fabric
from torch import Tensor, nn

from npm.networks.interfaces import Terms
from npm.networks.runtime.runner import has_bfloat16
from npm.support.errors import TrainingError
from npm.training.batch import Batch
from npm.training.cuda_graph import CudaGraph
from npm.training.optimisers import build_optimiser, learning_rate, set_learning_rate
from npm.training.phases import Phase

MAX_GRADIENT_NORM = 1.0


class Stepper:
    """The objectives of one phase, on their devices, with their optimisers."""

    def __init__(self, fabric: Fabric, phase: Phase, precision: str) -> None:
        self.fabric, self.phase = fabric, phase
        self.mixed = has_bfloat16(fabric.device) if precision == "auto" else precision == "bfloat16"
        self.objectives = [fabric.setup_module(objective) for objective in phase.objectives]
        one_gpu = fabric.device.type == "cuda" and fabric.world_size == 1
        self.graphs = [CudaGraph(self._learn, fabric.device) for _ in range(phase.cycle if one_gpu else 0)]
        self.optimisers = [
            build_optimiser(objective, phase.schedule, in_graph=bool(self.graphs))
            for objective in phase.objectives
        ]

    def __call__(self, batch: Batch, step: int) -> Terms:
        for optimiser in self.optimisers:
            set_learning_rate(optimiser, learning_rate(self.phase.schedule, step))
        batch = batch.to(self.fabric.device)._replace(step=step, share_done=step / self.phase.schedule.steps)
        learn = self.graphs[step % len(self.graphs)] if self.graphs else self._learn
        losses, gradient_norm = learn(batch)
        # Every rank holds the same gradients, so all of them stop together.
        if not gradient_norm.isfinite():
            raise TrainingError(
                f"The loss or its gradient is not finite at step {step + 1} of {self.phase.name}. The last "
                "checkpoint is kept. Lower the recipe's learning_rate, or set precision: float32."
            )
        return losses

    def _learn(self, batch: Batch) -> tuple[Terms, Tensor]:
        losses: Terms = {}
        norms = []
        for objective, optimiser in zip(self.objectives, self.optimisers, strict=True):
            # Fabric's own mixed precision would round the inputs too, and day 257 would become 256.
            with torch.autocast(
                self.fabric.device.type, torch.bfloat16, enabled=self.mixed, cache_enabled=not self.graphs
            ):
                terms = objective(batch)
            self.fabric.backward(torch.stack(list(terms.values())).sum())
            norms.append(nn.utils.clip_grad_norm_(objective.parameters(), MAX_GRADIENT_NORM))
            optimiser.step()
            optimiser.zero_grad()
            losses |= {name: term.detach() for name, term in terms.items()}
        return losses, torch.stack(norms).sum()
