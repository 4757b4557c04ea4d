"""Training and verification take one scene, several, or the paths to them."""

import os
from collections.abc import Sequence

import xarray as xr

from npm.scenes.scene import open_scenes
from npm.support.errors import InputError
from npm.support.files import PathLike

Scenes = xr.DataTree | PathLike | Sequence[xr.DataTree] | Sequence[PathLike]


def as_scenes(given: Scenes) -> list[xr.DataTree]:
    items = [given] if isinstance(given, xr.DataTree | str | os.PathLike) else list(given)
    scenes = [item for item in items if isinstance(item, xr.DataTree)]
    paths = [item for item in items if isinstance(item, str | os.PathLike)]
    if not items or len(scenes) + len(paths) < len(items):
        raise InputError("Expected a scene from npm.open_scene, a list of scenes, or paths.")
    return scenes + (open_scenes(paths) if paths else [])
