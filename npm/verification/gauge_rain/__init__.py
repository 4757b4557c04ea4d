"""Rain measured by gauges, from a user's table."""

from npm.verification.gauge_rain.read import read_gauge_rain

__all__ = ["read_gauge_rain"]
