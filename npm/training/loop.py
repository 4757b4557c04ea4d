"""The training loop: phases of steps, with checkpoints from which it resumes exactly."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from lightning.fabric import Fabric
from torch import Tensor, nn

from npm.networks.runtime.runner import has_bfloat16
from npm.networks.stage2.exceedance import ExceedanceNetwork
from npm.networks.system import Ensemble, TwoStage
from npm.support.errors import TrainingError
from npm.support.progress import track
from npm.training import checkpoint
from npm.training.batch import Batch
from npm.training.monitor import Monitor, validate
from npm.training.objectives import ForecastObjective
from npm.training.optimisers import build_optimiser, learning_rate
from npm.training.recipe import Recipe, Sampling, Schedule
from npm.training.sampling import Sampler
from npm.training.translation import translation_objectives

CHECKPOINT_FILE = "checkpoint.safetensors"
LOG_EVERY = 25
MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Phase:
    name: str
    stage: int  # 1 also where an exceedance stage 2 is trained with it
    member: TwoStage
    objectives: Sequence[nn.Module]  # each has its own optimiser, and they take their steps in this order
    schedule: Schedule
    sampling: Sampling
    needs_rain: bool


def plan_phases(system: TwoStage, recipe: Recipe) -> list[Phase]:
    system.stage1.recompute = recipe.gradient_checkpointing
    forecast = ForecastObjective(system, recipe.consistency_weight, recipe.rain_weight)
    if isinstance(system.stage2, ExceedanceNetwork):
        return [
            Phase("both stages", 1, system, [forecast], recipe.schedule, recipe.sampling, needs_rain=True)
        ]
    translation = translation_objectives(system.stage2, len(recipe.model.channels))
    return [
        Phase("stage 1", 1, system, [forecast], recipe.schedule, recipe.sampling, needs_rain=False),
        Phase(
            "stage 2",
            2,
            system,
            translation,
            recipe.stage2_schedule,
            recipe.stage2_sampling,
            needs_rain=True,
        ),
    ]


class Stepper:
    """The objectives of one phase, on their devices, with their optimisers."""

    def __init__(self, fabric: Fabric, phase: Phase, precision: str) -> None:
        self.fabric, self.phase = fabric, phase
        self.mixed = has_bfloat16(fabric.device) if precision == "auto" else precision == "bfloat16"
        self.objectives = [fabric.setup_module(objective) for objective in phase.objectives]
        self.optimisers = [build_optimiser(objective, phase.schedule) for objective in phase.objectives]

    def __call__(self, batch: Batch, step: int) -> dict[str, Tensor]:
        batch = batch.to(self.fabric.device)._replace(progress=step / self.phase.schedule.steps)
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
    recipe: Recipe
    folder: Path
    sampler: Callable[[Phase, Sequence[int]], Sampler]  # for a phase and a seed
    validation: Sequence[Batch]
    progress: bool
    borrowed: Collection[int] = ()  # the stages whose weights are given

    def run(self, position: checkpoint.Position, saved: dict[str, Tensor]) -> None:
        """Train from `position`, which advances. `saved` holds the checkpoint's tensors, if there is one."""
        members = self.system.members
        phases = [
            replace(phase, name=f"{phase.name}, member {number}") if len(members) > 1 else phase
            for number, member in enumerate(members, start=1)
            for phase in plan_phases(member, self.recipe)
            if phase.stage not in self.borrowed
        ]
        everything = nn.ModuleList([self.system, *(part for phase in phases for part in phase.objectives)])
        if saved:
            checkpoint.restore_modules(saved, everything)
        before = sum(phase.schedule.steps for phase in phases[: position.phase])
        monitor = Monitor(self.folder, before + position.step) if self.fabric.is_global_zero else None
        self.system.to(self.fabric.device)
        try:
            for number in range(position.phase, len(phases)):
                stepper = Stepper(self.fabric, phases[number], self.recipe.precision)
                if number > position.phase:
                    position.phase, position.step = number, 0
                elif saved:
                    checkpoint.restore_optimisers(saved, stepper.optimisers)
                self._run_phase(stepper, position, everything, monitor, before)
                before += phases[number].schedule.steps
        finally:
            if monitor:
                monitor.events.close()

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
        batches = self.sampler(phase, seed).batches(range(position.step, total))
        show = self.progress and self.fabric.is_global_zero
        recent: dict[str, list[Tensor]] = defaultdict(list)
        started = time.monotonic() - position.seconds
        for batch in track(batches, f"Training {phase.name}", total, done=position.step, progress=show):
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
            if saving and self.validation:
                scores, picture = validate(phase.member, self.validation, str(self.fabric.device))
                values |= scores
                monitor.show(before + position.step, picture)
            monitor.record(before + position.step, phase.name, values)
            if saving:
                monitor.flush()
                checkpoint.save_checkpoint(
                    self.folder / CHECKPOINT_FILE, position, everything, stepper.optimisers
                )
