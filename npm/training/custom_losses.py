"""A user's own losses, which a recipe adds to ours by name. Nothing in a recipe is ever imported."""

from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor

from npm.networks.interfaces import Terms
from npm.networks.system import Architecture
from npm.support.errors import TrainingError
from npm.support.plugins import Named, group_of, named_class
from npm.training.losses import masked_mean


class Loss(Named):
    """A loss of your own, which a recipe adds to the built-in ones as `losses: {NAME: WEIGHT}`.

    Subclass it with a `name`, and write either method, or both:

    - `images(forecast, observed)` takes normalised images (batch, lead, channel, y, x).
    - `rain(probability, observed, thresholds)` needs an exceedance stage 2. It takes the uncalibrated
      probability (n, threshold, y, x) of reaching each of `thresholds`, in mm/h, and the observed share of
      cells that did. Here y and x count blocks of `stage1.patch` cells a side.

    Each returns the loss of every value, in the shape of its arguments. Where nothing was observed, both
    arguments are 0 and the loss is left out of the mean. The targets are observations, never teachers' forecasts.

    Examples
    --------
    >>> class Brier(npm.Loss, name="brier"):
    ...     def rain(self, probability, observed, thresholds):
    ...         return (probability - observed).square()
    >>> import torch
    >>> Brier().rain(torch.full((1, 1, 1, 1), 0.5), torch.ones(1, 1, 1, 1), (1.0,)).item()
    0.25
    """

    plugin_kind = "losses"


def loss_classes(names: Iterable[str], model: Architecture) -> dict[str, type[Loss]]:
    """The class of each named loss. One that would have no effect on `model` is refused."""
    classes = {name: named_class("losses", name) for name in names}
    for name, found in classes.items():
        if not (isinstance(found, type) and issubclass(found, Loss)):
            raise TrainingError(
                f"No subclass of npm.Loss is named {name!r}. Import its class first, "
                f"or install the package that offers it under the entry point {group_of('losses')}."
            )
        if model.past_rain is not None:
            raise TrainingError(f"A model that takes past rain cannot be trained with the loss {name!r}.")
        if not (hasattr(found, "images") or hasattr(found, "rain")):
            raise TrainingError(f"The loss {name!r} needs a method `images` or `rain`.")
        if hasattr(found, "rain") and not model.rates:
            raise TrainingError(
                f"The loss {name!r} scores probabilities of rain, so it needs an exceedance stage 2. "
                "Another stage 2 of your own can define `errors`."
            )
    return classes


class CustomLosses:
    """The weighted terms of a recipe's `losses`. They are named NAME_images and NAME_rain."""

    def __init__(self, weights: Mapping[str, float], model: Architecture) -> None:
        self.weights = weights
        self.losses = {name: found() for name, found in loss_classes(weights, model).items()}

    def of_images(self, forecast: Tensor, observed: Tensor, seen: Tensor) -> Terms:
        """Images are (batch, lead, channel, y, x), and `seen` is (batch, lead, y, x)."""
        if not self.losses:
            return {}
        return self._terms("images", forecast.float(), observed, seen[:, :, None])

    def of_rain(self, logits: Tensor, shares: Tensor, counts: Tensor, rates: Sequence[float]) -> Terms:
        """It takes the arguments of `exceedance_loss`."""
        if not self.losses:
            return {}
        observed, known = shares.permute(0, 3, 1, 2), counts.permute(0, 3, 1, 2) > 0
        return self._terms("rain", logits.float().sigmoid(), observed, known, rates)

    def _terms(self, method: str, forecast: Tensor, observed: Tensor, known: Tensor, *more: object) -> Terms:
        terms = {}
        for name, loss in self.losses.items():
            if hasattr(loss, method):
                errors = getattr(loss, method)(forecast * known, observed * known, *more)
                if getattr(errors, "shape", None) != forecast.shape:
                    raise TrainingError(
                        f"`{method}` of the loss {name!r} must return a tensor of its arguments' shape, "
                        f"{tuple(forecast.shape)}, so that unobserved cells can be left out of the mean."
                    )
                terms[f"{name}_{method}"] = self.weights[name] * masked_mean(errors, known)
        return terms


NO_LOSSES = CustomLosses({}, Architecture())
