"""Scores of the rain that is estimated from the images: against a field image by image, or a gauge's whole readings.

| Variables | Dimensions after `model` |
|---|---|
| `hits`, `misses`, `false_alarms`, `correct_negatives`, `csi`, `pod`, `far`, `bias` | threshold |
| `cases`, `volume_bias`, `rain_rmse`, `rain_mae`, `correlation` | |
| each of these with `_by_region` after it, against gauges | region, then the same |

The attribute `units` is that of the thresholds and the errors: mm for readings of over an hour, and else mm/h.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm import __version__
from npm.fetch.global_model import model_by_any_name
from npm.forecasts.stored_model import StoredModel
from npm.geo.cells import cells_at
from npm.geo.grid import Grid
from npm.geo.regrid import coarser, frames_at, regrid_values
from npm.nowcasters.outside import OutsideModel
from npm.nowcasters.protocol import Fitted, name_of
from npm.nowcasters.registry import load_model
from npm.scenes.arrival import ends_of
from npm.scenes.scene import is_simulated, rain_of, truth_name
from npm.support.errors import InputError
from npm.support.progress import Progress, track
from npm.support.quantities import THRESHOLDS
from npm.support.times import HOUR, format_duration, format_time
from npm.totals.clock import LONGEST_PERIOD, RainClock
from npm.totals.estimate import EstimatedRain, mm_between
from npm.totals.estimate_file import is_estimate, open_estimate, rates_of
from npm.totals.fallen import onto
from npm.verification.candidates import Given
from npm.verification.files import ESTIMATE_SCORES, GAUGES
from npm.verification.marks import unique_names
from npm.verification.outcomes import count_outcomes, ratio
from npm.verification.plan import Period, Wanted
from npm.verification.sums import Sums, add_sums, outcome_sums, outcomes_in, stacked

FORMAT_VERSION = 1
AMOUNT_THRESHOLDS = (1.0, 10.0, 25.0)  # mm in a reading of over an hour

Pair = tuple[np.ndarray, np.ndarray]  # what each model said (model, case), and what fell (case)


class _Estimator(NamedTuple):
    """A model on a scene, or an estimate that was made earlier."""

    name: str
    grid: Grid
    stamps: pd.DatetimeIndex
    rate: Callable[[int], np.ndarray]
    simulated: bool
    has_seen: Callable[[pd.DatetimeIndex], bool]


def _estimator(given: Given, scene: xr.DataTree | None, device: str) -> _Estimator:
    if is_estimate(given):
        made = given if isinstance(given, xr.Dataset) else open_estimate(str(given))
        attrs, seen = made.attrs, bool(made.attrs["overlaps_training"])
        stamps = pd.DatetimeIndex(made.indexes["time"])
        return _Estimator(
            attrs["model"], Grid.of(made), stamps, rates_of(made), bool(attrs["simulated"]), lambda _: seen
        )
    model = load_model(model_by_any_name(given), device)
    if scene is None or isinstance(model, StoredModel | OutsideModel):
        raise InputError(
            "Only an estimate is scored so, and forecasts hold too little of one. Give the images, or a file from "
            "`nowcast estimate`. To score forecasts, give rain for periods no longer than they are."
        )
    rain, simulated = EstimatedRain(scene, model), is_simulated(scene)

    def has_seen(times: pd.DatetimeIndex) -> bool:
        return isinstance(model, Fitted) and bool(model.has_seen(times, rain.grid.bounds(), simulated))

    return _Estimator(name_of(model), rain.grid, rain.stamps, rain.rate, simulated, has_seen)


def _against_field(
    models: Sequence[_Estimator], rain: xr.DataArray, period: Period
) -> tuple[pd.DatetimeIndex, Iterator[Pair]]:
    if RainClock.of(rain).periods.max() > LONGEST_PERIOD:
        raise InputError(
            "A field of observed rain scores an estimate only if its periods are an hour or less."
        )
    grid = reduce(coarser, [*(model.grid for model in models), Grid.of(rain)])
    times = reduce(pd.DatetimeIndex.intersection, (model.stamps for model in models))
    times = times[(times >= period[0]) & (times <= period[1])]
    found = frames_at(rain, times)

    def pair(time: pd.Timestamp, index: int) -> Pair:
        said = [
            onto(model.rate(model.stamps.get_indexer([time])[0]), model.grid, grid).ravel()
            for model in models
        ]
        return np.array(said), regrid_values(rain.isel(time=index), grid).ravel()

    return times[found >= 0], map(pair, times[found >= 0], found[found >= 0])


def _against_gauges(
    models: Sequence[_Estimator], gauges: xr.DataArray, period: Period, as_rates: bool
) -> tuple[pd.DatetimeIndex, Iterator[Pair]]:
    starts, ends = gauges.indexes["time"], ends_of(gauges)
    first, last = max(model.stamps[0] for model in models), min(model.stamps[-1] for model in models)
    chosen = (starts >= max(period[0], first - HOUR)) & (starts <= period[1]) & (ends <= last + HOUR)

    def at_gauges(model: _Estimator) -> Callable[[int], np.ndarray]:
        rows, columns, inside = cells_at(model.grid, gauges["longitude"].values, gauges["latitude"].values)
        cells = (np.where(inside, rows, 0).astype(int), np.where(inside, columns, 0).astype(int))
        return lru_cache(1000)(lambda index: np.where(inside, model.rate(index)[cells], np.nan))

    rates = list(map(at_gauges, models))

    def pair(start: pd.Timestamp, end: pd.Timestamp, readings: np.ndarray) -> Pair:
        hours, unknown = (end - start) / HOUR, np.full(len(readings), np.nan)
        found = [
            mm_between(model.stamps, rate, start, end) for model, rate in zip(models, rates, strict=True)
        ]
        said = np.array([unknown if mm is None else mm for mm in found])
        return (said / hours, readings) if as_rates else (said, (readings.astype("f8") * hours).round(3))

    return starts[chosen], map(
        pair, starts[chosen], ends[chosen], gauges.transpose("time", "station").values[chosen]
    )


def _sums(said: np.ndarray, fell: np.ndarray, thresholds: Sequence[float], by_case: bool) -> Sums:
    """(model, group, ...) over the cases that the truth and every model have: a group for each, or one of all."""
    known = np.flatnonzero(np.isfinite(said).all(axis=0) & np.isfinite(fell))
    groups, count = (known, len(fell)) if by_case else (0 * known, 1)
    fell = fell[known].astype("f8")

    def of_model(said: np.ndarray) -> Sums:
        parts = {"cases": np.ones(len(known)), "said": said, "fell": fell, "error": np.abs(said - fell)}
        parts |= {"said_squared": said**2, "fell_squared": fell**2, "product": said * fell}
        sums = {name: np.bincount(groups, values, count) for name, values in parts.items()}
        return sums | outcome_sums(count_outcomes(said, fell, thresholds, groups, count))

    return stacked([of_model(row[known].astype("f8")) for row in said])


def _variables(
    sums: Sums, dims: tuple[str, ...], ending: str = ""
) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    cases, outcomes = sums["cases"], outcomes_in(sums)
    spreads = [(cases * sums[f"{side}_squared"] - sums[side] ** 2).clip(0) for side in ("said", "fell")]
    plain = {
        "cases": cases.astype("i8"),
        "volume_bias": ratio(sums["said"], sums["fell"]),
        "rain_rmse": np.sqrt(
            ratio(sums["said_squared"] + sums["fell_squared"] - 2 * sums["product"], cases).clip(0)
        ),
        "rain_mae": ratio(sums["error"], cases),
        "correlation": ratio(
            cases * sums["product"] - sums["said"] * sums["fell"], np.sqrt(np.prod(spreads, 0)) * (cases > 2)
        ),
    }
    by_threshold = outcome_sums(outcomes) | outcomes.scores()
    return {
        **{name + ending: (dims, values) for name, values in plain.items()},
        **{name + ending: ((*dims, "threshold"), values) for name, values in by_threshold.items()},
    }


def score_estimates(
    scenes: Sequence[xr.DataTree],
    given: Sequence[Given],
    truth: Wanted,
    period: Period,
    thresholds: Sequence[float] | None,
    device: str,
    progress: Progress,
) -> xr.Dataset:
    """The scores of each of `given`, pooled over `scenes`. With no `thresholds`, they suit the truth's period."""
    gauges = truth if isinstance(truth, xr.DataArray) else None
    length = pd.Timedelta(0) if gauges is None else RainClock.of(gauges).periods.max()
    as_rates = length <= LONGEST_PERIOD
    thresholds = thresholds or (THRESHOLDS if as_rates else AMOUNT_THRESHOLDS)
    sums: Sums = {}
    scored, seen, truths = [], np.zeros(len(given), bool), set()
    each_scene: Sequence[xr.DataTree | None] = [*scenes] or [None]  # an estimate and gauges need none
    for scene in each_scene:
        models = [_estimator(model, scene, device) for model in given]
        if gauges is not None:
            name, (times, pairs) = GAUGES, _against_gauges(models, gauges, period, as_rates)
        elif scene is None:
            raise InputError("Give observed rain or gauges to score the estimate against.")
        else:
            name = truth_name(scene, truth if isinstance(truth, str) else None)
            times, pairs = _against_field(models, rain_of(scene, name), period)
        for time, pair in zip(times, track(pairs, "Verifying", len(times), progress=progress), strict=True):
            add_sums(sums, more := _sums(*pair, thresholds, by_case=gauges is not None))
            scored += [time] if more["cases"].any() else []
        seen |= [bool(len(times)) and model.has_seen(times) for model in models]
        truths.add(name)
    if not scored:
        held = f"{format_time(models[0].stamps[0])} to {format_time(models[0].stamps[-1])}"
        raise InputError(f"No observed rain lies wholly within the place and time of the estimate, {held}.")

    variables = _variables({name: values.sum(axis=1) for name, values in sums.items()}, ("model",))
    coords = {"model": unique_names([model.name for model in models]), "threshold": list(thresholds)}
    notes = ["Simulated data: these scores say nothing of real skill."] if models[0].simulated else []
    if gauges is not None:
        variables |= _variables(sums, ("model", "region"), "_by_region")
        coords["region"] = gauges["station"].values.tolist()
        notes.append(
            f"Each reading of {format_duration(length)} is set against the mean of the cell that holds it."
        )
    if seen.any():
        notes.append(
            f"The period overlaps the training days of {', '.join(np.array(coords['model'])[seen])}."
        )
    attrs = {
        "product": ESTIMATE_SCORES,
        "format_version": FORMAT_VERSION,
        "software": f"npm-workbench {__version__}",
        "truth": ", ".join(sorted(truths)),
        "units": "mm/h" if as_rates else "mm",
        "period": f"{format_time(min(scored))} to {format_time(max(scored) + length)}",
        "simulated": int(models[0].simulated),
        "note": " ".join(notes),
    }
    return xr.Dataset(variables, {**coords, "overlaps_training": ("model", seen)}, attrs)
