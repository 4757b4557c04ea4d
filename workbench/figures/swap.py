"""Figures of the day swap."""

from workbench import day_swap
from workbench.display import captions
from workbench.figures.charts import chart_sheet
from workbench.figures.maps import view_figure
from workbench.figures.sheet import Sheet
from workbench.state import State


def _title(state: State, title: str) -> str:
    return f"{title} (simulated)" if captions.is_simulated(state.forecast()) else title


def swap_figure(state: State, hours: float | None = None) -> Sheet:
    """Clouds and rain for two dates, their difference and the truth, as in the paper's Figure 6."""
    pair = day_swap.swapped(state)
    return view_figure(
        pair[0],
        day_swap.swap_layers(state),
        hours,
        columns=4,
        title=_title(state, "One input, two dates"),
        footnote=f"{day_swap.training_days(state)} {captions.limits(*pair)}",
    )


def year_figure(state: State) -> Sheet:
    """The mean forecast, with the same input told each month in turn."""
    forecast = state.forecast()
    footnote = f"{day_swap.training_days(state)} {captions.limits(forecast)}"
    title = _title(state, "One input, twelve months")
    return chart_sheet([day_swap.year_charts(state)], title, captions.provenance(forecast), footnote)
