"""Training a study's runs. Each leaves files, so the work resumes, and several processes can share it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import xarray as xr

from npm.nowcasters.model_folder import CARD_FILE
from npm.scenes.fingerprint import fingerprint
from npm.studies.budget import steps_within
from npm.studies.study import Run, Study, borrowed_stage
from npm.support.errors import InputError
from npm.support.files import atomic_path
from npm.support.kept import Announce, BusyError, Identity, StoredIdentity, locked, may_resume
from npm.support.yaml_files import validate
from npm.training import hardware
from npm.training.checkpoint import CHECKPOINT_FILE
from npm.training.recipe import Recipe
from npm.training.run import train
from npm.training.start import Start, starting_weights
from npm.training.work_folder import WORK_FOLDER, run_identity

PLAN_FILE = "steps.json"

Lenders = dict[int, Path]  # model folders, by the stage that is borrowed


def planned_steps(folder: Path) -> dict[str, int]:
    """The steps of each schedule that the run in `folder` trains. A borrowed stage has none."""
    return json.loads((folder / PLAN_FILE).read_text())["steps"]


def processes_used(folder: Path) -> int:
    """How many devices trained the run in `folder` together."""
    return json.loads((folder / PLAN_FILE).read_text()).get("processes", 1)


def _write_plan(folder: Path, **plan: object) -> None:
    with atomic_path(folder / PLAN_FILE) as unfinished:
        unfinished.write_text(json.dumps(plan))


def _lenders(run: Run, first: Run, models: Path) -> Lenders:
    stage = borrowed_stage(run, first)
    return {stage: models / first.label} if stage else {}


@contextmanager
def _claimed(waiting: dict[Path, Lenders], announce: Announce) -> Iterator[Path]:
    """A run that can start and that no other process holds; failing that, the first, once it is free."""
    ready = [folder for folder, lenders in waiting.items() if not set(lenders.values()) & set(waiting)]
    with ExitStack() as held:
        for folder in ready:
            with suppress(BusyError):
                held.enter_context(locked(folder / ".lock", folder))
                break
        else:
            folder = ready[0]
            announce(f"Waiting for another job, which has {folder.name}.")
            held.enter_context(locked(folder / ".lock", folder, wait=True))
        yield folder


def _stored_identity(
    folder: Path,
    run: Run,
    seconds: float | None,
    start: Start,
    scenes: Sequence[xr.DataTree],
    wanted: Identity,
) -> StoredIdentity:
    """The identity of the run in `folder`. Release 0.2.0 kept its recipe, and one digest of all the rest."""
    plan = json.loads((folder / PLAN_FILE).read_bytes())
    if isinstance(plan["identity"], dict):
        return plan["identity"]
    borrowed = {stage: card.checksum for stage, card in start.lenders.items()}
    then = hashlib.sha256(repr((seconds, borrowed, list(map(fingerprint, scenes)))).encode()).hexdigest()
    same = plan["identity"] == then and validate(plan["recipe"], Recipe, folder / PLAN_FILE) == run.recipe
    return wanted.parts if same else {}


def _with_its_lender(runs: Sequence[Run], number: int) -> list[Run]:
    """The run of that number, from 1, after the run that it borrows a stage from."""
    if not 1 <= number <= len(runs):
        raise InputError(f"The study has runs 1 to {len(runs)}, and no run {number}. --plan lists them.")
    run = runs[number - 1]
    return [runs[0], run] if borrowed_stage(run, runs[0]) else [run]


def _as_planned(run: Run, folder: Path) -> Recipe:
    return run.recipe.changed(**{name: {"steps": steps} for name, steps in planned_steps(folder).items()})


def train_runs(
    study: Study,
    runs: Sequence[Run],
    scenes: Sequence[xr.DataTree],
    models: Path,
    device: str,
    announce: Announce,
    *,
    only: int | None = None,
    processes: int = 1,
    overwrite: bool = False,
) -> None:
    """See that `models` holds a finished model for each run, under its label.

    With `only`, that is for the run of that number, from 1, and for any that it borrows from. Several
    `processes` can train that one run, if the calling program may be run again for each of them.
    """
    chosen = runs if only is None else _with_its_lender(runs, only)
    by_folder = {models / run.label: run for run in chosen}
    waiting = {folder: _lenders(run, runs[0], models) for folder, run in by_folder.items()}
    train_here = partial(
        train, data=scenes, overwrite=overwrite, device=device, processes=processes, restartable=processes > 1
    )
    if processes > 1 and hardware.is_further_process():  # the first process holds the lock, and has planned
        folder = models / chosen[-1].label
        train_here(_as_planned(chosen[-1], folder), folder=folder, stages_from=waiting[folder])
        return
    while waiting:
        with _claimed(waiting, announce) as folder:
            run, lenders = by_folder[folder], waiting.pop(folder)
            announce(f"{folder.name} (run {runs.index(run) + 1} of {len(runs)})")
            start = starting_weights(run.recipe, None, lenders)
            wanted = run_identity(start, scenes, budget=study.seconds, mirrors=run.recipe.model.mirrors)
            is_planned = (folder / PLAN_FILE).exists() and may_resume(
                _stored_identity(folder, run, study.seconds, start, scenes, wanted),
                wanted,
                folder,
                announce,
                replace=overwrite,
            )
            if is_planned and (folder / CARD_FILE).exists():
                continue
            if processes > 1 and waiting:  # a program can start its further processes only once
                raise InputError(
                    f"Run {only} takes a stage from run 1, which is not finished. Train that first."
                )
            if is_planned:
                steps = planned_steps(folder)
            else:
                steps = steps_within(study.seconds, run.recipe, scenes, lenders, device)
                (folder / CARD_FILE).unlink(missing_ok=True)
                (folder / WORK_FOLDER / CHECKPOINT_FILE).unlink(missing_ok=True)
            _write_plan(folder, identity=wanted.parts, steps=steps, processes=processes)
            train_here(_as_planned(run, folder), folder=folder, stages_from=lenders)
