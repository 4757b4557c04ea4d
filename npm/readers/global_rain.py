"""A global model's runs as the frames of a scene. `npm.scenes.runs` describes the child that they make."""

DELAY = "delay_minutes"  # an attribute: from the start of a run until it has arrived
HOURS_KEPT = 48  # of each run: the oldest that is used, and then the longest forecast


def hour_name(hour: int) -> str:
    """The variable for the mean from `hour` hours after the start of a run to an hour later."""
    return f"hour_{hour:02d}"


HOUR_NAMES = frozenset(map(hour_name, range(HOURS_KEPT)))
