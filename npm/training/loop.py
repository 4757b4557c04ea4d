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

from npm.networks.system import Ensemble
from npm.support.progress import Progress, track
from npm.training import checkpoint
from npm.training.batch import Batch
from npm.training.monitor import Monitor, validate
from npm.training.phases import Phase
from npm.training.recipe import Recipe
from npm.training.sampling import Sampler
from npm.training.stepper import Stepper

LOG_EVERY = 25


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
        variation = self.recipe.augmentation.model_copy(update={"wind": 0} if phase.windless else {})
        sampler = Sampler(phase.windows, phase.sampling, variation, seed, needs_rain=phase.needs_rain)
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
