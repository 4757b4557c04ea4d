"""Training from start to finish: data in, a model folder out."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import filelock
import numpy as np
import torch
import xarray as xr

from npm import __version__
from npm.forecasts.inputs import is_raw
from npm.networks.memory import reusing_memory
from npm.networks.runtime.runner import Runner
from npm.networks.system import Ensemble, with_channels
from npm.nowcasters.card import ModelCard
from npm.nowcasters.model_folder import CARD_FILE, read_model, save_model
from npm.nowcasters.registry import SHIPPED
from npm.scenes.lists import Scenes, as_scenes
from npm.scenes.simulator import simulate
from npm.support.errors import InputError, ModelError, OutputError, TrainingError
from npm.support.files import PathLike
from npm.training import hardware
from npm.training.archive import IN_MEMORY_BYTES, Archive
from npm.training.batch import Batch
from npm.training.calibrate import survey
from npm.training.checkpoint import Position, read_checkpoint
from npm.training.loop import CHECKPOINT_FILE, Loop, Phase
from npm.training.recipe import Augmentation, Recipe, RecipeLike, load_recipe
from npm.training.sampling import Sampler

WORK_FOLDER = "training"
VALIDATION_CELLS = 600_000  # in the crops that are scored at each checkpoint

Sources = list[tuple[Archive, np.ndarray]]


def train(
    recipe: RecipeLike,
    data: Scenes | None,
    output: PathLike,
    *,
    start_from: PathLike | None = None,
    stages_from: Mapping[int, PathLike] | None = None,
    steps: int | None = None,
    overwrite: bool = False,
    device: str = "auto",
    processes: int | None = None,
    progress: bool = True,
) -> Path | None:
    """Train a model into the folder `output`, or resume the run that was stopped there.

    Parameters
    ----------
    recipe
        A shipped recipe's name, a YAML file or a `Recipe`.
    data
        Paths, a scene or a list of scenes, with images and observed rain.
    start_from
        A model's name or folder to fine-tune. It fixes the architecture; the recipe may add channels.
    stages_from
        Model folders by stage number. That stage's weights are taken as they are, and not trained.
    steps
        Replaces the number of steps in each phase.
    overwrite
        Replace a finished model, or an unfinished run of another recipe. The old model stays until then.
    processes
        How many devices of this machine to use. The default is every GPU, or one CPU process.

    Returns
    -------
    The folder; None in all processes of a distributed run but the first.
    """
    folder = Path(output).expanduser()
    if (folder / CARD_FILE).exists() and not overwrite:
        raise OutputError(f"{folder} holds a finished model. Choose another folder, or pass --overwrite.")
    recipe = load_recipe(recipe)
    torch.manual_seed(recipe.seed)
    system, parent = _parent(start_from, recipe) if start_from else (Ensemble(recipe.model), None)
    if parent:
        recipe = _fine_tuning(recipe, system, parent)
    lenders = [_borrow(system, stage, model) for stage, model in (stages_from or {}).items()]
    if steps is not None:
        recipe = recipe.changed(schedule={"steps": steps}, stage2_schedule={"steps": steps})
    scenes = _scenes(data, recipe)
    archives = [Archive(scene, recipe, IN_MEMORY_BYTES // len(scenes)) for scene in scenes]
    training, validation = training_sources(archives), _sources(archives, "validation")
    regions = [archive.region() for archive in archives]

    fabric = hardware.launch(device, processes)
    work = folder / WORK_FOLDER
    with reusing_memory(), ExitStack() as held:
        if fabric.is_global_zero:
            held.enter_context(_lock(work))
        fingerprint = _fingerprint(recipe, training, parent)
        position, saved = _starting_point(work, fingerprint, overwrite)
        fabric.barrier()
        if fabric.is_global_zero:
            _clear_leftovers(work, fresh=not saved)

        def sampler(phase: Phase, seed: Sequence[int]) -> Sampler:
            return Sampler(training, phase.sampling, recipe.augmentation, seed, needs_rain=phase.needs_rain)

        crops = _validation_batches(validation, recipe) if fabric.is_global_zero else []
        Loop(fabric, system, recipe, work, sampler, crops, progress, list(stages_from or ())).run(
            position, saved
        )
        if not fabric.is_global_zero:
            return None
        calibrating = training if recipe.split.train_on_validation or not validation else validation
        found = survey(Runner(system, str(fabric.device)), calibrating, recipe.area_bias, progress)
        extremes = [*found.kelvin_range, *(parent.kelvin_range if parent else ())]
        card = ModelCard(
            architecture=recipe.model,
            calibration=found.calibration,
            class_means=[0.53, 1.42, 2.82, 5.5, 10.6, 22.6] if found.calibration else [],
            regions=[
                *(parent.regions if parent else []),
                *(r for card in lenders for r in card.regions if r not in regions),
                *regions,
            ],
            corrected_images=recipe.correct_viewing_angle or not any(is_raw(a.images) for a in archives),
            kelvin_range=(min(extremes), max(extremes)),
            coldest_background=min(found.coldest_background, parent.coldest_background if parent else np.inf),
            recipe=recipe.model_dump(mode="json", exclude={"model"}),
            parent=parent.checksum if parent else "",
            training_seconds=round(position.seconds, 1),
            software=f"npm-workbench {__version__}",
            licence=recipe.licence,
        )
        save_model(folder, system, card)
        (work / CHECKPOINT_FILE).unlink()
    return folder


def _parent(model: PathLike, recipe: Recipe) -> tuple[Ensemble, ModelCard]:
    folder = SHIPPED.get(str(model), Path(model).expanduser())
    if not folder.is_dir():
        raise ModelError(
            f"Cannot start from {str(model)!r}. Give a model folder or one of: {', '.join(SHIPPED)}."
        )
    system, card = read_model(folder)
    channels = card.architecture.channels
    added = tuple(name for name in recipe.model.channels if name not in channels)
    if added:
        members = [with_channels(member, channels + added) for member in system.members]
        system = Ensemble(members[0].architecture, members)
    return system, card


def _borrow(system: Ensemble, stage: int, folder: PathLike) -> ModelCard:
    lender, card = read_model(Path(folder).expanduser())
    ours, theirs, name = system.architecture, lender.architecture, f"stage{stage}"
    same = ("channels", "resolution", "members", name)
    if stage not in (1, 2) or any(getattr(ours, key) != getattr(theirs, key) for key in same):
        raise ModelError(f"Stage {stage} of {folder} is not the one that the recipe describes.")
    if system.members[0].probabilistic:
        raise ModelError("An exceedance stage 2 is trained with its stage 1, so neither can be borrowed.")
    for member, source in zip(system.members, lender.members, strict=True):
        getattr(member, name).load_state_dict(getattr(source, name).state_dict())
    return card


def _fine_tuning(recipe: Recipe, system: Ensemble, parent: ModelCard) -> Recipe:
    changes = {
        "model": system.architecture,
        "schedule": recipe.fine_tune,
        "stage2_schedule": recipe.fine_tune,
        "correct_viewing_angle": parent.corrected_images,
    }
    return recipe.model_copy(update=changes)


def _scenes(data: Scenes | None, recipe: Recipe) -> list[xr.DataTree]:
    if data is not None:
        return as_scenes(data)
    if not recipe.simulated_years:
        raise InputError("Give the data to train on with --data. `nowcast fetch corpus` gets the starter's.")
    hours = recipe.simulated_years * 365 * 24
    return [simulate("2021-01-01", hours, bbox=(62, -12, 68.4, 0), step_minutes=60, seed=recipe.seed + 1)]


def _sources(archives: Sequence[Archive], part: str) -> Sources:
    pairs = [(archive, archive.windows(getattr(archive.days, part))) for archive in archives]
    return [(archive, windows) for archive, windows in pairs if len(windows)]


def training_sources(archives: Sequence[Archive]) -> Sources:
    if sources := _sources(archives, "train"):
        return sources
    train, validation, test = (sum(len(archive.days[k]) for archive in archives) for k in range(3))
    raise TrainingError(
        f"No complete window is left to train on: the recipe's split keeps {test} day(s) for testing and "
        f"{validation} for validation, which leaves {train}. Add days, or change `split`."
    )


def _validation_batches(sources: Sources, recipe: Recipe) -> list[Batch]:
    if not sources:
        return []
    sampler = Sampler(sources, recipe.sampling.model_copy(update={"batch": 1}), Augmentation(), [0])
    return [
        sampler.batch(index) for index in range(min(64, -(-VALIDATION_CELLS // int(np.prod(sampler.size)))))
    ]


def _lock(work: Path) -> filelock.AcquireReturnProxy:
    try:
        work.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(work / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise OutputError(f"Another run is training into {work.parent}.") from None
    except OSError as error:
        raise OutputError(f"Cannot write to {work.parent}: {error.strerror}.") from error


def _fingerprint(recipe: Recipe, training: Sources, parent: ModelCard | None) -> str:
    """What must be the same for a checkpoint to be this run's. Settings that only act on its end may change."""
    free = {"description", "area_bias", "save_every", "precision", "gradient_checkpointing", "licence"}
    settings = recipe.model_copy(update={"model": replace(recipe.model, mirrors=1)}).model_dump(exclude=free)
    data = [(archive.grid, archive.truth, archive.days.train, len(windows)) for archive, windows in training]
    return hashlib.sha256(
        json.dumps([settings, data, parent and parent.checksum], default=str).encode()
    ).hexdigest()


def _starting_point(
    work: Path, fingerprint: str, overwrite: bool
) -> tuple[Position, dict[str, torch.Tensor]]:
    if (work / CHECKPOINT_FILE).exists():
        position, saved = read_checkpoint(work / CHECKPOINT_FILE)
        if position.fingerprint == fingerprint:
            return position, saved
        if not overwrite:
            raise OutputError(
                f"{work.parent} holds an unfinished run with another recipe or other data. "
                "Resume it with its own command, choose another folder, or pass --overwrite."
            )
    return Position(fingerprint), {}


def _clear_leftovers(work: Path, fresh: bool) -> None:
    for partial in work.glob(".checkpoint.*.partial.safetensors"):
        partial.unlink()
    if fresh:
        for old in [*work.glob("samples/step-*.png"), *work.glob("tensorboard/events.out.tfevents.*")]:
            old.unlink()
