import numpy as np
import pytest
from scipy.special import expit, ndtr

from npm.networks.stage2.exceedance import RATES
from npm.training.calibrate import fit_lead, fit_logistic


@pytest.fixture(scope="module")
def sample():
    """Rain, and overconfident logits that know part of it."""
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 200_000))
    chance = ndtr((1.5 * signal - 2 - np.log(RATES)[:, None]).clip(-5, 5))
    return (1.6 * np.log(chance / (1 - chance)) + 1).astype("f4"), np.exp(1.5 * signal + noise - 2)


def test_platt_scaling_finds_a_planted_distortion():
    random = np.random.default_rng(1)
    logits = random.normal(-2, 2, 100_000)
    assert fit_logistic(logits, random.random(len(logits)) < expit(0.6 * logits - 1)) == pytest.approx(
        (0.6, -1), abs=0.04
    )


def test_rain_has_the_asked_area_and_agrees_with_the_chances(sample):
    logits, observed = sample
    calibration = fit_lead(logits, observed, [1.2] * len(RATES))
    rain, chance = calibration.rain(logits), calibration.chance(logits)
    for k, threshold in enumerate((1, 4, 8)):
        wet, events = rain >= threshold, observed >= threshold
        assert wet.sum() / events.sum() == pytest.approx(1.2, abs=0.02)
        assert chance[k].mean() == pytest.approx(events.mean(), rel=0.02)
        assert chance[k][wet].min() >= chance[k][~wet].max()
    assert (np.diff(chance, axis=0) <= 0).all()


def test_a_rate_that_was_never_observed_is_never_forecast(sample):
    logits, observed = sample
    assert fit_lead(logits, observed.clip(max=7), [1.0] * len(RATES)).rain(logits).max() < 8
