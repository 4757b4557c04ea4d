"""The regular step of a table's readings, and what to do about stamps that are off it or absent."""

import numpy as np
import pandas as pd

from npm.readers.gauges.findings import TableFindings
from npm.support.errors import InputError, LimitError
from npm.support.times import MINUTE, format_duration, format_time

DAY = pd.Timedelta(days=1)
MAX_VALUES = 50_000_000  # stations times periods
USUAL_MINUTES = np.array([1, 2, 3, 5, 6, 10, 12, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])
MOST_OFF_THE_STEP = 0.05  # of the readings; more than that is how the table works, and not a slip


def slip_allowed(period: pd.Timedelta) -> pd.Timedelta:
    """How far off its step a stamp may be: 5 minutes for hourly readings, and an hour for daily ones."""
    return min(period / 4, max(5 * MINUTE, period / 24))


def _usual_minutes(minutes: pd.Series) -> pd.Series:
    """Whole minutes; those of a usual step, such as an hour, if they are within a tenth of one."""
    nearest = USUAL_MINUTES[np.searchsorted((USUAL_MINUTES[1:] + USUAL_MINUTES[:-1]) / 2, minutes)]
    return minutes.round().mask(abs(minutes - nearest) <= 0.1 * nearest, nearest).astype(int)


def as_usual_step(length: pd.Timedelta) -> pd.Timedelta:
    return _usual_minutes(pd.Series([length / MINUTE])).iloc[0] * MINUTE


def gaps_of(readings: pd.DataFrame) -> pd.Series:
    """The minutes since the same station's reading before. `readings` are sorted by station and time."""
    gaps = readings.groupby("station", sort=False)["time"].diff() / MINUTE
    return _usual_minutes(gaps[gaps > 0]).clip(lower=1)


def commonest_step(readings: pd.DataFrame) -> pd.Timedelta | None:
    gaps = gaps_of(readings)
    return gaps.mode().iloc[0] * MINUTE if len(gaps) else None


def _slips(times: pd.Series, phase: pd.Timedelta | pd.Series, period: pd.Timedelta) -> pd.Series:
    """How far each time lies after the nearest of the stamps that are `phase` past a multiple of `period`."""
    return (times - pd.Timestamp(0) - phase + period / 2) % period - period / 2


def _phase(times: pd.Series, period: pd.Timedelta) -> pd.Timedelta:
    """How far past a multiple of `period` most stamps lie. A round time wins over one that slipped from it."""
    phases = ((times.dt.round("min") - pd.Timestamp(0)) % period).value_counts().sort_index()
    usual = phases.idxmax()
    rounded = usual.round(min(period, 30 * MINUTE)) % period
    apart = abs((usual - rounded + period / 2) % period - period / 2)
    slipped = apart <= slip_allowed(period) and (apart <= MINUTE or rounded in phases.index)
    return rounded if slipped else usual


def usual_step(readings: pd.DataFrame) -> pd.Timedelta:
    """The commonest step between readings, or a shorter common one that divides it and fits the stamps."""
    shares = gaps_of(readings).value_counts(normalize=True).sort_index()
    if shares.empty:
        raise InputError("no station has two readings, to show their period. Say it, as with --period 1h")
    commonest = shares.idxmax()
    for minutes in shares.index[(shares >= 0.05) & (shares.index < commonest)]:
        step = minutes * MINUTE
        on_step = abs(_slips(readings["time"], _phase(readings["time"], step), step)) <= step / 10
        if commonest % minutes == 0 and on_step.mean() >= 1 - MOST_OFF_THE_STEP:
            return step
    return commonest * MINUTE


def is_irregular(readings: pd.DataFrame) -> bool:
    """Whether many readings lie off any regular step."""
    step = usual_step(readings)
    slips = _slips(readings["time"], _phase(readings["time"], step), step)
    return bool((abs(slips) > slip_allowed(step)).mean() > 0.25)


def _irregular_error(readings: pd.DataFrame, line: int) -> InputError:
    if readings["amount"].min() > 0:
        return InputError(
            f"its readings come at no regular step, as in line {line}, and none is dry. If each is rain that fell "
            "at its stamp, as the tips of a bucket are, add --amounts tips"
        )
    return InputError(
        f"it has readings between its regular ones, as in line {line}. If each of those repeats rain that a regular "
        "one holds, as airports' special reports do, add --amounts overlapping. If each is new rain, add --amounts tips"
    )


def on_their_steps(
    readings: pd.DataFrame, period: pd.Timedelta, findings: TableFindings, *, overlapping: bool = False
) -> pd.DataFrame:
    """One reading for each station and step, with its stamp moved onto the step.

    A reading between two steps makes its period missing. If `overlapping`, it is only dropped.
    """
    readings = readings.drop_duplicates(["station", "time", "amount"])
    allowed = min(slip_allowed(period), MINUTE) if overlapping else slip_allowed(period)
    common = _phase(readings["time"], period)
    slips = _slips(readings["time"], common, period)
    own_phase = pd.Series(pd.Timedelta(0), readings.index)  # how far from the common one
    mostly_off = (abs(slips) > allowed).groupby(readings["station"]).mean() > 0.5
    for station in mostly_off.index[mostly_off]:
        own = readings["station"] == station
        phase = _phase(readings["time"][own], period)
        if own.sum() < 2 or (abs(_slips(readings["time"][own], phase, period)) > allowed).mean() > 0.5:
            continue  # it has no regular time of its own either
        own_phase[own] = apart = (phase - common + period / 2) % period - period / 2
        if abs(apart) > 2 * slip_allowed(period):
            raise InputError(
                f"the periods of {station} overlap those of other stations, being {format_duration(abs(apart))} "
                "apart. Give it in a file of its own"
            )
    slipped = abs(slips - own_phase)
    off = slipped > allowed
    steps = readings["time"] - slips
    readings = readings.assign(
        time=steps.where(~off | (slips < pd.Timedelta(0)), steps + period), slipped=slipped
    )
    if overlapping:
        kept = (
            readings[~off]
            .sort_values("slipped", kind="stable")
            .drop_duplicates(["station", "time"])
            .sort_index()
        )
        if dropped := len(readings) - len(kept):
            findings.assumed.append(
                f"{dropped:,} readings overlap the regular ones, and are not counted again."
            )
        return kept
    readings = readings[off | ~readings.duplicated(["station", "time", "amount"])]
    off = off[readings.index]
    # A blank beside an amount does not contradict it.
    readings = readings[readings["amount"].notna() | ~readings.duplicated(["station", "time"], keep=False)]
    off = off[readings.index]
    again = readings.duplicated(["station", "time"]) & ~off
    if (off | again).sum() > max(2, MOST_OFF_THE_STEP * len(readings)):
        raise _irregular_error(readings, readings["line"][off | again].min())
    findings.lose(readings["line"][off], "the time is off the regular step, so that period counts as missing")
    for line, station, time in readings.loc[again, ["line", "station", "time"]].itertuples(index=False):
        findings.lose([line], f"{station} has a second amount for {format_time(time)}, so neither is used")
    if (moved := abs(slips[abs(slips) <= 3 * allowed]).max()) >= MINUTE:
        findings.assumed.append(
            f"Its stamps slip by up to {moved / MINUTE:.0f} min, and are moved onto their regular step."
        )
    doubtful = off | readings.duplicated(["station", "time"], keep=False)
    return readings.assign(amount=readings["amount"].mask(doubtful)).drop_duplicates(["station", "time"])


def summed_tips(readings: pd.DataFrame, period: pd.Timedelta) -> pd.DataFrame:
    """The tips of each period as one reading at its end. A tip that cannot be read makes its period missing."""
    tips = readings.assign(time=readings["time"].dt.ceil(period), unknown=readings["amount"].isna())
    summed = tips.groupby(["station", "time"], sort=False, as_index=False).agg(
        amount=("amount", "sum"), line=("line", "min"), unknown=("unknown", "any")
    )
    return summed.assign(amount=summed["amount"].mask(summed["unknown"]))


def check_size(stations: int, periods: int) -> None:
    if stations * periods > MAX_VALUES:
        raise LimitError(
            f"The gauges' stations times their periods are more than the limit of {MAX_VALUES:,}."
        )


def check_absent_are_gaps(readings: pd.DataFrame, period: pd.Timedelta, *, period_stated: bool) -> None:
    """Ask what absent readings mean, if they may be dry periods left out or lie within longer periods."""
    readings = readings.dropna(subset="amount")
    gaps, minutes = gaps_of(readings), period // MINUTE
    wet = readings["amount"] > 0
    periods = (readings["time"].max() - readings["time"].min()) // period + 1
    absent = periods * readings["station"].nunique() - len(readings)
    in_a_run, after_a_gap = wet[gaps.index[gaps == minutes]], wet[gaps.index[gaps > minutes]]
    # Some loggers write at every step while it rains, and once an hour while it does not.
    denser_in_rain = (
        min(len(in_a_run), len(after_a_gap)) >= 3 and in_a_run.mean() > 0.8 and after_a_gap.mean() < 0.5
    )
    if absent >= max(3, 0.1 * len(readings)) and (wet.all() or denser_in_rain):
        if wet.all() and readings["amount"].nunique() == 1 and len(after_a_gap) >= 3:
            raise _irregular_error(readings, readings["line"].min())
        raise InputError(
            f"{absent:,} of its periods of {format_duration(period)} have no reading, and those that do are mostly "
            "wet. Add --absent dry if it leaves dry periods out, or --absent missing if they are gaps"
        )
    if period_stated:
        return
    for station, own in gaps.groupby(readings["station"], sort=False):
        same_as_last = (own.diff() == 0) & (own > minutes)
        longer = own[same_as_last.rolling(4).sum() == 4]
        if (step := own.mode().iloc[0] if longer.empty else longer.iloc[0]) > minutes:
            raise InputError(
                f"its readings lie apart by {period / (60 * MINUTE):g} and {step / 60:g} hours, as at {station}. If "
                f"each amount fell in {format_duration(period)}, add --absent missing or --absent dry, for the periods "
                "between. If some cover longer, give those in a file of their own"
            )
