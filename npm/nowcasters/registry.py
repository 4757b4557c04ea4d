"""Nowcasters by name."""

import os
from pathlib import Path

from npm.nowcasters.classical import InfraredNowcaster, Reference
from npm.nowcasters.infrared_rain import auto_estimator, gpi, probability_matched
from npm.nowcasters.protocol import Nowcaster
from npm.support.errors import ModelError
from npm.support.files import PathLike

ModelLike = PathLike | Nowcaster

MODELS_FOLDER = Path(__file__).parents[1] / "models"
SHIPPED = {"npm": MODELS_FOLDER / "starter", "seasonal-demo": MODELS_FOLDER / "seasonal-demo"}
_METHODS: tuple[InfraredNowcaster | Reference, ...] = (
    InfraredNowcaster("persistence", moving=False, to_rain=probability_matched),
    InfraredNowcaster("advection", moving=True, to_rain=probability_matched),
    InfraredNowcaster("gpi", moving=False, to_rain=gpi),
    InfraredNowcaster("auto-estimator", moving=False, to_rain=auto_estimator),
    Reference("observed-persistence", moving=False),
    Reference("observed-advection", moving=True),
)
CLASSICAL: dict[str, Nowcaster] = {method.name: method for method in _METHODS}
MODEL_NAMES = (*SHIPPED, *CLASSICAL)


def load_model(model: ModelLike, device: str = "auto") -> Nowcaster:
    """The nowcaster for a name or a model folder. An object with the protocol is returned as it is."""
    if not isinstance(model, str | os.PathLike):
        if isinstance(model, Nowcaster):
            return model
        raise ModelError(f"A model is a name, a folder or an object with a `forecast` method, not {model!r}.")
    name = model if isinstance(model, str) else ""
    if name in CLASSICAL:
        return CLASSICAL[name]
    folder = SHIPPED.get(name, Path(model).expanduser())
    if not folder.is_dir():
        raise ModelError(
            f"There is no model {str(model)!r}. Give a model folder or one of: {', '.join(MODEL_NAMES)}."
        )
    from npm.nowcasters.loading import load_folder  # torch is slow to import

    return load_folder(folder, name if name in SHIPPED else folder.resolve().name, device)
