"""Turning a budget in seconds into numbers of steps."""

import time
from collections.abc import Collection, Sequence

import xarray as xr

from npm.networks.memory import reusing_memory
from npm.networks.system import TwoStage
from npm.training import hardware
from npm.training.archive import Archive
from npm.training.loop import Stepper, plan_phases
from npm.training.recipe import Recipe
from npm.training.run import training_sources
from npm.training.sampling import Sampler

TRIAL_STEPS = 8


@reusing_memory()
def steps_within(
    seconds: float, recipe: Recipe, scenes: Sequence[xr.DataTree], borrowed: Collection[int], device: str
) -> dict[str, int]:
    """For each schedule that will run, the steps that fit, judged by a few on a network that is then dropped.

    A CPU is charged processor time, so that neither its threads nor its other work change the budget.
    """
    fabric = hardware.launch(device, 1)
    clock = time.process_time if fabric.device.type == "cpu" else time.perf_counter
    sources = training_sources([Archive(scene, recipe) for scene in scenes])
    steps = {}
    for phase in plan_phases(TwoStage(recipe.model), recipe):
        if phase.stage not in borrowed:
            batch = Sampler(
                sources, phase.sampling, recipe.augmentation, [0], needs_rain=phase.needs_rain
            ).batch(0)
            stepper, times = Stepper(fabric, phase, recipe.precision), []
            for _ in range(TRIAL_STEPS):
                started = clock()
                stepper(batch, 0)
                times.append(clock() - started)
            each = sorted(times)[len(times) // 2] * recipe.model.members
            steps["stage2_schedule" if phase.stage == 2 else "schedule"] = max(1, round(seconds / each))
    return steps
