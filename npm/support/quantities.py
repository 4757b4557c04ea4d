"""The quantities that every layer names: the infrared channels, rain, and the rates at which it is scored."""

from typing import Literal, get_args

Channel = Literal["ir105", "wv063", "wv073"]

CHANNELS: tuple[str, ...] = get_args(Channel)
SURROUNDINGS = "surroundings"  # the coordinate that links a child of a scene to its files
CHECK_IMAGES = "check_images"  # an attribute of images; 0 turns off the search for faults in them
GLOBAL_RAIN = "global_rain"  # a global model's rain: a child of a scene, and a row of `model.extras`
BRIDGED_FRAMES = 2  # of this many frames before the newest, one must be there to give the wind
THRESHOLDS = (1.0, 4.0, 8.0)  # mm/h

_DESCRIPTIONS = ("Infrared window (10.5 um)", "Upper water vapour (6.3 um)", "Lower water vapour (7.3 um)")


def variable_attrs(variable: str) -> dict[str, str]:
    """The CF attributes of a channel, or else of a rain rate."""
    if variable in CHANNELS:
        name = f"{_DESCRIPTIONS[CHANNELS.index(variable)]} brightness temperature"
        return {"units": "K", "standard_name": "toa_brightness_temperature", "long_name": name}
    return {"units": "mm/h", "standard_name": "lwe_precipitation_rate", "long_name": "Rain rate"}
