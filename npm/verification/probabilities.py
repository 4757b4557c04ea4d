"""Scores of chances and of members: the Brier score, reliability, CRPS and ranks."""

import numpy as np

from npm.verification.sums import Sums

RELIABILITY_BINS = 10
RANK_BINS = 10


def chance_sums(chance: np.ndarray, events: np.ndarray, draws: int = 0) -> Sums:
    """The summed squared error of `chance`, and for each bin of it the cells, their chances and their events.

    A chance that is not known, NaN, makes the error NaN. If it is a share of so many random `draws`, the error is
    the fair one (Ferro, 2014), which leaves out the noise of drawing so few.
    """
    error = np.square(chance - events, dtype="f8").sum()
    if draws > 1:
        error -= (chance * (1 - chance)).sum(dtype="f8") / (draws - 1)
    if np.isnan(error):
        chance = chance[:0]
        events = events[:0]
    bins = np.minimum((chance * RELIABILITY_BINS).astype(int), RELIABILITY_BINS - 1)
    return {
        "brier_error": error,
        "bin_cells": np.bincount(bins, minlength=RELIABILITY_BINS),
        "bin_chance": np.bincount(bins, chance, RELIABILITY_BINS),
        "bin_events": np.bincount(bins, events, RELIABILITY_BINS),
    }


def fair_crps(members: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The fair continuous ranked probability score (Ferro, 2014) of `members` (case, member), by case.

    It is the mean distance from a member to the truth, less half the mean distance between two different
    members. So its expectation does not depend on their number. With one member it is the absolute error.
    """
    count = members.shape[-1]
    error = np.abs(members - observed[:, None]).sum(axis=-1).astype("f8") / count
    if count == 1:
        return error
    # The k-th smallest member is the larger of k pairs, and the smaller of all its others.
    pair_weights = (2 * np.arange(count) - count + 1) / (count * (count - 1))
    return error - np.sort(np.ascontiguousarray(members), axis=-1) @ pair_weights


def rank_counts(members: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """How often the truth lay in each tenth of `members` (case, member), from the driest to the wettest.

    A case is shared evenly among the ranks that it ties with. A single member gives no ranks.
    """
    ranks = members.shape[-1] + 1
    if ranks == 2:
        return np.zeros(RANK_BINS)
    below = (members < observed[:, None]).sum(axis=-1, dtype="i4")
    tied = (members == observed[:, None]).sum(axis=-1, dtype="i4")
    counts = np.bincount(below * ranks + tied)
    kinds = np.flatnonzero(counts)
    first = (kinds // ranks) / ranks
    width = (kinds % ranks + 1) / ranks
    reached = ((np.linspace(0, 1, RANK_BINS + 1)[:, None] - first) / width).clip(0, 1)
    return np.diff(reached, axis=0) @ counts[kinds]


def member_sums(members: np.ndarray, observed: np.ndarray, prefix: str = "") -> Sums:
    """CRPS and ranks of `members` (member, ...) wherever they and `observed` (...) are known.

    A case in which the truth and every member are dry has no error, and no rank to speak of.
    """
    wettest = np.maximum(members.max(axis=0), observed)
    wet = wettest > 0
    cases = members.reshape(len(members), -1).compress(wet.ravel(), axis=1).T  # so that sums run along memory
    return {
        f"{prefix}crps": fair_crps(cases, observed[wet]).sum(),
        f"{prefix}crps_cases": np.isfinite(wettest).sum(),
        f"{prefix}ranks": rank_counts(cases, observed[wet]),
    }
