"""Turning a budget in seconds into numbers of steps."""

import time
from collections.abc import Collection, Sequence

import xarray as xr
from lightning.fabric import Fabric

from npm.networks.system import TwoStage
from npm.training import hardware
from npm.training.data import TrainingData
from npm.training.phases import Phase, member_phases
from npm.training.plans import plan_run
from npm.training.recipe import Recipe
from npm.training.sampling import Sampler
from npm.training.start import starting_weights
from npm.training.stepper import Stepper

TRIAL_STEPS = 8


def schedules_run(recipe: Recipe) -> float:
    """How many times over a schedule's steps are taken."""
    if recipe.model.past_rain is not None:
        return 1
    if recipe.teachers:
        teachers = recipe.teachers + recipe.distillation.fixed_frame_teachers
        return teachers + recipe.model.members * recipe.distillation.length
    return recipe.model.members


def one_phase_of_each_stage(recipe: Recipe, data: TrainingData) -> Sequence[Phase]:
    if recipe.model.past_rain is None:
        return member_phases(TwoStage(recipe.model), recipe, data.training)
    return plan_run(starting_weights(recipe, None, {}), data).phases


def seconds_of_a_step(fabric: Fabric, phase: Phase, recipe: Recipe) -> float:
    """The median of a few steps, which change the weights of `phase`.

    A CPU is charged processor time, so that neither its threads nor its other work change the result.
    """
    clock = time.process_time if fabric.device.type == "cpu" else time.perf_counter
    sampler = Sampler(phase.windows, phase.sampling, recipe.augmentation, [0], needs_rain=phase.needs_rain)
    batch, stepper, times = sampler.batch(0), Stepper(fabric, phase, recipe.precision), []
    for _ in range(TRIAL_STEPS):
        started = clock()
        stepper(batch, 0)
        times.append(clock() - started)
    return sorted(times)[len(times) // 2]


def steps_within(
    seconds: float | None,
    recipe: Recipe,
    scenes: Sequence[xr.DataTree],
    borrowed: Collection[int],
    device: str,
) -> dict[str, int]:
    """For each schedule that will run, the steps that fit, judged by a few on a network that is then dropped.

    With no `seconds`, each schedule keeps its own steps.
    """
    fabric = hardware.launch(device, 1)
    data = TrainingData(scenes, recipe)
    data.check_trainable()
    steps = {}
    for phase in one_phase_of_each_stage(recipe, data):
        schedule = "stage2_schedule" if phase.stage == 2 else "schedule"
        if phase.stage not in borrowed and seconds is None:
            steps[schedule] = phase.schedule.steps
        elif phase.stage not in borrowed and seconds is not None:
            each = seconds_of_a_step(fabric, phase, recipe) * schedules_run(recipe)
            steps[schedule] = max(1, round(seconds / each))
    return steps
