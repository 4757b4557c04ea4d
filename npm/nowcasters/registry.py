"""Nowcasters by name."""

import os
from dataclasses import replace
from pathlib import Path

import xarray as xr

from npm.nowcasters.classical import InfraredNowcaster, Reference
from npm.nowcasters.hub import HUB_FORM, HubName, pinned
from npm.nowcasters.infrared_rain import auto_estimator, gpi, probability_matched
from npm.nowcasters.local import Local
from npm.nowcasters.protocol import Nowcaster
from npm.support.errors import ModelError
from npm.support.files import PathLike

ModelLike = PathLike | Nowcaster

MODELS_FOLDER = Path(__file__).parents[1] / "models"
SHIPPED = {
    "npm": MODELS_FOLDER / "starter",
    "npm-radar": MODELS_FOLDER / "npm-radar",
    "seasonal-demo": MODELS_FOLDER / "seasonal-demo",
}
_METHODS: tuple[InfraredNowcaster | Reference, ...] = (
    InfraredNowcaster("persistence", moving=False, to_rain=probability_matched),
    InfraredNowcaster("advection", moving=True, to_rain=probability_matched),
    InfraredNowcaster("gpi", moving=False, to_rain=gpi),
    InfraredNowcaster("auto-estimator", moving=False, to_rain=auto_estimator),
    Reference("observed-persistence", moving=False),
    Reference("observed-advection", moving=True),
)
CLASSICAL: dict[str, Nowcaster] = {method.name: method for method in _METHODS}
LOCAL_ENDING = "+local"  # after a name or a folder: that model, corrected by the last day's observed rain
LOCAL_NAME = "npm-local"
MODEL_NAMES = (*SHIPPED, LOCAL_NAME, *CLASSICAL)


def takes_gauges(model: ModelLike) -> bool:
    """Whether it names a model with the local correction."""
    if not isinstance(model, str | os.PathLike):
        return False
    return model == LOCAL_NAME or (
        str(model).endswith(LOCAL_ENDING) and not Path(model).expanduser().is_dir()
    )


def named_in_file(name: str, folder: Path) -> str | Path:
    """A model that a file in `folder` names: by its name, or as a folder that is relative to the file."""
    name = pinned(name)
    is_name = isinstance(name, HubName) or name.removesuffix(LOCAL_ENDING) in MODEL_NAMES
    return name if is_name else folder / Path(name).expanduser()


def without_correction(model: PathLike) -> str:
    """The name or folder of the model that a model with the local correction corrects."""
    model = pinned(model)
    if isinstance(model, HubName):
        return model.without(LOCAL_ENDING)
    return "npm" if model == LOCAL_NAME else str(model).removesuffix(LOCAL_ENDING)


def folder_of(model: PathLike) -> Path:
    """Where the files of a trained model are, if it exists. One on the Hub is downloaded."""
    model = pinned(model)
    if isinstance(model, HubName):
        return model.folder()
    return SHIPPED[model] if isinstance(model, str) and model in SHIPPED else Path(model).expanduser()


def is_outside(model: PathLike) -> bool:
    """Whether it names the files of another program's forecasts, and not a model of ours."""
    if (
        isinstance(pinned(model), HubName)
        or model in MODEL_NAMES
        or (folder_of(model) / "model.json").exists()
    ):
        return False
    from npm.readers.runs.opening import names_runs  # the readers are slow to import

    return names_runs(model)


def load_model(model: ModelLike, device: str = "auto", *, gauges: xr.DataArray | None = None) -> Nowcaster:
    """The nowcaster for a name, a model folder or a model on the Hugging Face Hub.

    Parameters
    ----------
    model
        A shipped model such as "npm" or "npm-radar", a classical method such as "advection", a folder that
        `npm.train` wrote, or "hf://owner/name" with an optional "@revision". An object with a `forecast` method
        is returned as it is. "npm-local" is corrected by the last day's observed rain, and so is any network's
        name or folder with "+local" after it. A file, folder or pattern of another program's forecasts stands for
        the newest run that had arrived; "+delay=5h" after it says how late they come.
    device
        Where a network runs: "cpu", "cuda", "cuda:1" or "mps". "auto" takes a GPU for a large network.
    gauges
        From `read_gauge_rain`. They correct such a model too.

    Returns
    -------
    An object to pass as `model`. Its `needs` say which images it takes, and a network's `card` says what it
    learnt from.

    Examples
    --------
    >>> npm.load_model("npm").card.architecture.resolution
    0.1
    """
    if isinstance(model, str | os.PathLike) and takes_gauges(model):
        return _with_local_correction(without_correction(model), device, gauges)
    if gauges is not None:
        raise ModelError(
            f"Gauges correct {LOCAL_NAME}, or a name or folder with {LOCAL_ENDING} after it. Choose such a model."
        )
    if not isinstance(model, str | os.PathLike):
        if isinstance(model, Nowcaster):
            return model
        raise ModelError(f"A model is a name, a folder or an object with a `forecast` method, not {model!r}.")
    name = pinned(model) if isinstance(model, str) else ""
    if name in CLASSICAL:
        return CLASSICAL[name]
    if is_outside(model):
        from npm.nowcasters.outside import OutsideModel
        from npm.readers.runs.opening import open_runs

        return OutsideModel(open_runs(model))
    folder = folder_of(model)
    if not folder.is_dir():
        if name == "gfs":
            raise ModelError(
                "`verify` and the pages download gfs themselves. Here, give the folder that "
                "`nowcast fetch --source gfs` fills."
            )
        raise ModelError(
            f"There is no model {str(model)!r}. Give a model folder, another program's forecasts, {HUB_FORM} "
            f"or one of: {', '.join(MODEL_NAMES)}."
        )
    from npm.nowcasters.loading import load_folder  # torch is slow to import

    keeps_name = name in SHIPPED or isinstance(name, HubName)
    return load_folder(folder, str(name) if keeps_name else folder.resolve().name, device)


def _with_local_correction(name: str, device: str, gauges: xr.DataArray | None) -> Nowcaster:
    from npm.nowcasters.neural import NeuralNowcaster

    model = load_model(name, device)
    if not (isinstance(model, NeuralNowcaster) and model.card.architecture.rates):
        raise ModelError(
            f"Observed rain corrects odds, and {name} gives none. It needs an exceedance stage 2."
        )
    return replace(
        model, name=LOCAL_NAME if name == "npm" else model.name + LOCAL_ENDING, local=Local(gauges)
    )
