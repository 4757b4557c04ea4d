"""A case's own model: the one that its file names, and the command that would make one for its region."""

import json
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from npm.nowcasters.registry import MODEL_NAMES
from npm.support.errors import ModelError
from npm.support.quantities import CHANNELS
from workbench.cases.case import Case

SPARE_DAYS = pd.Timedelta(days=7)  # on each side of an event, since its weather builds up and lingers


def named_model(case: Case) -> str | Path:
    """A model's name, or a folder, which need not exist yet. Without `model` it is the shipped one."""
    name = case.model or "npm"
    return name if name in MODEL_NAMES else case.path.parent / Path(name).expanduser()


def default_model(case: Case) -> str | Path:
    """`named_model`, which must exist. Another model never stands in for it."""
    model = named_model(case)
    if isinstance(model, Path) and not model.is_dir():
        command = adapt_command(case)
        advice = f"Make it with: {command}" if command else "Correct `model` in its file, or pass --model."
        raise ModelError(f"The case {case.name} names the model {model}, which does not exist. {advice}")
    return model


def channels_of(case: Case) -> tuple[str, ...]:
    """Those to download: what its sources list, and what its model needs."""
    model, needed = named_model(case), []
    if isinstance(model, Path):
        # From the card alone, so that a download needs no torch. Loading the model names any fault in it.
        with suppress(OSError, ValueError, LookupError, TypeError):
            needed = list(json.loads((model / "model.json").read_bytes())["architecture"]["channels"])
    return tuple(name for name in CHANNELS if name in (*case.sources.channels, *needed))


def with_channels(case: Case, channels: Iterable[str]) -> Case:
    """The case, downloading these channels too: those of a model that it does not name."""
    listed = tuple(dict.fromkeys([*case.sources.channels, *channels]))
    return case.model_copy(update={"sources": case.sources.model_copy(update={"channels": listed})})


def adapt_command(case: Case) -> str:
    """The `nowcast adapt` for the case's region, which leaves the event out. "" if it has no `adapt_years`."""
    if not case.adapt_years:
        return ""
    first = min(window.data_span[0] for window in case.windows) - SPARE_DAYS
    last = max(window.data_span[1] for window in case.windows) + SPARE_DAYS
    model = named_model(case)
    words = ["nowcast", "adapt", "--bbox", str(case.box), "--years", case.adapt_years]
    if case.sources.images:
        words += ["--images", case.sources.images]
    words += ["--leave-out", f"{first:%Y-%m-%d}..{last:%Y-%m-%d}"]
    return shlex.join([*words, "-o", str(model) if isinstance(model, Path) else f"models/{case.name}"])
