"""Running a study. Every step leaves a file, so the same call takes up where it stopped."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from npm.errors import InputError, OutputError
from npm.files import PathLike, atomic_path
from npm.nowcasters.model_folder import CARD_FILE
from npm.nowcasters.neural import NeuralNowcaster
from npm.nowcasters.registry import load_model
from npm.scene import describe
from npm.scene_lists import Scenes, as_scenes
from npm.studies.budget import steps_within
from npm.studies.study import Run, Study, load_study
from npm.training.comparison import held_back
from npm.training.run import train
from npm.verification.files import open_scores, save_scores, score_table
from npm.verification.run import verify

PLAN_FILE = "steps.json"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _borrowed(study: Study, run: Run, first: Run, models: Path) -> dict[int, Path]:
    """The shared stage, from the first run, for any other that has the same one."""
    if study.shares == "nothing" or run is first or run.recipe.model.stage2.kind == "exceedance":
        return {}
    same = getattr(run.recipe.model, study.shares) == getattr(first.recipe.model, study.shares)
    return {int(study.shares[-1]): models / first.label} if same else {}


def _trained(
    study: Study,
    run: Run,
    borrowed: dict[int, Path],
    scenes: Sequence[xr.DataTree],
    folder: Path,
    device: str,
) -> NeuralNowcaster:
    identity = _digest(
        run.recipe.model_dump_json(), study.seconds, list(borrowed), list(map(describe, scenes))
    )
    if not (folder / PLAN_FILE).exists():
        steps = steps_within(study.seconds, run.recipe, scenes, [f"stage {n}" for n in borrowed], device)
        with atomic_path(folder / PLAN_FILE) as partial:
            partial.write_text(json.dumps({"identity": identity, "steps": steps}))
    plan = json.loads((folder / PLAN_FILE).read_text())
    if plan["identity"] != identity:
        raise OutputError(f"{folder} was trained with another recipe, budget or data. Choose another folder.")
    if not (folder / CARD_FILE).exists():
        recipe = run.recipe.changed(
            **{schedule: {"steps": steps} for schedule, steps in plan["steps"].items()}
        )
        train(recipe, scenes, folder, stages_from=borrowed, device=device, processes=1)
    return NeuralNowcaster.load(folder, run.label, device)


def run_study(
    study: PathLike,
    data: Scenes,
    output: PathLike,
    *,
    device: str = "auto",
    announce: Callable[[str], None] = print,
) -> tuple[xr.Dataset, pd.DataFrame]:
    """Train and score a study in the folder `output`. Studies that share a folder share their common runs.

    Returns its scores on the held-back days, and a table with a row for each run, lead and threshold.
    """
    loaded, runs = load_study(study)
    rivals = [load_model(name, device) for name in loaded.rivals]
    scenes, folder, name = as_scenes(data), Path(output).expanduser(), Path(study).stem
    models = []
    for number, run in enumerate(runs, start=1):
        announce(f"{run.label} ({number} of {len(runs)})")
        borrowed = _borrowed(loaded, run, runs[0], folder / "models")
        models.append(_trained(loaded, run, borrowed, scenes, folder / "models" / run.label, device))
    if (
        len({repr([region.test_days for region in model.card.regions[-len(scenes) :]]) for model in models})
        > 1
    ):
        raise InputError("The study's recipes hold back different days, so they cannot be compared.")
    if not (test := held_back(models[0].card, scenes)):
        raise InputError("The study's recipes hold no days back to score.")

    saved = folder / f"{name}.nc"
    identity = _digest([(model.name, model.card.checksum) for model in models], loaded.rivals)
    if not saved.exists() or open_scores(saved).attrs.get("study") != identity:
        state, truth = folder / f".{name}.state", runs[0].recipe.truth
        scores = verify(test, [*models, *rivals], truth, device=device, state=state, progress=True)
        save_scores(scores.assign_attrs(study=identity, title=loaded.title), saved)
    scores = open_scores(saved)
    facts = pd.DataFrame(
        {
            "model": run.label,
            "recipe": run.name,
            "seed": run.seed,
            "parameters": sum(
                weight.numel() for member in model.runner.members for weight in member.parameters()
            ),
            "training_seconds": model.card.training_seconds,
        }
        for run, model in zip(runs, models, strict=True)
    )
    table = score_table(scores).merge(facts, "left", "model")
    table = table.assign(recipe=table["recipe"].fillna(table["model"]), study=name)
    leading = ["recipe", "lead_hours", "threshold", "csi"]
    table = table.astype({"seed": "Int64", "parameters": "Int64"})
    return scores, table[[*leading, *table.columns.drop(leading)]]
