"""The folder of an unfinished run, and whether its checkpoint belongs to this run."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xarray as xr
from torch import Tensor

from npm.networks.custom import Network, RainNetwork
from npm.scenes.fingerprint import scene_identity
from npm.support.kept import Identity, announce_resuming, may_resume
from npm.training.checkpoint import CHECKPOINT_FILE, Position, read_checkpoint
from npm.training.custom_losses import loss_classes
from npm.training.recipe import Recipe
from npm.training.start import Start

WORK_FOLDER = "training"
# They do not change the weights, so a run may be resumed with others.
FREE_SETTINGS = ("description", "save_every", "gradient_checkpointing", "licence")


def run_identity(start: Start, scenes: Sequence[xr.DataTree], **options: object) -> Identity:
    """What must be the same for a checkpoint, or a study's model, to be this run's."""
    free = {name: Recipe.model_fields[name].default for name in FREE_SETTINGS}
    own_networks = [type(part) for part in start.system.modules() if isinstance(part, Network | RainNetwork)]
    if start.recipe.model.stage1.motion and start.recipe.model.wind_pooling > 1:
        options["wind_pooling"] = start.recipe.model.wind_pooling  # a run of release 0.3.0 pooled no cells
    return Identity(
        recipe=start.recipe.model_copy(update={**free, "model": replace(start.recipe.model, mirrors=1)}),
        data=list(map(scene_identity, scenes)),
        starting_model=[card.checksum for card in (start.parent, *start.lenders.values()) if card],
        network_code=[*own_networks, *loss_classes(start.recipe.losses, start.recipe.model).values()],
        **options,
    )


def starting_point(work: Path, wanted: Identity, overwrite: bool) -> tuple[Position, dict[str, Tensor]]:
    """Where the run stands, and its checkpoint's tensors; none for a new run."""
    announce = logging.getLogger("npm").warning
    if (work / CHECKPOINT_FILE).exists():
        position, saved = read_checkpoint(work / CHECKPOINT_FILE)
        if may_resume(position.identity, wanted, work.parent, announce, replace=overwrite):
            announce_resuming(work.parent, f"{position.step} steps of phase {position.phase + 1}", announce)
            return position, saved
    return Position(wanted.parts), {}


def clear_records(work: Path) -> None:
    """Remove an earlier run's pictures and curves."""
    for old in [*work.glob("samples/step-*.png"), *work.glob("tensorboard/events.out.tfevents.*")]:
        old.unlink()
