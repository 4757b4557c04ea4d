"""Hours on an axis of leads. By itself matplotlib labels a duration with its count of nanoseconds."""

from typing import Any

import numpy as np
from matplotlib import ticker, units


class _WholeHours(ticker.MaxNLocator):
    def __init__(self, hour: float) -> None:
        super().__init__("auto", steps=[1, 2, 3, 6, 10])
        self._hour = hour

    def tick_values(self, vmin: float, vmax: float) -> Any:
        return self._hour * np.asarray(super().tick_values(vmin / self._hour, vmax / self._hour))


class _Durations(units.ConversionInterface):
    """It changes only the ticks. The numbers stay as matplotlib had them, since pandas relies on those."""

    @staticmethod
    def default_units(x: Any, axis: Any) -> np.dtype:
        return np.asarray(x).dtype

    @staticmethod
    def convert(obj: Any, unit: np.dtype | None, axis: Any) -> Any:
        durations = np.asarray(obj)
        if durations.dtype.kind != "m":
            return obj
        return durations / np.ones((), durations.dtype if unit is None else unit)

    @staticmethod
    def axisinfo(unit: np.dtype, axis: Any) -> units.AxisInfo:
        hour = np.timedelta64(1, "h") / np.ones((), unit)
        in_hours = ticker.FuncFormatter(lambda value, _: f"{value / hour:.4g} h")
        return units.AxisInfo(majloc=_WholeHours(float(hour)), majfmt=in_hours)


def label_durations_in_hours() -> None:
    """So that xarray's own `.plot()` of a series reads in hours. A converter that the user has set is kept."""
    units.registry.setdefault(np.timedelta64, _Durations())
