"""Training a study's runs. Each leaves files, so the work resumes, and several processes can share it."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import xarray as xr
from filelock import FileLock, Timeout

from npm.nowcasters.model_folder import CARD_FILE, read_model
from npm.scenes.fingerprint import fingerprint
from npm.studies.budget import steps_within
from npm.studies.study import Run, Study
from npm.support.errors import OutputError
from npm.support.files import atomic_path
from npm.support.yaml_files import validate
from npm.training.recipe import Recipe
from npm.training.run import train

PLAN_FILE = "steps.json"

Lenders = dict[int, Path]  # model folders, by the stage that is borrowed


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def planned_steps(folder: Path) -> dict[str, int]:
    """The steps of each schedule that the run in `folder` trains. A borrowed stage has none."""
    return json.loads((folder / PLAN_FILE).read_text())["steps"]


def _lenders(study: Study, run: Run, first: Run, models: Path) -> Lenders:
    """The shared stage, from the first run, for any other that has the same one."""
    if study.shares == "nothing" or run is first or run.recipe.model.stage2.kind == "exceedance":
        return {}
    if run.recipe.model.past_rain or first.recipe.model.past_rain:
        return {}
    same = getattr(run.recipe.model, study.shares) == getattr(first.recipe.model, study.shares)
    return {int(study.shares[-1]): models / first.label} if same else {}


def _claim(waiting: dict[Path, Lenders]) -> tuple[Path, AbstractContextManager[object]]:
    """A run that can start and that no other process holds; failing that, the first, once it is free."""
    try:
        for folder, lenders in waiting.items():
            if all((lender / CARD_FILE).exists() for lender in lenders.values()):
                with suppress(Timeout):
                    return folder, FileLock(folder / ".lock").acquire(timeout=0)
        folder = next(iter(waiting))
        return folder, FileLock(folder / ".lock").acquire()
    except OSError as error:
        raise OutputError(f"Cannot write to {folder}: {error.strerror}.") from error


def _train(
    run: Run,
    seconds: float | None,
    lenders: Lenders,
    scenes: Sequence[xr.DataTree],
    folder: Path,
    device: str,
) -> None:
    borrowed = {stage: read_model(lender)[1].checksum for stage, lender in lenders.items()}
    identity = digest(seconds, borrowed, list(map(fingerprint, scenes)))
    if not (folder / PLAN_FILE).exists():
        steps = steps_within(seconds, run.recipe, scenes, lenders, device)
        with atomic_path(folder / PLAN_FILE) as partial:
            recipe = run.recipe.model_dump(mode="json")
            partial.write_text(json.dumps({"identity": identity, "recipe": recipe, "steps": steps}))
    plan = json.loads((folder / PLAN_FILE).read_text())
    if "recipe" not in plan:
        raise OutputError(
            f"{folder} was trained by release 0.1.0, whose runs cannot be continued or pooled with new ones. "
            "Its model still opens. Choose another folder for the study."
        )
    # The recipe is read again, and not hashed, so that a release with new settings still knows the run.
    if plan["identity"] != identity or validate(plan["recipe"], Recipe, folder / PLAN_FILE) != run.recipe:
        raise OutputError(
            f"{folder} was trained with another recipe, budget or data, or took its shared stage from another "
            "run. Delete it, or choose another folder."
        )
    if not (folder / CARD_FILE).exists():
        schedules = {schedule: {"steps": steps} for schedule, steps in planned_steps(folder).items()}
        train(
            run.recipe.changed(**schedules), scenes, folder, stages_from=lenders, device=device, processes=1
        )


def train_runs(
    study: Study,
    runs: Sequence[Run],
    scenes: Sequence[xr.DataTree],
    models: Path,
    device: str,
    announce: Callable[[str], None],
) -> None:
    """See that `models` holds a finished model for each run, under its label."""
    by_folder = {models / run.label: run for run in runs}
    waiting = {folder: _lenders(study, run, runs[0], models) for folder, run in by_folder.items()}
    while waiting:
        folder, lock = _claim(waiting)
        with lock:
            announce(f"{folder.name} ({len(runs) - len(waiting) + 1} of {len(runs)})")
            _train(by_folder[folder], study.seconds, waiting.pop(folder), scenes, folder, device)
