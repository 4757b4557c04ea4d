"""How the storms that were there at the issue time went on in a forecast, against how they truly did."""

import copy

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.cells import EARTH
from npm.storms.tracks import through_the_leads, tracker_at_issue_time
from npm.support.times import HOUR
from npm.verification.outcomes import ratio
from npm.verification.sums import Sums

LEAST_KM2 = 10_000  # at the issue time; smaller storms come and go within an hour or two
SIDES = ("forecast", "observed")
GUESSES = ("storm_km", "storm_km_if_still", "storm_km_if_steady")
NAMES = (
    "storm_forecasts",
    "storms",
    "storms_matched",
    *GUESSES,
    *(f"storm_{name}_{side}" for name in ("area", "rain", "alive", "born") for side in SIDES),
)


def no_storm_sums(leads: int) -> Sums:
    """For a model that forecasts no cloud."""
    return {name: np.zeros(leads) for name in NAMES}


def storm_sums(forecast: xr.Dataset, images: xr.Dataset, rain: np.ndarray | None, leads: pd.Index) -> Sums:
    """Sums by lead. `images`, and any `rain`, are what was observed at the forecast's own leads, on its cells."""
    issued = pd.Timestamp(forecast["init_time"].values[()])
    tracker = tracker_at_issue_time(forecast, outlines=False)
    truth = copy.deepcopy(tracker)
    for index, time in enumerate(images.indexes["time"]):
        truth.observe(time, images["ir105"].values[index], None if rain is None else rain[index])
    tables = dict(zip(SIDES, (through_the_leads(tracker, forecast), truth.table()), strict=True))
    at_issue = tables["observed"].query("time == @issued").set_index("storm")
    sums = no_storm_sums(len(leads))
    for index, lead in enumerate(leads):
        if images["ir105"].sel(time=issued + lead).notnull().any():
            for name, value in _at_lead(at_issue, tables, issued + lead, lead / HOUR).items():
                sums[name][index] = value
    return sums


def _at_lead(
    at_issue: pd.DataFrame, tables: dict[str, pd.DataFrame], time: pd.Timestamp, hours: float
) -> dict[str, float]:
    start = at_issue[at_issue["area_km2"] >= LEAST_KM2]
    now = {side: table[table["time"] == time].set_index("storm") for side, table in tables.items()}
    matched = start.index.intersection(now["forecast"].index).intersection(now["observed"].index)
    said, seen, start_of_matched = (
        now["forecast"].loc[matched],
        now["observed"].loc[matched],
        start.loc[matched],
    )
    east, north = (start_of_matched[f"{way}_km_per_h"].fillna(0).to_numpy() for way in ("east", "north"))
    steady = EARTH.fwd(
        *_centres(start_of_matched), np.degrees(np.arctan2(east, north)), 1000 * hours * np.hypot(east, north)
    )
    guesses = _centres(said), _centres(start_of_matched), steady[:2]
    found = {"storm_forecasts": 1.0, "storms": float(len(start)), "storms_matched": float(len(matched))}
    for name, guess in zip(GUESSES, guesses, strict=True):
        found[name] = EARTH.inv(*guess, *_centres(seen))[2].sum() / 1000
    has_rain = said["mean_rain"].notna() & seen["mean_rain"].notna()
    for side, rows in zip(SIDES, (said, seen), strict=True):
        so_far = tables[side][tables[side]["time"] <= time]
        found[f"storm_area_{side}"] = rows["area_km2"].sum()
        found[f"storm_rain_{side}"] = (rows["area_km2"] * rows["mean_rain"])[has_rain].sum()
        found[f"storm_alive_{side}"] = (
            _following_merges(start.index, so_far, time).isin(now[side].index).sum()
        )
        is_part = now[side].index.isin(so_far["storm"][so_far["split_from"].notna()])
        found[f"storm_born_{side}"] = (~now[side].index.isin(at_issue.index) & ~is_part).sum()
    return found


def _centres(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows["longitude"].to_numpy(), rows["latitude"].to_numpy()


def _following_merges(storms: pd.Index, table: pd.DataFrame, time: pd.Timestamp) -> pd.Index:
    """The numbers under which `storms` go at `time`. One that merged lives on in the storm that it joined."""
    merges = table[table["merged_into"].notna() & (table["time"] < time)]
    for storm, joined in zip(merges["storm"], merges["merged_into"], strict=True):
        storms = storms.where(storms != storm, joined)
    return storms


def storm_scores(sums: Sums, leads: pd.TimedeltaIndex) -> dict[str, np.ndarray]:
    """Each (model, lead), from the pooled sums. A model that forecasts no cloud has none, not even counts."""

    def count(name: str) -> np.ndarray:
        return np.where(sums["storm_forecasts"] > 0, sums[name], np.nan)

    extra_life = ratio(sums["storm_alive_forecast"] - sums["storm_alive_observed"], sums["storms"])
    return {
        "storms_matched": count("storms_matched"),
        **{
            name.replace("_km", "_position_error"): ratio(sums[name], sums["storms_matched"])
            for name in GUESSES
        },
        "storm_size_bias": ratio(sums["storm_area_forecast"], sums["storm_area_observed"]),
        "storm_rain_bias": ratio(sums["storm_rain_forecast"], sums["storm_rain_observed"]),
        "storm_lifetime_error": (extra_life * np.diff(leads / HOUR, prepend=0)).cumsum(axis=-1),
        **{f"storms_born_{side}": count(f"storm_born_{side}") for side in SIDES},
    }
