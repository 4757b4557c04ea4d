"""Six-hour rain forecasts from geostationary infrared images.

The public names load on first use, so that importing the package costs neither torch nor xarray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from npm.errors import NowcastError

if TYPE_CHECKING:
    from npm.forecast_file import open_forecast, save_forecast
    from npm.forecasting import forecast
    from npm.networks.custom import Network
    from npm.nowcasters.registry import load_model
    from npm.scene import open_scene, open_scenes
    from npm.sources.simulator import simulate
    from npm.training.run import train
    from npm.verification.run import verify

__version__ = "0.1.0"
__all__ = [
    "Network",
    "NowcastError",
    "forecast",
    "load_model",
    "open_forecast",
    "open_scene",
    "open_scenes",
    "save_forecast",
    "simulate",
    "train",
    "verify",
]

_HOMES = {
    "Network": "npm.networks.custom",
    "forecast": "npm.forecasting",
    "load_model": "npm.nowcasters.registry",
    "open_forecast": "npm.forecast_file",
    "open_scene": "npm.scene",
    "open_scenes": "npm.scene",
    "save_forecast": "npm.forecast_file",
    "simulate": "npm.sources.simulator",
    "train": "npm.training.run",
    "verify": "npm.verification.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'npm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
