"""A subclass of `npm.Loss`, named under a recipe's `losses`."""

import pandas as pd
import pytest
import tiny
import torch

import npm
from npm.training.custom_losses import CustomLosses
from npm.training.losses import exceedance_shares
from npm.training.recipe import load_recipe

STARTER = load_recipe("starter").model


class Squared(npm.Loss, name="squared"):
    def images(self, forecast, observed):
        return (forecast - observed).square()

    def rain(self, probability, observed, thresholds):
        return (probability - observed).square()


class AlwaysWet(npm.Loss, name="always-wet"):
    def rain(self, probability, observed, thresholds):
        return 1 - probability


class Averaged(npm.Loss, name="averaged"):
    def images(self, forecast, observed):
        return (forecast - observed).mean()


class Misspelt(npm.Loss, name="misspelt"):
    def image(self, forecast, observed):
        return forecast - observed


def test_a_loss_is_weighted_and_leaves_out_what_was_not_observed():
    losses = CustomLosses({"squared": 2}, STARTER)
    forecast, seen = torch.tensor([1.0, 3, 50]).view(1, 1, 1, 1, 3), torch.tensor([[[[True, True, False]]]])
    assert losses.of_images(forecast, torch.zeros_like(forecast), seen) == {"squared_images": 2 * (1 + 9) / 2}

    rates = (1.0, 4.0)
    shares, counts = exceedance_shares(torch.tensor([[[2.0, 0, torch.nan]]]), rates, patch=1)
    logits = torch.full((1, 2, 1, 3), 0.25).logit()
    expected = 2 * (0.75**2 + 3 * 0.25**2) / 4  # one event, in two cells at two thresholds
    assert losses.of_rain(logits, shares, counts, rates)["squared_rain"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "recipe", "cause"),
    [
        ("unknown", "starter", "No subclass of npm.Loss is named 'unknown'"),
        ("misspelt", "starter", "needs a method"),
        ("squared", "paper", "needs an exceedance stage 2"),
        ("squared", "npm-radar", "takes past rain"),
    ],
)
def test_a_loss_that_would_have_no_effect_is_refused(name, recipe, cause):
    with pytest.raises(npm.NowcastError, match=cause):
        CustomLosses({name: 1}, load_recipe(recipe).model)


def test_a_loss_that_takes_its_own_mean_is_refused():
    images = torch.zeros(1, 1, 1, 2, 2)
    with pytest.raises(npm.NowcastError, match="arguments' shape"):
        CustomLosses({"averaged": 1}, STARTER).of_images(images, images, images[:, :, 0] == 0)


@pytest.mark.slow
def test_training_follows_the_loss(tmp_path, short_checks):
    days, last = tiny.simulated_days(), {}
    for weight in (0.001, 1000):
        recipe = tiny.starter(8, losses={"always-wet": weight}, save_every=4)
        folder = npm.train(recipe, days, tmp_path / str(weight), progress=None)
        last[weight] = (
            pd.read_csv(folder / "training/log.csv")["loss_always-wet_rain"].dropna().iloc[-1] / weight
        )
    assert last[1000] < last[0.001]
