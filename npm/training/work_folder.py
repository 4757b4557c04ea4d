"""The folder of an unfinished run: its lock, and whether its checkpoint belongs to this run."""

import hashlib
import json
import logging
from dataclasses import replace
from pathlib import Path

import filelock
from torch import Tensor

from npm.scenes.fingerprint import fingerprint
from npm.support.errors import OutputError
from npm.training.checkpoint import CHECKPOINT_FILE, Position, read_checkpoint
from npm.training.data import TrainingData
from npm.training.start import Start

WORK_FOLDER = "training"
# They do not change the weights, or hardly, so a run may be resumed with others.
FREE_SETTINGS = {"description", "save_every", "precision", "gradient_checkpointing", "licence"}


def lock(work: Path) -> filelock.AcquireReturnProxy:
    try:
        work.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(work / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise OutputError(f"Another run is training into {work.parent}.") from None
    except OSError as error:
        raise OutputError(f"Cannot write to {work.parent}: {error.strerror}.") from error


def run_fingerprint(start: Start, data: TrainingData) -> str:
    """What must be the same for a checkpoint to be this run's."""
    unmirrored = start.recipe.model_copy(update={"model": replace(start.recipe.model, mirrors=1)})
    regions = [(fingerprint(archive.scene), archive.truth) for archive in data.archives]
    given = [card.checksum for card in (start.parent, *start.lenders.values()) if card]
    described = [unmirrored.model_dump(exclude=FREE_SETTINGS), regions, given]
    return hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()


def starting_point(work: Path, expected: str, overwrite: bool) -> tuple[Position, dict[str, Tensor]]:
    """Where the run stands, and its checkpoint's tensors; none for a new run."""
    if (work / CHECKPOINT_FILE).exists():
        position, saved = read_checkpoint(work / CHECKPOINT_FILE)
        if position.fingerprint == expected:
            logging.getLogger("npm").warning(
                "Resuming the run in %s from step %d of phase %d.",
                work.parent,
                position.step,
                position.phase + 1,
            )
            return position, saved
        if not overwrite:
            raise OutputError(
                f"{work.parent} holds an unfinished run with another recipe or other data. "
                "Resume it with its own command, choose another folder, or pass --overwrite."
            )
    return Position(expected), {}


def clear_records(work: Path) -> None:
    """Remove an earlier run's pictures and curves."""
    for old in [*work.glob("samples/step-*.png"), *work.glob("tensorboard/events.out.tfevents.*")]:
        old.unlink()
