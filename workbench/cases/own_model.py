"""A case's own model: the one that its file names, and the command that would make one for its region."""

import json
import math
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from npm.nowcasters.hub import HubName
from npm.nowcasters.local import Local
from npm.nowcasters.protocol import Needs
from npm.nowcasters.registry import folder_of, named_in_file, takes_gauges, without_correction
from npm.nowcasters.stored_needs import needs_from
from npm.support.errors import ModelError
from npm.support.quantities import CHANNELS
from workbench.cases.case import Case, Window

SPARE_DAYS = pd.Timedelta(days=7)  # on each side of an event, since its weather builds up and lingers


def named_model(case: Case) -> str | Path:
    """A model's name, or a folder, which need not exist yet. Without `model` it is the shipped one."""
    return named_in_file(case.model or "npm", case.path.parent)


def _folder_of(model: Path | HubName) -> Path:
    return folder_of(without_correction(model) if takes_gauges(model) else model)


def default_model(case: Case) -> str | Path:
    """`named_model`, which must exist. Another model never stands in for it."""
    model = named_model(case)
    if isinstance(model, Path) and not _folder_of(model).is_dir():
        command = adapt_command(case)
        advice = f"Make it with: {command}" if command else "Correct `model` in its file, or pass --model."
        raise ModelError(f"The case {case.name} names the model {model}, which does not exist. {advice}")
    return model


def _needs_of_named(case: Case) -> Needs:
    """From the model's card alone, so that a download needs no torch. Loading the model names any fault in it."""
    model = named_model(case)
    needs = Needs()
    with suppress(OSError, ValueError, LookupError, TypeError):
        if isinstance(model, Path | HubName):
            needs = needs_from(json.loads((_folder_of(model) / "model.json").read_bytes())["architecture"])
    return replace(needs, history_hours=Local().history_hours) if takes_gauges(model) else needs


def _all_needs(case: Case) -> list[Needs]:
    return [_needs_of_named(case), *case.other_models]


def with_models(case: Case, models: Iterable[Needs]) -> Case:
    """The case, with the data that these models need besides the one that it names."""
    return case.model_copy(update={"other_models": (*case.other_models, *models)})


def channels_of(case: Case) -> tuple[str, ...]:
    """Those to download: what its sources list, and what its models need."""
    needed = {*case.sources.channels, *(name for needs in _all_needs(case) for name in needs.channels)}
    return tuple(name for name in CHANNELS if name in needed)


def image_minutes(case: Case) -> int:
    """The time between images that gives every issue time the frames of every model."""
    steps = [needs.step_minutes for needs in _all_needs(case)]
    return math.gcd(*steps, *(window.every_minutes for window in case.windows))


def data_span(case: Case, window: Window) -> tuple[pd.Timestamp, pd.Timestamp]:
    """From the window's first image that a model reads to its last valid time."""
    history = max(needs.looks_back for needs in _all_needs(case))
    return window.start - history, window.issue_times[-1] + case.period


def adapt_command(case: Case) -> str:
    """The `nowcast adapt` for the case's region, which leaves the event out. "" if it has no `adapt_years`."""
    if not case.adapt_years:
        return ""
    first = min(data_span(case, window)[0] for window in case.windows) - SPARE_DAYS
    last = max(data_span(case, window)[1] for window in case.windows) + SPARE_DAYS
    model = named_model(case)
    words = ["nowcast", "adapt", "--bbox", str(case.box), "--years", case.adapt_years]
    if case.sources.images:
        words += ["--images", case.sources.images]
    words += ["--leave-out", f"{first:%Y-%m-%d}..{last:%Y-%m-%d}"]
    return shlex.join(
        [*words, "-o", str(_folder_of(model)) if isinstance(model, Path) else f"models/{case.name}"]
    )
