"""In words: whether a model beats another program's forecast, and up to which lead."""

from itertools import groupby

import numpy as np
import pandas as pd
import xarray as xr

from npm.support.times import HOUR

_SURE = {1: "is better than {}", -1: "is worse than {}", 0: "cannot be told apart from {}"}
_UNSURE = {1: "is ahead of {}", -1: "is behind {}", 0: "is level with {}"}


def format_lead(lead: pd.Timedelta) -> str:
    return f"+{lead / HOUR:.3g} h" if lead >= HOUR else f"+{lead / HOUR * 60:.0f} min"


def compared_with_outside(scores: xr.Dataset) -> list[tuple[str, str]]:
    """The first of our own models, or else the first of all, with each forecast of another program."""
    if "outside" not in scores.coords or "csi_difference" not in scores:
        return []
    names, outside = scores["model"].values.tolist(), scores["outside"].values.astype(bool)
    first = names[int(outside.argmin())]
    return [
        (first, name) for name, is_rival in zip(names, outside, strict=True) if is_rival and name != first
    ]


def verdict(scores: xr.Dataset, model: str, rival: str, threshold: float) -> str:
    """One sentence on the CSI of `model` beside that of `rival`, lead by lead.

    "Better" and "worse" are said only where the interval of the difference leaves out 0.
    """
    chosen = {"model": model, "rival": rival, "threshold": threshold}
    difference = scores["csi_difference"].sel(chosen).dropna("lead")
    if not difference.size:
        return f"At {threshold:g} mm/h there was too little rain to compare {model} with {rival}."
    low, high = (
        scores["csi_difference_interval"]
        .sel(chosen)
        .sel(lead=difference["lead"])
        .transpose("bound", ...)
        .values
    )
    has_intervals = bool(np.isfinite(low).any())
    signs = (low > 0).astype(int) - (high < 0) if has_intervals else np.sign(difference.values).astype(int)
    leads, parts = difference.indexes["lead"], list[str]()
    for sign, group in groupby(zip(signs, leads, strict=True), key=lambda pair: pair[0]):
        first, *later = (lead for _, lead in group)
        when = f"at {format_lead(first)}"
        if later:
            since = "up" if first == leads[0] else f"from {format_lead(first)}"
            when = f"{since} to {format_lead(later[-1])}"
        parts.append(f"{(_SURE if has_intervals else _UNSURE)[sign].format('it' if parts else rival)} {when}")
    said = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    end = ", the last lead scored" if len(parts) == 1 else ""
    doubt = "" if has_intervals else ", but the period is too short to rule out chance"
    return f"At {threshold:g} mm/h, {model} {said}{end}{doubt}."
