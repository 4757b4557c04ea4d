"""A user's own observed fields, such as lightning. Each is a child of the scene, on its own grid and clock."""

import xarray as xr

from npm.readers.frames import USUAL_CHILDREN
from npm.scenes.checks import checked_child
from npm.support.errors import InputError


def extra_names(scene: xr.DataTree) -> list[str]:
    """The children that are neither images nor observed rain. A global model's runs are among them."""
    return [name for name in scene.children if name not in USUAL_CHILDREN]


def extra_field(scene: xr.DataTree, name: str) -> xr.DataArray:
    """The extra field `name` as (time, y, x), lazy, in its own units. Each time is when that frame was complete.

    It is the child of that name, or a variable that was put beside the images by hand.
    """
    for child in (name, "images"):
        if child in scene.children and name in scene[child].data_vars:
            alone = xr.DataTree.from_dict({name: scene[child].to_dataset()[[name]]})
            return checked_child(alone, name)[name]
    held = f"only {', '.join(extra_names(scene))}" if extra_names(scene) else "none"
    raise InputError(
        f"The scene has no extra field called {name}; it has {held}. Add its files to the input, and name "
        f"its variable: --variable {name}=NAME."
    )
