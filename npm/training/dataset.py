"""`npm.dataset`: our samples, for a training loop of your own."""

from typing import Literal

import torch
from torch import Tensor

from npm.scenes.lists import Scenes
from npm.support.errors import InputError
from npm.training.data import TrainingData
from npm.training.extra_scaling import with_extras_measured
from npm.training.recipe import Augmentation, RecipeLike, load_recipe
from npm.training.sampling import Sampler


class Samples(torch.utils.data.Dataset[dict[str, Tensor]]):
    """Sample `i` depends only on the seed, the epoch and `i`, so workers and ranks may share them out."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Draw other samples from now on. Without it every pass is the same, as validation wants."""
        self.epoch = epoch

    def __len__(self) -> int:
        """As many as there are windows of input and target frames."""
        return len(self.sampler.windows)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        sample = self.sampler.sample(self.epoch * len(self) + range(len(self))[index])
        past = self.sampler.architecture.past
        arrays = {
            "past": sample.frames[:past],
            "future": sample.frames[past:],
            "seen": sample.seen[past:],
            "rain": sample.rain[past:],
            "terrain": sample.terrain,
            "day": sample.day,
            "hour": sample.hour,
        }
        if sample.given:
            arrays["past_rain"], arrays["rain_delay"] = sample.given
        if sample.global_rain:
            arrays["global_rain"], arrays["run_age"] = sample.global_rain
        return {name: torch.from_numpy(values) for name, values in arrays.items()}


def dataset(
    scene: Scenes,
    recipe: RecipeLike = "starter",
    split: Literal["train", "validation", "test"] = "train",
    *,
    seed: int | None = None,
) -> Samples:
    """Random crops of one part of the days, as a torch Dataset.

    Parameters
    ----------
    scene
        A scene, a list of scenes, or paths, with images and observed rain.
    recipe
        Gives the channels, the grid, the crop and the split. Only "train" is augmented, and prefers wet
        crops. The parts never share a day, whatever `train_on_validation` says.
    split
        Which days the crops come from.
    seed
        By default the recipe's.

    Returns
    -------
    A Dataset of dicts of tensors. `past` and `future` are normalised images (time, channel, y, x) with
    holes filled. `seen` (lead, y, x) is false in those holes. `rain` (lead, y, x) is in mm/h, and NaN where
    unobserved. `terrain` (2, y, x), `day` () and `hour` (x) are what `npm.Network` gets as `conditions`.
    A recipe with past rain adds `past_rain` (3, y, x) in mm/h, and `rain_delay` () in steps. One with
    `global_rain` adds that (lead, y, x), scaled and NaN where no run has any, and `run_age` (lead) in hours.

    Examples
    --------
    >>> days = npm.simulate(hours=96, bbox=(60, -8, 64, -5), step_minutes=60)
    >>> npm.dataset(days, "starter", "train")[0]["past"].shape
    torch.Size([6, 1, 30, 40])
    """
    loaded = load_recipe(recipe).changed(split={"train_on_validation": False})
    loaded = with_extras_measured(loaded, scene)
    data = TrainingData(scene, loaded)
    parts = {"train": data.training, "validation": data.validation, "test": data.test}
    if split not in parts:
        raise InputError(f"The split is one of {', '.join(parts)}, not {split!r}.")
    if not parts[split]:
        raise InputError(
            f"The recipe's split leaves no complete window for {split!r}. Add days, or change it."
        )
    sampling, augmentation = loaded.sampling, loaded.augmentation
    if split != "train":
        sampling, augmentation = sampling.model_copy(update={"wet_preference": 0.0}), Augmentation()
    return Samples(Sampler(parts[split], sampling, augmentation, [loaded.seed if seed is None else seed]))
