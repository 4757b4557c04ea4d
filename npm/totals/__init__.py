"""Rain in mm over time, for cells, gauges and basins."""

from npm.totals.accumulate import forecast_totals, observed_totals

__all__ = ["forecast_totals", "observed_totals"]
