"""How many GPU hours a study will take, found without training it."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import xarray as xr
from torch.utils.flop_counter import FlopCounterMode

from npm.networks.past_rain.prediff import PreDiff, PreDiffConfig
from npm.networks.runtime.runner import choose_device
from npm.networks.system import Ensemble
from npm.scenes.simulator import simulate
from npm.studies import paper
from npm.studies.budget import one_phase_of_each_stage, schedules_run, seconds_of_a_step
from npm.studies.study import Run, Study, borrowed_stage, is_scored_alone
from npm.support import markdown
from npm.support.errors import InputError
from npm.support.times import HOUR
from npm.training import hardware
from npm.training.batch import Batch
from npm.training.data import TrainingData
from npm.training.phases import Phase
from npm.training.recipe import Augmentation, Recipe, Sampling
from npm.training.sampling import Sampler

COUNTED_CROP = 32  # cells along a side. Every network's work grows with the cells, so a few are enough.
# Forward operations a second on one H100: those of the recipe `paper`, over the times of benchmarks/gpu.py.
H100_TRAINING = {1: 1.98e13, 2: 6.72e12}  # by stage
H100_FORECASTING = 5.7e13


class RunHours(NamedTuple):
    run: Run
    borrows: bool  # a stage from the first run
    steps: str
    training: float  # hours on each of its devices
    scoring: float
    remark: str


@dataclass(frozen=True)
class Hours:
    """It prints as a table of the runs, their sum, and how they were found."""

    runs: Sequence[RunHours]
    processes: int
    method: str

    def __str__(self) -> str:
        rows = [["Run", "Model", "After run", "Steps", "Training, h", "Scoring, h", ""]]
        for number, part in enumerate(self.runs, start=1):
            hours = [f"{part.training:.1f}", f"{part.scoring:.1f}"]
            rows.append([str(number), part.run.label, "1" * part.borrows, part.steps, *hours, part.remark])
        training = self.processes * sum(part.training for part in self.runs)
        scoring = sum(part.scoring for part in self.runs)
        longest = max(part.training + part.borrows * self.runs[0].training for part in self.runs)
        totals = (
            f"About {training + scoring:,.1f} GPU hours: {training:,.1f} to train, with {self.processes} GPU(s) a "
            f"run, and {scoring:,.1f} to score.\nWith a job for each run, training ends after {longest:,.1f} hours."
        )
        has_remarks = any(part.remark for part in self.runs)
        return "\n\n".join(
            [markdown.table([row if has_remarks else row[:-1] for row in rows]), totals, self.method]
        )


def _operations_a_cell(work: Callable[[], object], batch: Batch) -> float:
    """The floating-point operations of `work`, for each cell of the crops of `batch`."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops() / batch.seen[:, 0].numel()


def _small_batch(data: TrainingData) -> Batch:
    sampling = Sampling(crop=COUNTED_CROP, batch=1, season_aware=False)
    return Sampler(data.training, sampling, Augmentation(), [0], needs_rain=False).batch(0)


def _counted_step(phase: Phase, batch: Batch, shape: tuple[int, int]) -> float:
    """The seconds of a training step on an H100."""
    if phase.stage == 2:  # its U-Net may shrink a crop to one cell, and a batch norm needs two
        batch = batch.only(torch.tensor([0, 0]))
    each_cell = _operations_a_cell(lambda: [objective(batch) for objective in phase.objectives], batch)
    cells = phase.sampling.batch * math.prod(min(side, phase.sampling.crop) for side in shape)
    return each_cell * cells / H100_TRAINING[phase.stage]


def _seconds_to_draw(sampler: Sampler) -> float:
    """The seconds that a batch takes to read and cut, once training is under way."""

    def seconds_again(work: Callable[[], object]) -> float:
        work()  # the first time also fills caches that last
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    archive, window = sampler.windows[0]
    spans = [range(min(side, sampler.side)) for side in archive.grid.shape]
    reading = seconds_again(partial(archive.block, window, *spans))
    return sampler.sampling.batch * (seconds_again(partial(sampler.sample, 0)) + reading / sampler.reuse)


def _in_one_pass(config: Any) -> tuple[Any, int]:
    """The settings of a network that runs once, and how many times the true one runs: a diffusion repeats itself."""
    if not hasattr(config, "sampling_steps"):
        return config, 1
    return replace(config, sampling_steps=1, draws=1), config.sampling_steps * config.draws


def _counted_scoring(recipe: Recipe, batch: Batch, alone: bool) -> float:
    """The seconds on an H100, for each cell, to score one issue time. With `alone` only stage 2 is run."""
    model = recipe.model
    (stage2, passes), (past_rain, draws) = _in_one_pass(model.stage2), _in_one_pass(model.past_rain)
    if isinstance(
        past_rain, PreDiffConfig
    ):  # its alignment is slight, and takes gradients that cannot be counted
        past_rain = replace(past_rain, guidance=0)
    system, past = (
        Ensemble(replace(model, stage2=stage2, past_rain=past_rain)).eval(),
        batch.inputs(model.past),
    )
    if isinstance(system.past_rain, PreDiff):
        assert batch.given is not None
        one_draw = partial(system.past_rain.draw, batch.given, torch.Generator())
        return draws * _operations_a_cell(one_draw, batch) / H100_FORECASTING
    member = system.members[0]
    operations = passes * _operations_a_cell(
        partial(member.estimate, past[:, -2:], batch.conditions.terrain, 1), batch
    )
    if not alone:  # stage 2 is run on each input, on each lead, and on one true image
        operations *= model.past + model.leads + 1
        operations += _operations_a_cell(partial(member.stage1, past, batch.conditions), batch)
    return max(model.members, model.mirrors) * operations / H100_FORECASTING


class _StepTimer:
    """The seconds of a training step: timed if there is data and a GPU, and else counted for an H100."""

    def __init__(self, device: str, has_data: bool) -> None:
        self.device, self.has_data = device, has_data
        self.is_timed = has_data and choose_device(device).type == "cuda"
        self._drawing: dict[str, float] = {}  # by sampling, which most runs have in common

    def __call__(
        self, phase: Phase, recipe: Recipe, small: Batch, shape: tuple[int, int]
    ) -> tuple[float, str]:
        """The seconds, and any remark on them."""
        seconds, remark = _counted_step(phase, small, shape), ""
        if not self.has_data:
            return seconds, remark
        sampler = Sampler(
            phase.windows, phase.sampling, recipe.augmentation, [0], needs_rain=phase.needs_rain
        )
        if self.is_timed:
            try:
                seconds = seconds_of_a_step(hardware.launch(self.device, 1), phase, recipe)
            except torch.OutOfMemoryError:
                remark = "too large for this GPU"
        if (key := repr((sampler.size, phase.sampling.batch, recipe.model.inputs))) not in self._drawing:
            self._drawing[key] = _seconds_to_draw(sampler)
        if self._drawing[key] > seconds:  # a batch is drawn while the one before it is in use
            return self._drawing[key], remark or "waits for its crops"
        return seconds, remark


def _stand_in(recipe: Recipe) -> xr.DataTree:
    """A few small simulated days on each side of the paper's split, to draw a crop from."""
    side = 2 * COUNTED_CROP * recipe.model.resolution
    return simulate(
        paper.TEST_YEAR[0] - 72 * HOUR, 96, bbox=(60, -8, 60 + side, side - 8),
        resolution=recipe.model.resolution, step_minutes=recipe.model.step_minutes,
    )  # fmt: skip


def _scored_forecasts(study: Study, data: TrainingData) -> list[tuple[int, tuple[int, int]]]:
    """For each region, the number of hourly issue times that are scored, and the shape of its grid."""
    found = []
    for archive, windows in data.test:
        hours = archive.issue_times(windows).floor("h").unique()
        count = np.sum(hours <= paper.TEST_YEAR[1]) if study.layout == "paper" else len(hours)
        found.append((int(count), archive.grid.shape))
    return found


def _method(study: Study, timer: _StepTimer, forecasts: Sequence[tuple[int, tuple[int, int]]]) -> str:
    counted = "counted in floating-point operations, at the speed that one H100 was measured to run NPM"
    if study.seconds is not None:
        training = f"Each stage trains for its budget of {study.seconds:g} s."
    elif timer.is_timed:
        training = (
            f"Training steps were timed on this {torch.cuda.get_device_name(choose_device(timer.device))}."
        )
    else:
        training = f"Training is {counted}. That is a rough guide: with --data on a GPU, steps are timed."
    if study.seconds is None:
        drawing = (
            "was timed here, and sets the pace where it is slower" if timer.has_data else "may be slower"
        )
        training += f"\nReading the crops {drawing}."
    scored = " and ".join(
        f"{count:,} forecasts of {rows} x {columns} cells" for count, (rows, columns) in forecasts
    )
    return (
        f"{training}\nScoring is for {scored or 'no forecasts'}, and is {counted}.\n"
        "Validation, checkpoints, rivals and the CPU's part of scoring are left out."
    )


def estimate_hours(
    study: Study, runs: Sequence[Run], scenes: Sequence[xr.DataTree], device: str, processes: int = 1
) -> Hours:
    """With no `scenes`, a study with the paper's layout is taken to have the whole of Sat2Rdr."""
    if not scenes and study.layout != "paper":
        raise InputError("Give the data with --data.")
    timer, parts = _StepTimer(device, has_data=bool(scenes)), []
    forecasts = [(math.ceil((paper.TEST_YEAR[1] - paper.TEST_YEAR[0]) / HOUR), paper.IMAGE_SHAPE)]
    for run in runs:
        recipe, borrowed = run.recipe, borrowed_stage(run, runs[0])
        data = TrainingData(scenes or [_stand_in(recipe)], recipe)
        data.check_trainable()
        shape, small = paper.IMAGE_SHAPE, _small_batch(data)
        if scenes:
            shape, forecasts = data.archives[0].grid.shape, _scored_forecasts(study, data)
        phases = [phase for phase in one_phase_of_each_stage(recipe, data) if phase.stage != borrowed]
        if study.seconds is None:
            seconds, remarks = zip(*(timer(phase, recipe, small, shape) for phase in phases), strict=True)
            steps = [phase.schedule.steps for phase in phases]
            training = schedules_run(recipe) * float(np.dot(seconds, steps))
        else:
            steps, remarks, training = [], (), study.seconds * len(phases)
        alone, each_cell = is_scored_alone(study, run, runs[0]), partial(_counted_scoring, recipe, small)
        scoring = each_cell(alone) * sum(count * math.prod(cells) for count, cells in forecasts)
        listed, remark = " + ".join(f"{count:,}" for count in steps), ", ".join(sorted(set(remarks) - {""}))
        parts.append(RunHours(run, bool(borrowed), listed, training / 3600, scoring / 3600, remark))
    return Hours(parts, processes, _method(study, timer, forecasts))
