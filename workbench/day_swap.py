"""One input, told that it is two different dates: the paper's Figure 6."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from npm.nowcasters.card import ModelCard
from npm.support.errors import InputError, ModelError
from npm.support.times import parse_time
from workbench import layers
from workbench.display.charts.chart import MONTH_TICKS, Chart, Line
from workbench.display.scales import ACCENT, WARM
from workbench.layers import Layer
from workbench.state import State

DEMO = {"case": "simulated", "model": "seasonal-demo"}
DAYS_A_MONTH = 365.25 / 12


def shows_demo(state: State) -> bool:
    """Unless the choice was made, a model that has not seen a whole year gives way to the demo."""
    if state.weather:
        return state.weather == "demo"
    card = state.card()
    return card is None or not card.whole_year


def effective(state: State) -> State:
    """The state that the swap runs on."""
    if not shows_demo(state):
        return state
    same_case = state.subject.name == DEMO["case"]
    return state.copy(**DEMO, **({} if same_case else {"time": "", "zoom": ""}))


def dates(state: State) -> tuple[pd.Timestamp, pd.Timestamp]:
    """By default, the true date and six months on."""
    true = state.issued.normalize()
    return parse_time(state.day_a or true), parse_time(state.day_b or true + pd.DateOffset(months=6))


def _hour(text: str) -> float | None:
    try:
        return float(text) if text else None
    except ValueError:
        raise InputError(f"The hour is a number from 0 to 23, in UTC, not {text!r}.") from None


def swapped(state: State) -> tuple[xr.Dataset, xr.Dataset]:
    def run(day: pd.Timestamp, hour: float | None) -> xr.Dataset:
        return state.cached(("swap", day, hour), lambda: state.run(day, hour))

    first, second = dates(state)
    return run(first, _hour(state.hour_a)), run(second, _hour(state.hour_b))


def told(forecast: xr.Dataset) -> str:
    time = pd.Timestamp(forecast.attrs["conditioned_day"]) + pd.Timedelta(
        hours=forecast.attrs["conditioned_hour"]
    )
    return f"{time.day} {time:%b} · {time:%H:%M} UTC"


def swap_layers(state: State) -> list[Layer]:
    """Two rows, clouds and rain: each date, their difference, and the truth."""
    pair = swapped(state)
    truths = layers.truths_of(state.scene())
    shown = []
    for name, build, truth in (
        ("Cloud", layers.cloud_layer, state.observed("images", "ir105")),
        ("Rain", layers.rain_layer, state.observed(truths[0] if truths else "imerg")),
    ):
        first, second = (
            build(forecast).titled(f"{name} {letter}").noted(told(forecast))
            for letter, forecast in zip("AB", pair, strict=True)
        )
        shown += [first, second, layers.difference_layer(first, second, f"{name}, B minus A"), truth]
    return shown


def year_curve(state: State) -> pd.DataFrame:
    """Mean forecast rain (mm/h) and cloud temperature (K), with the input told the 15th of each month."""

    def means(month: int) -> tuple[float, float]:
        forecast = state.run(pd.Timestamp(2001, month, 15), hour)
        return float(forecast["rain"].mean()), float(forecast["ir105"].mean())

    hour, months = _hour(state.hour_a), range(1, 13)
    rows = [state.cached(("month", month, hour), lambda month=month: means(month)) for month in months]  # type: ignore[misc]
    return pd.DataFrame(rows, pd.Index(months, name="month"), ["rain", "ir105"])


def _runs(days: Sequence[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive days."""
    parts = np.split(np.array(days), np.flatnonzero(np.diff(days) > 1) + 1)
    return [(int(part[0]), int(part[-1])) for part in parts]


def _card(state: State) -> ModelCard:
    if (card := state.card()) is None:
        raise ModelError(f"{state.model_name} has no day or hour embedding to swap.")
    return card


def training_days(state: State) -> str:
    """Which days the model learnt from, and what follows for the swap."""
    card = _card(state)
    if card.whole_year:
        weather = "simulated years with a planted cycle" if card.simulated else "every season"
        return f"{state.model_name} was trained on {weather}: {len(card.days_of_year)} days of the year."
    days = sorted({day for region in card.regions for day in region.days})
    runs = [map(pd.Timestamp.fromordinal, run) for run in _runs([day.toordinal() for day in days])]
    spans = [f"{first.day} {first:%b} to {last.day} {last:%b %Y}" for first, last in runs]
    listed = " and ".join(spans) if len(spans) <= 3 else f"{len(days)} days"
    return f"{state.model_name} was trained on {listed} only, so a difference between dates is no seasonal effect."


def year_charts(state: State) -> list[Chart]:
    spans = [
        (0.5 + (first - 1) / DAYS_A_MONTH, 0.5 + last / DAYS_A_MONTH)
        for first, last in _runs(_card(state).days_of_year)
    ]
    curve, label = year_curve(state), "Date told; shaded days were trained on"
    middle, reach = curve["ir105"].mean(), max(1.0, np.ptp(curve["ir105"]))
    rain, cloud = (
        Line("Rain", curve.index, curve["rain"], ACCENT),
        Line("Cloud", curve.index, curve["ir105"], WARM),
    )
    return [
        Chart("Mean rain, mm/h", [rain], label, MONTH_TICKS, shaded=spans),
        Chart(
            "Mean cloud temperature, K",
            [cloud],
            label,
            MONTH_TICKS,
            (middle - reach, middle + reach),
            shaded=spans,
        ),
    ]
