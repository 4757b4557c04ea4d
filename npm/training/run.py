"""Training from start to finish: data in, a model folder out."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from npm import __version__
from npm.forecasts.inputs import is_raw
from npm.nowcasters.card import ModelCard
from npm.nowcasters.model_folder import CARD_FILE, save_model
from npm.scenes.lists import Scenes
from npm.support.errors import OutputError
from npm.support.files import PathLike
from npm.support.kept import locked
from npm.support.progress import Progress
from npm.training import hardware, work_folder
from npm.training.archive import Windows
from npm.training.batch import Batch
from npm.training.checkpoint import CHECKPOINT_FILE
from npm.training.data import TrainingData
from npm.training.extra_scaling import with_extras_measured
from npm.training.loop import Loop
from npm.training.plans import plan_run
from npm.training.recipe import Augmentation, Recipe, RecipeLike, load_recipe
from npm.training.sampling import Sampler
from npm.training.start import Start, starting_weights
from npm.training.survey import Survey

VALIDATION_CELLS = 600_000  # in the crops that are scored at each checkpoint
MAX_VALIDATION_CROPS = 64


def train(
    recipe: RecipeLike,
    data: Scenes | None,
    folder: PathLike,
    *,
    start_from: PathLike | None = None,
    stages_from: Mapping[int, PathLike] | None = None,
    steps: int | None = None,
    overwrite: bool = False,
    device: str = "auto",
    processes: int | None = None,
    restartable: bool = False,
    progress: Progress = True,
) -> Path | None:
    """Train a model into `folder`, or resume the run that was stopped there.

    Parameters
    ----------
    recipe
        A shipped recipe's name, a YAML file or a `Recipe`.
    data
        Paths, a scene or a list of scenes, with images and observed rain.
    folder
        Where the model goes, with its checkpoints and curves under `training/`.
    start_from
        A model to fine-tune: a name, a folder or hf://owner/name. It fixes the architecture; the recipe may add
        channels, and must have the same step and resolution.
    stages_from
        Model folders by stage number. That stage's weights are taken as they are, and not trained.
    steps
        Replaces the number of steps in each schedule.
    overwrite
        Replace a finished model, or an unfinished run of another recipe. The old model stays until then.
    device
        "auto" for the best there is, or "cpu", "cuda", "cuda:1", "mps".
    processes
        How many devices of this machine to use. The default is one, or every GPU if `restartable`.
    restartable
        Whether the calling program may be run again for each further process, as `nowcast train` may.
        Under torchrun or srun the processes are already there, and this does not matter.
    progress
        True for a bar; a function of (done, total); or None.

    Returns
    -------
    The folder; None in all processes of a distributed run but the first.

    Examples
    --------
    >>> days = npm.simulate(hours=96, bbox=(60, -8, 64, -5), step_minutes=60)
    >>> folder = npm.train("seasonal-demo", days, "mine", steps=2, progress=None)  # a real run takes hundreds
    >>> npm.forecast(days, model=folder).attrs["model"]
    'mine'
    """
    folder = Path(folder).expanduser()
    if (folder / CARD_FILE).exists() and not overwrite:
        raise OutputError(f"{folder} holds a finished model. Choose another folder, or pass --overwrite.")
    start = starting_weights(with_extras_measured(load_recipe(recipe), data), start_from, stages_from or {})
    if steps is not None:
        schedules = {name: {"steps": steps} for name in ("schedule", "stage2_schedule", "fine_tune")}
        start = start._replace(recipe=start.recipe.changed(**schedules))
    recipe = start.recipe
    days = TrainingData(data, recipe)
    days.check_trainable()
    plan = plan_run(start, days)

    fabric = hardware.launch(device, processes, restartable)
    work = folder / work_folder.WORK_FOLDER
    with locked(work / ".lock", folder) if fabric.is_global_zero else nullcontext():
        scenes = [archive.scene for archive in days.archives]
        identity = work_folder.run_identity(start, scenes, number_of_processes=fabric.world_size)
        position, saved = work_folder.starting_point(work, identity, overwrite)
        fabric.barrier()
        if fabric.is_global_zero and not saved:
            work_folder.clear_records(work)
        crops = _validation_batches(days.validation, recipe) if fabric.is_global_zero else []
        Loop(fabric, start.system, plan.phases, recipe, work, crops, progress).run(position, saved)
        if not fabric.is_global_zero:
            return None
        found = plan.survey(str(fabric.device), progress)
        save_model(folder, start.system, _card(start, days, found, position.seconds), start_from)
        (work / CHECKPOINT_FILE).unlink()
    return folder


def _validation_batches(windows: Sequence[Windows], recipe: Recipe) -> list[Batch]:
    if not windows:
        return []
    sampler = Sampler(windows, recipe.sampling.model_copy(update={"batch": 1}), Augmentation(), [0])
    count = min(MAX_VALIDATION_CROPS, math.ceil(VALIDATION_CELLS / math.prod(sampler.size)))
    return [sampler.batch(index) for index in range(count)]


def _card(start: Start, days: TrainingData, found: Survey, seconds: float) -> ModelCard:
    recipe, parent = start.recipe, start.parent
    regions = [archive.region() for archive in days.archives]
    sources = [card for card in (parent, *start.lenders.values()) if card]
    inherited = [region for card in sources for region in card.regions if region not in regions]
    extremes = [*found.kelvin_range, *(parent.kelvin_range if parent else ())]
    return ModelCard(
        architecture=recipe.model,
        calibration=found.calibration,
        rain_calibration=list(found.rain_calibration),
        global_rain_calibration=list(found.global_rain_calibration),
        class_means=found.class_means,
        regions=[*inherited, *regions],
        corrected_images=recipe.correct_viewing_angle or not any(is_raw(a.images) for a in days.archives),
        kelvin_range=(min(extremes), max(extremes)),
        coldest_background=min(found.coldest_background, parent.coldest_background if parent else math.inf),
        recipe=recipe.model_dump(mode="json", exclude={"model"}),
        parent=parent.checksum if parent else "",
        training_seconds=round(seconds, 1),
        software=f"npm-workbench {__version__}",
        licence=parent.licence if parent and recipe.licence == Recipe().licence else recipe.licence,
    )
