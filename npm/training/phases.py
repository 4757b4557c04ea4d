"""What a run trains, in which order, and on which windows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from torch import nn

from npm.networks.interfaces import ImageStage2
from npm.networks.stage1.npm import NPMConfig
from npm.networks.system import Ensemble, TwoStage
from npm.training.archive import Windows
from npm.training.custom_losses import CustomLosses
from npm.training.data import Fold
from npm.training.objectives import ForecastObjective, JointObjective
from npm.training.recipe import Recipe, Sampling, Schedule
from npm.training.teachers import Teachers
from npm.training.translation import translation_objectives

NO_TEACHERS = Teachers()


@dataclass(frozen=True)
class Phase:
    name: str
    stage: int  # 1 also where an exceedance stage 2 is trained with it
    member: TwoStage | None  # None for a network that takes past rain
    objectives: Sequence[nn.Module]  # each has its own optimiser, and they take their steps in this order
    schedule: Schedule
    sampling: Sampling
    windows: Sequence[Windows]
    needs_rain: bool = True
    starts_as: TwoStage | None = None  # whose weights it takes before its first step
    windless: bool = False  # whether the recipe's strong winds are left out
    cycle: int = 0  # if its steps can be recorded on a GPU, after how many they repeat the same kernels


def member_phases(
    system: TwoStage, recipe: Recipe, windows: Sequence[Windows], teachers: Teachers = NO_TEACHERS
) -> list[Phase]:
    system.stage1.recompute = recipe.gradient_checkpointing
    custom = CustomLosses(recipe.losses, recipe.model)
    if isinstance(system.stage2, ImageStage2):
        forecast = ForecastObjective(system, recipe.consistency_weight, custom)
        translation = translation_objectives(system.stage2, len(recipe.model.inputs))
        return [
            Phase(
                "stage 1", 1, system, [forecast], recipe.schedule, recipe.sampling, windows, needs_rain=False
            ),
            Phase("stage 2", 2, system, translation, recipe.stage2_schedule, recipe.stage2_sampling, windows),
        ]
    joint = JointObjective(
        system,
        recipe.consistency_weight,
        recipe.rain_weight,
        teachers,
        recipe.distillation.taught_share,
        custom,
    )
    recordable = isinstance(recipe.model.stage1, NPMConfig) and not recipe.gradient_checkpointing
    # A user's loss may wait for a value from the GPU, which a CUDA graph cannot record.
    cycle = teachers.cycle if recordable and not recipe.losses else 0
    phase = Phase("both stages", 1, system, [joint], recipe.schedule, recipe.sampling, windows, cycle=cycle)
    if not teachers:
        return [phase]
    if teachers.parent:
        return [replace(phase, schedule=recipe.fine_tune)]
    steps = max(1, round(recipe.distillation.length * recipe.schedule.steps))
    schedule = recipe.schedule.model_copy(update={"steps": steps})
    return [replace(phase, schedule=schedule, starts_as=teachers.by_fold[0])]


def plan_phases(
    system: Ensemble,
    recipe: Recipe,
    windows: Sequence[Windows],
    teachers: Teachers,
    folds: Sequence[Fold],
    borrowed: Collection[int],
) -> list[Phase]:
    phases = [
        replace(phase, name=f"teacher {number}")
        for number, (teacher, fold) in enumerate(zip(teachers.by_fold, folds, strict=True), start=1)
        for phase in member_phases(teacher, recipe, fold.training)
    ]
    phases += [
        replace(phase, name=f"fixed-frame teacher {number}", windless=True)
        for number, teacher in enumerate(teachers.fixed_frame, start=1)
        for phase in member_phases(teacher, recipe, windows)
    ]
    for number, member in enumerate(system.members, start=1):
        for phase in member_phases(member, recipe, windows, teachers):
            if phase.stage not in borrowed:
                several = len(system.members) > 1
                phases.append(replace(phase, name=f"{phase.name}, member {number}") if several else phase)
    return phases
