"""The small recipes of the comparisons, at the paper's size."""

from typing import Any

from npm.networks.stage2.stegogan import StegoConfig
from npm.training.recipe import Recipe, load_recipe

# What the small recipes shrink. Left out, each takes the value in `paper`, or else the network's own default.
SIZES = {
    "width",
    "hidden",
    "blocks",
    "expansion",
    "kernel",
    "sampling_steps",
    "draws",
    "crop",
    "batch",
    "steps",
}


def _changes_but_sizes(settings: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    """The settings that differ from `base`. A network of another kind inherits none, so all of its own count."""
    if settings.get("kind") != base.get("kind"):
        base = {}
    changes = {}
    for name, value in settings.items():
        if name in SIZES or value == base.get(name):
            continue
        is_section = isinstance(value, dict) and name != "options"  # a custom network's options are its own
        changes[name] = _changes_but_sizes(value, base.get(name) or {}) if is_section else value
    return changes


def at_full_size(recipe: Recipe) -> Recipe:
    """The recipe `paper`, changed as `recipe` changes `npm-small`."""
    settings, small = (each.model_dump(mode="json") for each in (recipe, load_recipe("npm-small")))
    changes = _changes_but_sizes(settings, small)
    if isinstance(recipe.model.stage2, StegoConfig) and not recipe.model.stage2.paired_weight:
        changes.setdefault("stage2_sampling", {})["batch"] = 2  # each image meets the rain of another crop
    return load_recipe("paper").changed(**changes)
