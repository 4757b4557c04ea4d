"""Rain in mm over time, for cells, gauges and basins."""

from npm.forecasts.amounts import forecast_totals
from npm.totals.footprints import Place
from npm.totals.observed import observed_totals
from npm.totals.places import read_places
from npm.totals.table import totals_table

__all__ = ["Place", "forecast_totals", "observed_totals", "read_places", "totals_table"]
