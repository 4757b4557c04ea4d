"""Sums from forecasts, by name. They add up over issue times, and every score is a ratio of them."""

from collections.abc import Sequence

import numpy as np

from npm.verification.outcomes import Outcomes

Sums = dict[str, np.ndarray]


def add_sums(total: Sums, more: Sums) -> None:
    for name, values in more.items():
        total[name] = total[name] + values if name in total else values


def stacked(parts: Sequence[Sums], axis: int = 0) -> Sums:
    """One more axis in every sum, such as the model or the lead."""
    return {name: np.stack([part[name] for part in parts], axis) for name in parts[0]}


def outcome_sums(outcomes: Outcomes, ending: str = "") -> Sums:
    """The four counts, named `hits` + `ending` and so on."""
    return {name + ending: counts for name, counts in outcomes._asdict().items()}


def outcomes_in(sums: Sums, ending: str = "") -> Outcomes:
    return Outcomes(*(sums[name + ending] for name in Outcomes._fields))
