"""Did fine-tuning help? The two models on the days that were held back."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import xarray as xr

from npm.nowcasters.card import ModelCard
from npm.nowcasters.loading import TrainedNowcaster
from npm.nowcasters.protocol import Nowcaster
from npm.support.errors import InputError
from npm.support.quantities import GLOBAL_RAIN
from npm.support.times import HOUR
from npm.verification.run import verify
from npm.verification.summary import summarise


def held_back(card: ModelCard, scenes: Sequence[xr.DataTree]) -> list[xr.DataTree]:
    """The test days of `scenes`, on which, in this order, the model of `card` was trained."""
    parts = []
    for scene, region in zip(scenes, card.regions[-len(scenes) :], strict=True):
        days = pd.DatetimeIndex(region.test_days)
        children = {
            name: child.to_dataset().sel(time=child.indexes["time"].normalize().isin(days))
            for name, child in scene.children.items()
        }
        if GLOBAL_RAIN in scene.children:  # a day's first forecasts take the runs of the day before
            children[GLOBAL_RAIN] = scene[GLOBAL_RAIN].to_dataset()
        if len(days):
            parts.append(xr.DataTree.from_dict({k: v for k, v in children.items() if v.sizes["time"]}))
    return parts


def before_and_after(before: Nowcaster, after: Nowcaster, scenes: Sequence[xr.DataTree]) -> str:
    """`after` was trained on `scenes`, in this order."""
    assert isinstance(before, TrainedNowcaster) and isinstance(after, TrainedNowcaster)
    if not (test := held_back(after.card, scenes)):
        return "The recipe's split holds no days back, so the two models cannot be compared."
    hours = max(1, int(after.card.architecture.leads * after.needs.step / HOUR))
    models = [replace(before, name="before"), replace(after, name="after")]
    try:
        scores = verify(test, models, after.card.recipe["truth"], hours=hours)
    except InputError as error:
        return f"The two models cannot be compared on the held-back days. {error}"
    return f"On the held-back days:\n{summarise(scores)}"
