"""What a briefing opens with: which places are at risk, of how much, when and how likely, on the local clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from npm.geo.regrid import MIN_COVERAGE
from npm.support.numbers import format_chance
from npm.support.times import HOUR
from npm.totals.arrival import HEAVY_RAIN, is_worth_a_time
from npm.totals.table import chance_column
from workbench.cases.warnings import is_warning
from workbench.display import captions

MOST_NAMED = 10  # places in one list of the opening; the table has them all
MOST_OF_THE_RAIN = (0.15, 0.85)  # the shares of a total between which "most of it" falls
TRACE_MM = 1.0  # less rain than this has no timing worth giving


@dataclass(frozen=True)
class LocalClock:
    """Times of one forecast, as the people of its area would say them."""

    issued: pd.Timestamp
    zone: str

    def _local(self, hours: float) -> pd.Timestamp:
        return captions.on_local_clock((self.issued + hours * HOUR).round("min"), self.zone)

    @property
    def name(self) -> str:
        offset = captions.utc_offset(self._local(0))
        return offset if self.zone == "UTC" else f"local time ({offset})"

    def date(self) -> str:
        local = self._local(0)
        return f"{local:%A} {local.day} {local:%B %Y}"

    def time(self, hours: float) -> str:
        """The time so long after the issue time, with its day if that is another."""
        local = self._local(hours)
        if local.date() == self._local(0).date():
            return f"{local:%H:%M}"
        is_midnight = local == local.normalize() and (local - HOUR).date() == self._local(0).date()
        return "midnight" if is_midnight else f"{local:%H:%M} on {local:%A}"


def _wettest_hours(hours: np.ndarray, totals: np.ndarray) -> tuple[float, float] | None:
    """The leads between which most of a running total falls."""
    if not totals[-1] >= TRACE_MM:
        return None
    start, end = np.searchsorted(totals, np.multiply(MOST_OF_THE_RAIN, totals[-1]))
    return (hours[start - 1] if start else 0), hours[end]


def _arrival(row: dict[Any, Any], clock: LocalClock) -> str:
    """When heavy rain would begin, and with which storm; empty if that is unlikely."""
    if not is_worth_a_time(row["heavy_rain_chance"], row["onset_h"]):
        return ""
    likely, early, late = (
        clock.time(round(6 * row[name]) / 6) for name in ("onset_h", "onset_early_h", "onset_late_h")
    )
    said = (
        f"The chance of heavy rain ({HEAVY_RAIN:g} mm an hour) is {format_chance(row['heavy_rain_chance'])}"
    )
    when = (
        f"would begin at about {likely}, or at any time from {early} to {late}"
        if row["onset_h"]
        else "has probably begun"
    )
    return f"{said}. It {when}." + (f" It comes with {row['bringer']}." if row.get("bringer") else "")


def place_rows(
    table: pd.DataFrame, leads: int, amount: float, level: float, clock: LocalClock
) -> list[dict[str, Any]]:
    """From `totals_table`, the last row of each place, the likeliest first.

    Each gains its `chance` of `amount` mm, whether it is `at_risk` by the rule of a replay, whether enough of it
    `is_known` to say, `when` most of its rain falls, the `arrival` of heavy rain in words, and
    its `series` of rows at every lead.
    """
    last = table.iloc[leads - 1 :: leads]
    last = last.assign(chance=last[chance_column(amount)], is_known=last["coverage"] >= MIN_COVERAGE)
    warned = is_warning(last.assign(forecast_mm=last["rain_mm"]), amount, level)
    last = last.assign(at_risk=warned & last["is_known"])
    last = last.sort_values(["is_known", "chance", "rain_mm"], ascending=False, kind="stable")
    records, rows = table.to_dict("records"), []
    hours, totals = (table[column].to_numpy().reshape(-1, leads) for column in ("hours", "rain_mm"))
    for position, row in zip(last.index, last.to_dict("records"), strict=True):
        span = _wettest_hours(hours[0], totals[position // leads])
        when = span and tuple(map(clock.time, span))
        series = records[position + 1 - leads : position + 1]
        rows.append({**row, "when": when, "arrival": _arrival(row, clock), "series": series})
    return rows


def _listed(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMED:
        names = [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED:,} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _risk_of(row: dict[str, Any], amount: float) -> str:
    """What follows the name of a place at risk."""
    expected = f"{captions.format_mm(row['rain_mm'], threshold=amount)} mm"
    if pd.isna(row["chance"]):
        said = f"is forecast to get {expected}."
    else:
        said = (
            f"has a chance of {format_chance(row['chance'])} of getting {amount:g} mm or more. Expect {expected}, "
            f"though it could well be anything from {captions.format_range(row['low_mm'], row['high_mm'])} mm."
        )
    when = f"Most of it should fall between {' and '.join(row['when'])}." if row["when"] else ""
    return " ".join(filter(None, [said, when, row["arrival"]]))


def opening(
    rows: Sequence[dict[str, Any]], amount: float, level: float, hours: float, clock: LocalClock
) -> dict[str, Any]:
    """The `headline`; a name and its sentences for each of the likeliest `risks`; and `more` sentences."""
    at_risk = [row for row in rows if row["at_risk"]]
    safer = [row for row in rows if row["is_known"] and not row["at_risk"]]
    unknown = [row["name"] for row in rows if not row["is_known"]]
    has_odds = any(pd.notna(row["chance"]) for row in rows)
    what = f"{amount:g} mm of rain or more between {clock.time(0)} and {clock.time(hours)}"
    if len(at_risk) > 3:
        headline = f"{len(at_risk):,} of {len(rows):,} places are at risk of {what}."
    elif at_risk:
        headline = (
            f"{_listed([row['name'] for row in at_risk])} {'are' if at_risk[1:] else 'is'} at risk of {what}."
        )
    elif safer:
        headline = f"No place {'with a forecast' if unknown else 'listed here'} is at risk of {what}."
    else:
        headline = "There is no forecast for any of the places."
    more = []
    if len(at_risk) > MOST_NAMED:
        more.append(f"The table has the other {len(at_risk) - MOST_NAMED:,} that are at risk.")
    if safer and has_odds:
        names = [f"{row['name']} ({format_chance(row['chance'])})" for row in safer]
        more.append(f"The chance is {'lower' if at_risk else 'low'} at {_listed(names)}.")
    elif safer:
        more.append(f"Less is forecast at {_listed([row['name'] for row in safer])}.")
    if unknown:
        more.append(
            f"There is no forecast for {_listed(unknown)}, for lack of images. That does not mean no rain."
        )
    rule = (
        f"a chance of {format_chance(level)} or more"
        if has_odds
        else "that the one forecast reaches that amount"
    )
    more.append(f"\N{LEFT DOUBLE QUOTATION MARK}At risk\N{RIGHT DOUBLE QUOTATION MARK} means {rule}.")
    risks = [(row["name"], _risk_of(row, amount)) for row in at_risk[:MOST_NAMED]]
    return {"headline": headline, "risks": risks, "more": " ".join(more)}
