"""Everything that is summed from one model's rain at one issue time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from npm.verification.area_totals import total_sums
from npm.verification.breakdowns import SURFACES, Breakdowns
from npm.verification.model_fields import ModelFields
from npm.verification.neighbourhoods import fraction_sums
from npm.verification.outcomes import Outcomes, count_outcomes
from npm.verification.probabilities import RELIABILITY_BINS, chance_sums, member_sums
from npm.verification.sums import Sums, outcome_sums, stacked

LOCAL_HOURS = 24
MONTHS = np.arange(1, 13)


class Observed(NamedTuple):
    """What fell at each lead. It is NaN wherever any model's forecast is, so that all are scored alike."""

    times: pd.DatetimeIndex
    rain: np.ndarray  # mm/h (lead, y, x)
    total: np.ndarray  # mm since the issue time
    was_dry: (
        np.ndarray | None
    )  # (y, x): all around, at the issue time. None for gauges, which have no neighbours


def rain_sums(
    fields: ModelFields, on_true_images: np.ndarray | None, observed: Observed, groups: Breakdowns
) -> Sums:
    """The sums have the lead first, but for the maps. `on_true_images` is the rain of stage 2 alone."""
    thresholds = fields.settings.thresholds
    member_rain, member_total = fields.members
    chances = [fields.chance(threshold) for threshold in thresholds]
    draws = fields.draws_in_a_chance
    by_lead = []
    for lead, time in enumerate(observed.times):
        rain = fields.rain[lead]
        fell = observed.rain[lead]
        total = fields.total[lead]
        estimate = np.full_like(rain, np.nan) if on_true_images is None else on_true_images[lead]
        brier = [
            _brier_sums(threshold, None if chance is None else chance[lead], draws, rain, fell)
            for threshold, chance in zip(thresholds, chances, strict=True)
        ]
        sums = {
            **_event_sums(rain, fell, thresholds, time, groups),
            **outcome_sums(count_outcomes(estimate, fell, thresholds), "_true_images"),
            **stacked(brier),
            **member_sums(member_rain[:, lead], fell),
            **total_sums(total, member_total[:, lead], observed.total[lead]),
            **_volume_sums(rain, fell, "volume"),
        }
        if observed.was_dry is not None:
            dry = observed.was_dry
            sums |= outcome_sums(count_outcomes(rain[dry], fell[dry], thresholds), "_onset")
            sums |= fraction_sums(rain, fell, thresholds)
        if groups.region_count:
            sums |= _region_sums(rain, fell, total, observed.total[lead], thresholds, groups)
        by_lead.append(sums)
    return stacked(by_lead) | _map_sums(fields.rain, observed.rain, thresholds, groups)


def _event_sums(
    rain: np.ndarray, fell: np.ndarray, thresholds: Sequence[float], time: pd.Timestamp, groups: Breakdowns
) -> Sums:
    """The four counts: in all, and by local hour, surface and month."""
    hour = np.floor(time.hour + time.minute / 60 + groups.solar_hours).astype("i4") % LOCAL_HOURS
    both = count_outcomes(
        rain, fell, thresholds, hour * len(SURFACES) + groups.surface, LOCAL_HOURS * len(SURFACES)
    )
    table = np.reshape(both, (len(both), LOCAL_HOURS, len(SURFACES), len(thresholds)))
    overall = table.sum(axis=(1, 2))
    in_month = np.equal(MONTHS, time.month)[:, None]
    return {
        **outcome_sums(Outcomes(*overall)),
        **outcome_sums(Outcomes(*table.sum(axis=2)), "_by_local_hour"),
        **outcome_sums(Outcomes(*table.sum(axis=1)), "_by_surface"),
        **outcome_sums(Outcomes(*(overall[:, None] * in_month)), "_by_month"),
    }


def _brier_sums(
    threshold: float, chance: np.ndarray | None, draws: int, rain: np.ndarray, fell: np.ndarray
) -> Sums:
    known = np.isfinite(fell)
    events = fell[known] >= threshold
    if chance is not None:
        return chance_sums(chance[known], events, draws)
    # A plain forecast is a chance of 0 or 1, and has no reliability to speak of.
    wrong = np.count_nonzero((rain[known] >= threshold) != events)
    no_bins = dict.fromkeys(("bin_cells", "bin_chance", "bin_events"), np.zeros(RELIABILITY_BINS))
    return {"brier_error": np.array(wrong), **no_bins}


def _volume_sums(
    said: np.ndarray, fell: np.ndarray, name: str, groups: np.ndarray | None = None, group_count: int = 0
) -> Sums:
    """The rain that was forecast and that fell, over the cells where the second is known."""
    known = np.isfinite(fell)

    def summed(values: np.ndarray) -> np.ndarray:
        if groups is None:
            return values[known].sum(dtype="f8")
        return np.bincount(np.broadcast_to(groups, known.shape)[known], values[known], group_count)

    return {f"{name}_forecast": summed(said), f"{name}_observed": summed(fell)}


def _region_sums(
    rain: np.ndarray,
    fell: np.ndarray,
    total: np.ndarray,
    total_fell: np.ndarray,
    thresholds: Sequence[float],
    groups: Breakdowns,
) -> Sums:
    rain, fell, total, total_fell = (
        values.ravel()[groups.region_cell] for values in (rain, fell, total, total_fell)
    )
    regions = (groups.region, groups.region_count)
    summed = np.isfinite(total_fell)
    squared_error = np.square(total - total_fell, dtype="f8")[summed]
    return {
        **outcome_sums(count_outcomes(rain, fell, thresholds, *regions), "_by_region"),
        **_volume_sums(rain, fell, "region_volume", *regions),
        **_volume_sums(total, total_fell, "region_total", *regions),
        "region_total_cases": np.bincount(groups.region[summed], minlength=groups.region_count),
        "region_total_squared_error": np.bincount(groups.region[summed], squared_error, groups.region_count),
    }


def _map_sums(rain: np.ndarray, fell: np.ndarray, thresholds: Sequence[float], groups: Breakdowns) -> Sums:
    """(box, ...), over all the leads together."""
    boxes = (groups.map_box, groups.lattice.nx * groups.lattice.ny)
    return {
        **outcome_sums(count_outcomes(rain, fell, thresholds, *boxes), "_map"),
        **_volume_sums(rain, fell, "map_volume", *boxes),
    }
