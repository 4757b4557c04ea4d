"""The same design on cells of another size."""

import math
from dataclasses import asdict

from npm.networks.stage1.encoder_decoder import EncoderDecoderConfig
from npm.support.errors import InputError
from npm.training.recipe import Recipe

LARGEST_PATCH = 4
FINEST_PATCH = 0.07  # degrees; an hour ahead, infrared images say nothing of rain at a finer scale than this
CROP_STEP = 16  # cells
FINEST, COARSEST = 0.02, 0.25  # degrees


def with_cell_size(recipe: Recipe, resolution: float) -> Recipe:
    """`recipe` for a new model with cells of `resolution` degrees.

    Its crops, and what its blocks see, span about as many km as before. So the network halves finer images more often.
    """
    first = recipe.model.stage1
    if not FINEST <= resolution <= COARSEST:
        raise InputError(
            f"The cell size is in degrees, from {FINEST} (2 km) to {COARSEST}, not {resolution:g}."
        )
    if not isinstance(first, EncoderDecoderConfig):
        raise InputError(f"A stage 1 of the kind {first.kind} cannot be fitted to another cell size.")
    finer = recipe.model.resolution / resolution
    halvings = max(1, round(math.log2(finer * first.patch * math.prod(first.strides))))
    patch = 2 if 2 * resolution >= FINEST_PATCH else LARGEST_PATCH
    strides = [2] * (halvings - patch.bit_length() + 1) or [1]
    # The crop follows the halvings, so that the blocks keep the size of their work.
    crop = recipe.sampling.crop * patch * math.prod(strides) / (first.patch * math.prod(first.strides))
    return recipe.changed(
        model={"resolution": resolution, "stage1": {**asdict(first), "patch": patch, "strides": strides}},
        sampling={"crop": CROP_STEP * math.ceil(crop / CROP_STEP)},
    )
