"""The training loop: phases of steps, with checkpoints from which it resumes exactly."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from lightning.fabric import Fabric
from torch import Tensor, nn

from npm.networks.runtime.runner import has_bfloat16
from npm.networks.system import Ensemble
from npm.support.errors import TrainingError
from npm.support.progress import Progress, track
from npm.training import checkpoint
from npm.training.batch import Batch
from npm.training.monitor import Monitor, validate
from npm.training.optimisers import build_optimiser, learning_rate
from npm.training.phases import Phase
from npm.training.recipe import Recipe
from npm.training.sampling import Sampler

LOG_EVERY = 25
MAX_GRADIENT_NORM = 1.0


class Stepper:
    """The objectives of one phase, on their devices, with their optimisers."""

    def __init__(self, fabric: Fabric, phase: Phase, precision: str) -> None:
        self.fabric, self.phase = fabric, phase
        self.mixed = has_bfloat16(fabric.device) if precision == "auto" else precision == "bfloat16"
        self.objectives = [fabric.setup_module(objective) for objective in phase.objectives]
        self.optimisers = [build_optimiser(objective, phase.schedule) for objective in phase.objectives]

    def __call__(self, batch: Batch, step: int) -> dict[str, Tensor]:
        batch = batch.to(self.fabric.device)._replace(share_done=step / self.phase.schedule.steps)
        losses: dict[str, Tensor] = {}
        for objective, optimiser in zip(self.objectives, self.optimisers, strict=True):
            for group in optimiser.param_groups:
                group["lr"] = learning_rate(self.phase.schedule, step)
            # Fabric's own mixed precision would round the inputs too, and day 257 would become 256.
            with torch.autocast(self.fabric.device.type, torch.bfloat16, enabled=self.mixed):
                terms = objective(batch)
            loss = torch.stack(list(terms.values())).sum()
            self.fabric.backward(loss)
            # Every rank holds the same gradients, so all of them stop together.
            if not nn.utils.clip_grad_norm_(objective.parameters(), MAX_GRADIENT_NORM).isfinite():
                raise TrainingError(
                    f"The loss or its gradient is not finite at step {step + 1} of {self.phase.name}. The last "
                    "checkpoint is kept. Lower the recipe's learning_rate, or set precision: float32."
                )
            optimiser.step()
            optimiser.zero_grad()
            losses |= {name: term.detach() for name, term in terms.items()}
        return losses


@dataclass
class Loop:
    fabric: Fabric
    system: Ensemble
    phases: Sequence[Phase]
    recipe: Recipe
    folder: Path
    validation: Sequence[Batch]
    progress: Progress

    def run(self, position: checkpoint.Position, saved: dict[str, Tensor]) -> None:
        """Train from `position`, which advances. `saved` holds the checkpoint's tensors, if there is one."""
        phases = self.phases
        everything = nn.ModuleList([self.system, *(part for phase in phases for part in phase.objectives)])
        if saved:
            checkpoint.restore_modules(saved, everything)
        before = sum(phase.schedule.steps for phase in phases[: position.phase])
        monitor = Monitor(self.folder, before + position.step) if self.fabric.is_global_zero else None
        everything.to(self.fabric.device)
        for number in range(position.phase, len(phases)):
            stepper = Stepper(self.fabric, phases[number], self.recipe.precision)
            if number > position.phase:
                position.phase, position.step = number, 0
            elif saved:
                checkpoint.restore_optimisers(saved, stepper.optimisers)
            self._run_phase(stepper, position, everything, monitor, before)
            before += phases[number].schedule.steps

    def _run_phase(
        self,
        stepper: Stepper,
        position: checkpoint.Position,
        everything: nn.Module,
        monitor: Monitor | None,
        before: int,
    ) -> None:
        phase, seed = stepper.phase, (self.recipe.seed, position.phase, self.fabric.global_rank)
        total = phase.schedule.steps
        if phase.member and phase.starts_as and position.step == 0:
            phase.member.load_state_dict(phase.starts_as.state_dict())
        sampler = Sampler(
            phase.windows, phase.sampling, self.recipe.augmentation, seed, needs_rain=phase.needs_rain
        )
        batches = sampler.batches(range(position.step, total))
        progress = self.progress if self.fabric.is_global_zero else None
        recent: dict[str, list[Tensor]] = defaultdict(list)
        started = time.monotonic() - position.seconds
        for batch in track(batches, f"Training {phase.name}", total, done=position.step, progress=progress):
            torch.manual_seed(int(np.random.SeedSequence([*seed, position.step]).generate_state(1)[0]))
            for name, loss in stepper(batch, position.step).items():
                recent[name].append(loss)
            position.step, position.seconds = position.step + 1, time.monotonic() - started
            saving = position.step % self.recipe.save_every == 0 or position.step == total
            if not saving and position.step % LOG_EVERY:
                continue
            values = {f"loss_{name}": float(torch.stack(losses).mean()) for name, losses in recent.items()}
            recent.clear()
            if monitor is None:
                continue
            if saving and self.validation and phase.member:
                scores, picture = validate(phase.member, self.validation, str(self.fabric.device))
                values |= scores
                monitor.show(before + position.step, picture)
            monitor.record(before + position.step, phase.name, values)
            if saving:
                monitor.flush()
                checkpoint.save_checkpoint(
                    self.folder / checkpoint.CHECKPOINT_FILE, position, everything, stepper.optimisers
                )
