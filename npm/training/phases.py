"""What a run trains, in which order, and on which windows."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from torch import nn

from npm.networks.interfaces import ImageStage2
from npm.networks.system import Ensemble, TwoStage
from npm.training.archive import Windows
from npm.training.data import Fold
from npm.training.objectives import ForecastObjective, JointObjective
from npm.training.recipe import Recipe, Sampling, Schedule
from npm.training.translation import translation_objectives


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


def member_phases(
    system: TwoStage, recipe: Recipe, windows: Sequence[Windows], teachers: Sequence[TwoStage] = ()
) -> list[Phase]:
    system.stage1.recompute = recipe.gradient_checkpointing
    if isinstance(system.stage2, ImageStage2):
        forecast = ForecastObjective(system, recipe.consistency_weight)
        translation = translation_objectives(system.stage2, len(recipe.model.channels))
        return [
            Phase(
                "stage 1", 1, system, [forecast], recipe.schedule, recipe.sampling, windows, needs_rain=False
            ),
            Phase("stage 2", 2, system, translation, recipe.stage2_schedule, recipe.stage2_sampling, windows),
        ]
    joint = JointObjective(
        system, recipe.consistency_weight, recipe.rain_weight, teachers, recipe.distillation.taught_share
    )
    phase = Phase("both stages", 1, system, [joint], recipe.schedule, recipe.sampling, windows)
    if not teachers:
        return [phase]
    steps = max(1, round(recipe.distillation.length * recipe.schedule.steps))
    return [
        replace(phase, schedule=recipe.schedule.model_copy(update={"steps": steps}), starts_as=teachers[0])
    ]


def untrained_teachers(system: Ensemble, count: int, fine_tuning: bool) -> list[TwoStage]:
    """New networks, which differ in their first weights; or, for fine-tuning, copies of the parent's."""
    if fine_tuning:
        return [copy.deepcopy(system.members[index % len(system.members)]) for index in range(count)]
    return [TwoStage(system.architecture) for _ in range(count)]


def plan_phases(
    system: Ensemble,
    recipe: Recipe,
    windows: Sequence[Windows],
    teachers: Sequence[TwoStage],
    folds: Sequence[Fold],
    borrowed: Collection[int],
) -> list[Phase]:
    phases = [
        replace(phase, name=f"teacher {number}")
        for number, (teacher, fold) in enumerate(zip(teachers, folds, strict=True), start=1)
        for phase in member_phases(teacher, recipe, fold.training)
    ]
    for number, member in enumerate(system.members, start=1):
        for phase in member_phases(member, recipe, windows, teachers):
            if phase.stage not in borrowed:
                several = len(system.members) > 1
                phases.append(replace(phase, name=f"{phase.name}, member {number}") if several else phase)
    return phases
