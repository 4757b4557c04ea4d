"""The words that go with every map and report."""

from zoneinfo import ZoneInfo

import pandas as pd
import xarray as xr

from npm.support.times import HOUR, format_time

TRUTH_NAMES = {"imerg": "IMERG", "radar": "Radar", "other": "Observed rain"}
CHANNEL_NAMES = {"ir105": "Infrared 10.5 µm", "wv063": "Water vapour 6.3 µm", "wv073": "Water vapour 7.3 µm"}


def issued(forecast: xr.Dataset) -> pd.Timestamp:
    return pd.Timestamp(forecast["init_time"].values[()])


def is_simulated(data: xr.Dataset) -> bool:
    return bool(data.attrs.get("simulated"))


def headline(forecast: xr.Dataset, place: str = "") -> str:
    what = "Simulated rain forecast" if is_simulated(forecast) else "Rain forecast"
    return f"{what}: {place}" if place else what


def provenance(forecast: xr.Dataset) -> str:
    attrs = forecast.attrs
    return f"Issued {format_time(issued(forecast))} · model {attrs['model']} · images: {attrs.get('inputs', 'unknown')}"


def limits(*forecasts: xr.Dataset) -> str:
    """One plain line on why these forecasts may be wrong."""
    notes = ["Simulated weather, not a real event."] if any(map(is_simulated, forecasts)) else []
    several = len({forecast.attrs["model"] for forecast in forecasts}) > 1
    for attrs in (forecast.attrs for forecast in forecasts):
        own = attrs.get("limits", "")
        notes += [f"{attrs['model']}: {own}" if own and several else own, attrs.get("repairs", "")]
    return " ".join(dict.fromkeys(filter(None, notes)))


def format_offset(offset: pd.Timedelta) -> str:
    hours = offset / HOUR
    return f"{hours:+.3g} h".replace("-", "\N{MINUS SIGN}") if hours else "0 h"


def local_time(time: pd.Timestamp, zone: str) -> str:
    """The time on the local clock, with its offset. Empty where that clock is UTC."""
    local = time.tz_localize("UTC").tz_convert(ZoneInfo(zone))
    offset = f"{local:%z}"
    return f"{local:%d %b %H:%M} local, UTC{offset[:3]}:{offset[3:]}" if local.utcoffset() else ""
