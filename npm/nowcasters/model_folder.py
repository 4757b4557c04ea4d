"""A model on disk: `model.safetensors` and `model.json`. Nothing in either is ever run."""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from npm.networks.system import Architecture, Ensemble
from npm.nowcasters.card import FORMAT_VERSION, ModelCard, migrated
from npm.nowcasters.readme import model_readme, save_readme
from npm.support.errors import ModelError
from npm.support.files import PathLike, atomic_path
from npm.support.versions import check_format

CARD_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"
SPARE_ROOM = 4  # a network may make some weights twice while it is built

_BUILDING = threading.Lock()


def save_model(folder: Path, system: Ensemble, card: ModelCard, parent: PathLike | None = None) -> None:
    """Write the two files and a README. `model.json` goes last: a folder that has one is finished.

    `parent` names the model that it was tuned from.
    """
    weights = safetensors.torch.save(
        {key: value.cpu().contiguous() for key, value in system.state_dict().items()}
    )
    card = card.model_copy(update={"checksum": hashlib.sha256(weights).hexdigest()})
    with atomic_path(folder / CARD_FILE) as card_file, atomic_path(folder / WEIGHTS_FILE) as weights_file:
        weights_file.write_bytes(weights)
        card_file.write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")
        save_readme(folder, model_readme(card, parent))


def _built(architecture: Architecture, stored_values: int) -> Ensemble:
    """Building stops once it outgrows the weights, so that a card with absurd sizes cannot fill the memory."""
    room = SPARE_ROOM * stored_values
    builder = threading.get_ident()

    def count(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        nonlocal room
        if threading.get_ident() == builder and (room := room - weight.numel()) < 0:
            raise ValueError(f"{CARD_FILE} describes a larger network than {WEIGHTS_FILE} holds.")

    # The first weights are random, and the caller's own random numbers must not depend on a load.
    with _BUILDING, register_module_parameter_registration_hook(count), torch.random.fork_rng(devices=[]):
        return Ensemble(architecture)


@contextmanager
def _naming_faults(folder: Path) -> Iterator[None]:
    """Turn whatever goes wrong while a model is read into a `ModelError`."""
    try:
        yield
    except FileNotFoundError as error:
        raise ModelError(
            f"{folder} is not a finished model: it has no {Path(error.filename).name}. "
            "If training was stopped, the same command resumes it."
        ) from error
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise ModelError(f"Cannot read the model in {folder}: {str(error)[:300]}") from error


def read_card(folder: Path) -> ModelCard:
    """`model.json` alone. No network is built."""
    with _naming_faults(folder):
        stored = json.loads((folder / CARD_FILE).read_bytes())
        check_format(stored["format_version"], FORMAT_VERSION, folder, ModelError)
        return ModelCard.model_validate(migrated(stored))


def read_model(folder: Path) -> tuple[Ensemble, ModelCard]:
    card = read_card(folder)
    with _naming_faults(folder):
        weights = (folder / WEIGHTS_FILE).read_bytes()
        if hashlib.sha256(weights).hexdigest() != card.checksum:
            raise ModelError(
                f"{folder / WEIGHTS_FILE} is damaged: its checksum is not the one in {CARD_FILE}."
            )
        tensors = safetensors.torch.load(weights)
        system = _built(card.architecture, sum(tensor.numel() for tensor in tensors.values()))
        system.load_state_dict(tensors)
    return system, card
