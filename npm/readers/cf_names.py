"""Which variables of a user's file are channels or rain, and in what units."""

import re
from collections.abc import Iterable, Mapping

import xarray as xr

from npm.readers.frames import RAIN_CHILDREN
from npm.support.errors import InputError
from npm.support.quantities import CHANNELS

ROLES = (*CHANNELS, "rain", "imerg", "radar")
_USUAL_NAMES = {  # in lower case, without underscores
    "ir105": r"ir10[3458]|irwin(cdr)?|(b|c|ch|band|cmic|tbb)13",
    "wv063": r"wv06[23]|(b|c|ch|band|cmic|tbb)08",
    "wv073": r"wv073|(b|c|ch|band|cmic|tbb)10",
    "rain": r"(rain|rainfall|precip|precipitation)(rate|cal)?|pr|prcp|prate|rr",
    "imerg": r"imerg",
    "radar": r"radar",
}
_ANY_TEMPERATURE = r"tbb?|bt|ir|brightnesstemp(erature)?"
_RAIN_STANDARD_NAMES = r"(lwe_precipitation|rainfall)_rate|(precipitation|rainfall)_flux"
_WINDOW = (10.0, 11.5)  # micrometres

_KELVIN_OFFSETS = {r"(deg(rees?)?)?k(elvins?)?": 0.0, r"(°|deg(rees?)?)?c(elsius)?|℃": 273.15}
_MILLIMETRES = {r"mm|millimet(er|re)s?|kgm-2|kg/m2": 1.0, r"m": 1000.0, r"in(ch|ches)?": 25.4}
_PER_HOUR = {r"s|sec|second": 3600.0, r"min|minute": 60.0, r"h|hr|hour": 1.0, r"d|day": 1 / 24}


def parse_variables(pairs: Iterable[str]) -> dict[str, str]:
    """From the command's `ir105=NAME`."""
    split = [pair.partition("=") for pair in pairs]
    return check_variables({role.strip().lower(): name.strip() for role, _, name in split})


def check_variables(variables: Mapping[str, str]) -> dict[str, str]:
    for role, name in variables.items():
        if role not in ROLES or not name:
            raise InputError(
                f"Name a variable as ROLE=NAME, where ROLE is one of {', '.join(ROLES)}: not {role!r}."
            )
    return dict(variables)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _could_be_window(name: str, data: xr.Variable) -> bool:
    """A brightness temperature, with no sign that it is of another channel."""
    if not re.fullmatch(_ANY_TEMPERATURE, _plain(name)) and not str(data.attrs.get("standard_name")).endswith(
        "brightness_temperature"
    ):
        return False
    words = f"{name} {data.attrs.get('long_name', '')}".lower()
    stated = re.findall(r"\d+\.?\d*", str(data.attrs.get("wavelength", ""))) or re.findall(
        r"(\d+\.?\d*) ?(?:[uµμ]m|micro)", words
    )
    if stated:
        return _WINDOW[0] <= float(stated[len(stated) // 2]) <= _WINDOW[1]
    return not re.search(r"\d", name) and not re.search(r"wv|vapo|ghz", words)


def roles_in(dataset: xr.Dataset, chosen: Mapping[str, str]) -> dict[str, str]:
    """The variable for each role: the user's choice, else by the usual names, else by CF attributes."""
    roles = {role: name for role, name in chosen.items() if name in dataset.variables}
    fields = {
        str(name): data
        for name, data in dataset.variables.items()
        if data.ndim >= 2 and name not in roles.values()
    }
    for role in ROLES:
        if role in roles or (role == "rain" and set(roles) & set(RAIN_CHILDREN)):
            continue
        found = [name for name in fields if name == role]
        found = found or [name for name in fields if re.fullmatch(_USUAL_NAMES[role], _plain(name))]
        if not found and role == "ir105":
            found = [name for name, data in fields.items() if _could_be_window(name, data)]
        if not found and role == "rain":
            found = [
                name
                for name, data in fields.items()
                if name not in RAIN_CHILDREN
                and re.fullmatch(_RAIN_STANDARD_NAMES, str(data.attrs.get("standard_name")))
            ]
        if len(found) > 1:
            raise InputError(f"Any of {', '.join(found)} could be {role}. Pick one: --variable {role}=NAME.")
        roles |= dict.fromkeys([role], found[0]) if found else {}
    return roles


def conversion(name: str, data: xr.Variable, role: str) -> tuple[float, float]:
    """The scale and offset that bring a variable to K or mm/h."""
    stated = data.attrs.get("units", data.attrs.get("Units", data.attrs.get("unit")))
    units = re.sub(r"[\s_*^.{}]", "", str(stated).lower().replace(" per ", "/").replace("⁻¹", "-1"))
    if role in CHANNELS:
        for pattern, offset in _KELVIN_OFFSETS.items():
            if re.fullmatch(pattern, units):
                return 1.0, offset
    else:
        for depth, millimetres in _MILLIMETRES.items():
            for period, per_hour in _PER_HOUR.items():
                if re.fullmatch(rf"({depth})(/({period})|({period})-1)", units):
                    return millimetres * per_hour, 0.0
    wanted = "K or degC" if role in CHANNELS else "a rate, such as mm/h or kg m-2 s-1"
    found = "no units" if stated is None else f"units {stated!r}"
    raise InputError(f"{name} has {found}. As {role}, its `units` attribute must be {wanted}.")
