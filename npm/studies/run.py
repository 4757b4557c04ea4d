"""Running a study: train, score on the held-back days, and tabulate."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import xarray as xr
from torch import nn

from npm import __version__
from npm.forecasts.inputs import model_grid
from npm.networks.past_rain.prediff import PreDiff
from npm.networks.system import Architecture, Ensemble
from npm.nowcasters.card import ModelCard
from npm.nowcasters.loading import TrainedNowcaster, load_folder
from npm.nowcasters.protocol import Nowcaster, needs_of
from npm.nowcasters.registry import load_model
from npm.scenes.fingerprint import scene_identity
from npm.scenes.lists import Scenes, as_scenes
from npm.scenes.scene import images_of
from npm.studies import paper
from npm.studies.study import Run, Study, is_scored_alone, load_study
from npm.studies.training import planned_steps, processes_used, train_runs
from npm.support.errors import InputError
from npm.support.files import PathLike
from npm.support.kept import Announce, Identity, locked
from npm.support.times import HOUR
from npm.training.comparison import held_back
from npm.verification.files import open_scores, save_scores, score_table
from npm.verification.run import verify


def _parameters(architecture: Architecture) -> tuple[int, int]:
    """Of each stage. PreDiff's autoencoder counts as its stage 2, and so does a correction for past rain."""
    system = Ensemble(architecture)
    if isinstance(system.past_rain, PreDiff):
        first: Sequence[nn.Module] = [system.past_rain.denoiser, system.past_rain.aligner]
    else:
        first = [member.stage1 for member in system.members]
    in_first = sum(weight.numel() for network in first for weight in network.parameters())
    return in_first, sum(weight.numel() for weight in system.parameters()) - in_first


def _cost(run: Run, card: ModelCard, folder: Path) -> dict[str, object]:
    steps = planned_steps(folder)
    first, second = _parameters(card.architecture)
    return {
        "model": run.label,
        "recipe": run.name,
        "seed": run.seed,
        "parameters": first + second,
        "stage1_parameters": first,
        "stage2_parameters": second,
        "stage1_steps": steps.get("schedule"),
        "stage2_steps": steps.get("stage2_schedule"),
        "training_seconds": card.training_seconds,
        "crops_in_a_step": run.recipe.sampling.batch * processes_used(folder),
        "sampling_steps": getattr(
            card.architecture.past_rain or card.architecture.stage2, "sampling_steps", 1
        ),
    }


def _table(scores: pd.DataFrame, costs: pd.DataFrame, study: str) -> pd.DataFrame:
    whole = dict.fromkeys(costs.columns.drop(["model", "recipe", "training_seconds"]), "Int64")
    table = scores.merge(costs.astype(whole), "left", "model")
    table = table.assign(recipe=table["recipe"].fillna(table["model"]), study=study)
    leading = ["recipe", "lead_hours", "threshold", "csi"]
    return table[[*leading, *table.columns.drop(leading)]]


def study_scenes(study: Study, data: Scenes) -> list[xr.DataTree]:
    """The regions that a study trains and scores on."""
    scenes = as_scenes(data)
    return paper.without_cut_outs(scenes) if study.layout == "paper" else scenes


def train_one_run(
    study: PathLike,
    number: int,
    data: Scenes,
    output: PathLike,
    *,
    seconds: float | None = None,
    device: str = "auto",
    processes: int = 1,
    overwrite: bool = False,
) -> None:
    """Train the run of that number, from 1, as a job of its own. `run_study` later finds it finished."""
    loaded, runs = load_study(study, seconds)
    train_runs(
        loaded, runs, study_scenes(loaded, data), Path(output).expanduser() / "models", device, print,
        only=number, processes=processes, overwrite=overwrite,
    )  # fmt: skip


def _training_facts(model: TrainedNowcaster, crop: int, scene: xr.DataTree) -> dict[str, str]:
    """What a model was trained on, in words, to set beside the paper's."""
    region, (rows, columns) = model.card.regions[-1], model_grid(images_of(scene), model.needs).shape
    return {
        "images": f"{region.images}, {rows} x {columns} cells",
        "crop": f"{min(rows, crop)} x {min(columns, crop)}",
        "training_days": f"{len(region.days):,} day(s), {min(region.days)} to {max(region.days)}",
    }


def run_study(
    study: PathLike,
    data: Scenes,
    output: PathLike,
    *,
    seconds: float | None = None,
    device: str = "auto",
    more_rivals: Sequence[Nowcaster] = (),
    overwrite: bool = False,
    announce: Announce = print,
) -> tuple[xr.Dataset, pd.DataFrame]:
    """Train and score a study in the folder `output`. Studies that share a folder share their common runs.

    `seconds` replaces the study's own budget for each stage. `more_rivals` are objects to score beside
    those that the study names. A run that was trained with another recipe, budget or data is refused,
    or with `overwrite` trained again.

    Returns its scores on the held-back days, and a table with a row for each run, lead and threshold. In the
    paper's layout, the rows with a lead of 0 are of stage 2 alone, on the observed images.
    """
    loaded, runs = load_study(study, seconds)
    rivals = [*(load_model(name, device) for name in loaded.rivals), *more_rivals]
    scenes, folder, name = study_scenes(loaded, data), Path(output).expanduser(), Path(study).stem
    train_runs(loaded, runs, scenes, folder / "models", device, announce, overwrite=overwrite)
    models = [load_folder(folder / "models" / run.label, run.label, device) for run in runs]
    splits = {repr([region.test_days for region in model.card.regions[-len(scenes) :]]) for model in models}
    if len(splits) > 1:
        raise InputError("The study's recipes hold back different days, so they cannot be compared.")
    if not (test := held_back(models[0].card, scenes)):
        raise InputError("The study's recipes hold no days back to score.")

    saved, truth, like_paper = folder / f"{name}.nc", runs[0].recipe.truth, loaded.layout == "paper"
    alone = {run.label for run in runs if is_scored_alone(loaded, run, runs[0])}
    scored = [*(model for model in models if model.name not in alone), *rivals]
    hours = min(needs_of(model).longest_lead for model in scored) / HOUR
    options = paper.SCORING if like_paper else {}
    identity = Identity(
        release=__version__, models=scored, data=list(map(scene_identity, test)), **options
    ).key
    with locked(folder / f".{name}.lock", saved, wait=True):
        if not saved.exists() or open_scores(saved).attrs.get("study") != identity:
            scores = verify(
                test, scored, truth, hours=hours, device=device, state=folder / f".{name}.state", progress=True,
                announce=announce, **options,
            )  # fmt: skip
            save_scores(scores.assign_attrs(study=identity, title=loaded.title), saved)
        scores = open_scores(saved).assign_attrs(
            title=loaded.title, shares=loaded.shares, layout=loaded.layout
        )
        rows = score_table(scores)
        if like_paper:
            second_stages = [models[0], *(model for model in models if model.name in alone)]
            on_images = paper.score_second_stages(
                test, second_stages, truth, folder / f".{name}.stage2", device
            )
            rows = pd.concat([rows, on_images], ignore_index=True)
            facts = _training_facts(models[0], runs[0].recipe.sampling.crop, scenes[-1])
            scores = scores.assign_attrs(facts, budget=loaded.seconds or 0)
    costs = [
        _cost(run, model.card, folder / "models" / run.label) for run, model in zip(runs, models, strict=True)
    ]
    return scores, _table(rows, pd.DataFrame(costs), name)
