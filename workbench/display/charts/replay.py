"""Charts of a replay: how the forecast for each place grew as the event neared."""

import numpy as np
import pandas as pd

from npm.support.times import HOUR
from workbench.cases.case import Window
from workbench.cases.replay import HEAVY, Replay
from workbench.display.captions import TRUTH_NAMES
from workbench.display.charts.chart import Chart, Line
from workbench.display.scales import ACCENT, CHANCE, TRUTH_COLOURS


def replay_charts(replay: Replay, place: str, window: Window) -> tuple[Chart, Chart]:
    """The six-hour totals from each issue time, and the chance of heavy rain within them."""
    table, threshold = replay.table, replay.case.warning_mm
    rows = table[(table["place"] == place) & table["issued"].between(window.start, window.end)]
    times = pd.DatetimeIndex(rows["issued"])
    hours = np.asarray((times - window.start) / HOUR)
    one_day = times[0].date() == times[-1].date()
    ticks = list(zip(hours, times.strftime("%H:%M" if one_day else "%d/%H"), strict=True))[
        :: 1 + len(hours) // 8
    ]
    label = (
        f"Issue time, UTC, {window.start:%d %b %Y}"
        if one_day
        else f"Issue day/hour, UTC, from {window.start:%b %Y}"
    )
    simulated = "Simulated " * replay.case.simulated
    totals = [Line("Forecast", hours, rows["forecast_mm"], ACCENT)]
    totals += [
        Line(simulated + TRUTH_NAMES[t], hours, rows[f"{t}_mm"], TRUTH_COLOURS[t]) for t in replay.truths
    ]
    chance = Line(f"Chance of {HEAVY:g} mm/h", hours, 100 * rows["heavy_chance"], CHANCE.colours[-2])
    guide = (hours[[0, -1]].tolist(), [threshold] * 2)
    return (
        Chart(
            f"{place}: rain in the next six hours, mm",
            totals,
            label,
            ticks,
            least_top=1.1 * threshold,
            guide=guide,
        ),
        Chart(
            "Highest chance of heavy rain in them, %", [chance], label, ticks, (0, 100), absent="No chances"
        ),
    )
