"""The weights that a run starts from: random, a model to fine-tune, or stages borrowed from other models."""

import logging
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import NamedTuple

import torch

from npm.networks.channels import with_inputs
from npm.networks.past_rain.correction import CorrectionConfig
from npm.networks.stage1.moving_frame import MovingFrame
from npm.networks.system import Architecture, Ensemble, TwoStage
from npm.nowcasters.card import ModelCard
from npm.nowcasters.hub import HUB_FORM
from npm.nowcasters.model_folder import read_model
from npm.nowcasters.registry import SHIPPED, folder_of
from npm.support.errors import ModelError
from npm.support.files import PathLike
from npm.training.recipe import Recipe, load_recipe


class Start(NamedTuple):
    system: Ensemble
    recipe: Recipe  # as fine-tuning changes it
    parent: ModelCard | None
    lenders: dict[int, ModelCard]  # by the stage that is borrowed
    grown_from: TwoStage | None = None  # the parent's own network, if `system` has outgrown it


def starting_weights(recipe: Recipe, parent: PathLike | None, stages_from: Mapping[int, PathLike]) -> Start:
    torch.manual_seed(recipe.seed)
    if recipe.model.past_rain is not None and stages_from:
        raise ModelError(
            "A model that takes past rain borrows no single stage. Name a whole model with --from."
        )
    if isinstance(recipe.model.past_rain, CorrectionConfig):
        return _with_correction(parent or "npm", recipe)
    if recipe.distillation.grow_parent:
        return _grown(parent, recipe)
    system, card = _parent(parent, recipe) if parent else (Ensemble(recipe.model), None)
    if card:
        _name_unused_settings(recipe.model, system.architecture)
        changes = {
            "model": system.architecture,
            "schedule": recipe.fine_tune,
            "stage2_schedule": recipe.fine_tune,
            "correct_viewing_angle": card.corrected_images,
        }
        recipe = recipe.model_copy(update=changes)
    lenders = {stage: _borrow(system, stage, folder) for stage, folder in stages_from.items()}
    return Start(system, recipe, card, lenders)


def _name_unused_settings(wanted: Architecture, held: Architecture) -> None:
    """Those that a recipe only inherits from `starter` are nobody's wish, and are passed over."""
    names = [field.name for field in fields(held) if field.name not in ("channels", "extras")]
    usual = load_recipe("starter").model
    unused = [
        f"model.{name}"
        for name in names
        if getattr(wanted, name) not in (getattr(held, name), getattr(usual, name))
    ]
    if unused:
        logging.getLogger("npm").warning(
            "Fine-tuning keeps the starting model's %s, and not the recipe's.", ", ".join(unused)
        )


def _read_parent(model: PathLike, recipe: Recipe) -> tuple[Ensemble, ModelCard]:
    folder = folder_of(model)
    if not folder.is_dir():
        raise ModelError(
            f"Cannot start from {str(model)!r}. Give a model folder, {HUB_FORM} or one of: {', '.join(SHIPPED)}."
        )
    system, card = read_model(folder)
    # Weights that learnt one clock or cell size mean nothing on another.
    for name in ("step_minutes", "resolution"):
        if (wanted := getattr(recipe.model, name)) != (held := getattr(card.architecture, name)):
            raise ModelError(
                f"The recipe has model.{name}: {wanted}, and {model} has {held}, which fine-tuning cannot "
                f"change. Set {held} in the recipe, or train a new model, without --from."
            )
    return system, card


def _with_correction(model: PathLike, recipe: Recipe) -> Start:
    """The stages of `model` as they are; and its correction, to fine-tune, or else a new one."""
    system, card = _read_parent(model, recipe)
    if not card.calibration:
        raise ModelError(f"Past rain corrects odds, and {model} gives none. It needs an exceedance stage 2.")
    if card.architecture.global_rain:
        raise ModelError(f"{model} takes global_rain, and a model takes either that or past rain, not both.")
    schedule = recipe.fine_tune
    if system.past_rain is None:
        system = Ensemble(replace(card.architecture, past_rain=recipe.model.past_rain), system.members)
        schedule = recipe.schedule
    changes = {
        "model": system.architecture,
        "schedule": schedule,
        "correct_viewing_angle": card.corrected_images,
    }
    return Start(system, recipe.model_copy(update=changes), card, {})


def _parent(model: PathLike, recipe: Recipe) -> tuple[Ensemble, ModelCard]:
    system, card = _read_parent(model, recipe)
    if type(card.architecture.past_rain) is not type(recipe.model.past_rain):
        raise ModelError(
            f"The recipe and {model} do not take past rain in the same way. To tune a model like `npm-radar`, "
            "use the recipe `npm-radar`; to tune its two stages, start from the model that it corrects."
        )
    if system.past_rain is not None:
        return system, card
    held, wanted = card.architecture, recipe.model
    if wanted.global_rain and not held.rates:
        raise ModelError(f"global_rain weighs odds, and {model} gives none. It needs an exceedance stage 2.")
    known = [extra.name for extra in held.extras]
    # The climate weighs odds, so a model that gives none goes on without it.
    extras = [
        extra for extra in wanted.extras if extra.name not in known and (held.rates or extra.kind != "date")
    ]
    channels = [name for name in wanted.channels if name not in held.channels]
    if channels or extras:
        wider = replace(held, channels=(*held.channels, *channels), extras=(*held.extras, *extras))
        system = Ensemble(wider, [with_inputs(member, wider) for member in system.members])
    return system, card


def _grown(model: PathLike | None, recipe: Recipe) -> Start:
    """The recipe's network, with the weights of `model` wherever that has them."""
    if model is None:
        raise ModelError("This recipe grows a model that is already trained. Name it with --from.")
    system, card = _read_parent(model, recipe)
    grown, leads = Ensemble(recipe.model), card.architecture.leads
    held, wanted = system.state_dict(), grown.state_dict()
    fits = all(name in wanted and wanted[name].shape == weight.shape for name, weight in held.items())
    runs_fit = recipe.sampling.leads and not leads % recipe.sampling.leads and leads < recipe.model.leads
    if not (
        fits and runs_fit and recipe.model.stage1.motion and recipe.teachers and len(system.members) == 1
    ):
        raise ModelError(
            f"The recipe cannot grow {model}. It needs the same single network with `motion`, more than its "
            f"{leads} leads, stage1.early_leads: {leads}, a sampling.leads that divides {leads}, and teachers."
        )
    if recipe.model.global_rain != card.architecture.global_rain:
        raise ModelError(
            f"{model} cannot gain global_rain as it grows. Grow it first, and then fine-tune it."
        )
    grown.load_state_dict(held, strict=False)
    stage1 = grown.members[0].stage1
    assert isinstance(stage1, MovingFrame)
    stage1.start_late_leads()
    return Start(grown, recipe, card, {}, system.members[0])


def _borrow(system: Ensemble, stage: int, folder: PathLike) -> ModelCard:
    lender, card = read_model(folder_of(folder))
    ours, theirs, name = system.architecture, lender.architecture, f"stage{stage}"
    same = ("channels", "observed_extras", "resolution", "step_minutes", "members", name)
    if stage not in (1, 2) or any(getattr(ours, key) != getattr(theirs, key) for key in same):
        raise ModelError(f"Stage {stage} of {folder} is not the one that the recipe describes.")
    if system.members[0].probabilistic:
        raise ModelError("An exceedance stage 2 is trained with its stage 1, so neither can be borrowed.")
    for member, source in zip(system.members, lender.members, strict=True):
        getattr(member, name).load_state_dict(getattr(source, name).state_dict())
    return card
