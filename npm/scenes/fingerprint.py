"""A short text that changes when a scene's data does, for work that resumes or caches."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from npm.readers.global_rain import DELAY
from npm.scenes.files_index import files_of
from npm.scenes.image_check.checking import is_checked
from npm.scenes.stack import Slot, unread_stack
from npm.scenes.surroundings import slots_of
from npm.support.quantities import SURROUNDINGS

_SCENE_UNITS = ("K", "mm/h")


def _marks_of(slots: list[Slot]) -> list[str]:
    parts = {frames for slot in slots for frames, _ in slot}
    known = {frames: frames.version() for frames in parts}  # each file is looked at once
    return [" ".join(known[frames] for frames, _ in slot) for slot in slots]


def frame_marks(field: xr.DataArray) -> Iterator[str]:
    """A text for each frame of `field` (time, y, x), which changes when that frame does.

    A frame that is still on disk is known by the sizes and dates of its files, and is not read.
    """
    slots = slots_of(field)
    units = field.attrs.get("units")
    other_units = "" if units in (None, *_SCENE_UNITS) else f" in {units}"  # a tree that was built by hand
    unread = slots is not None and unread_stack(field.variable) is not None
    for index, mark in enumerate(_marks_of(slots or [()] * field.sizes["time"])):
        if unread:
            yield mark + other_units
        else:
            values = np.ascontiguousarray(field.isel(time=index).to_numpy())
            yield mark + hashlib.sha256(values.data).hexdigest() + other_units


def file_marks(field: xr.DataArray) -> list[str]:
    """A text for the files of each frame, whichever variable and units were asked of them."""
    slots = slots_of(field) or [()] * field.sizes["time"]
    known = {
        frames: replace(frames, attrs={}).version() for frames in {part for slot in slots for part, _ in slot}
    }
    marks = (" ".join(known[frames] for frames, _ in slot) for slot in slots)
    # A frame with no file shares nothing with any other.
    return [mark or str(time) for mark, time in zip(marks, field.indexes["time"], strict=True)]


def fingerprint(scene: xr.DataTree) -> str:
    """Changes when a file behind `scene` is rewritten, or its cells, times or values in memory change.

    Parameters
    ----------
    scene
        Opened, simulated or built by hand. Files are known by name, size and date, so a folder may move.
    """
    digest = hashlib.sha256()
    for name, child in sorted(scene.children.items()):
        data = child.to_dataset()
        digest.update(f"{name} {data.attrs.get('bbox')}".encode())
        if not is_checked(data.attrs):
            digest.update(b"unchecked")
        if DELAY in data.attrs:
            digest.update(f"arrives after {float(data.attrs[DELAY])}".encode())
        if files_of(data) is None:
            digest.update(b"with no margin")
        for key in sorted(set(map(str, data.coords)) - {SURROUNDINGS}):
            digest.update(key.encode() + data[key].values.tobytes())
        for key in sorted(map(str, data.data_vars)):
            digest.update("\n".join([key, *frame_marks(data[key])]).encode(errors="replace"))
    return digest.hexdigest()[:16]


def scene_identity(scene: xr.DataTree) -> tuple[str, list[tuple[str, bool]]]:
    """The scene as a part of an `Identity`: its data, and the labels that a result takes from it."""
    labels = [(str(node.attrs.get("source")), bool(node.attrs.get("simulated"))) for node in scene.subtree]
    return fingerprint(scene), labels
