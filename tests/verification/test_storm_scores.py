"""SAL against pysteps', and the errors of storms whose fate is known."""

import numpy as np
import pytest
import xarray as xr
from blobs import scene_of, sky

import npm
from npm.verification.files import score_table
from npm.verification.sal import sal
from npm.verification.summary import summarise


def showers(*storms):
    return (240 - sky(*storms)).clip(0) / 3


@pytest.mark.slow
def test_sal_equals_pysteps_where_its_objects_are_connected_rain():
    from pysteps.verification.salscores import sal as theirs

    # It also cuts objects between their peaks and drops small ones, so these are large, with one peak each.
    forecast, observed = 0.7 * showers((30, 20, 10), (80, 40, 7)), showers((40, 25, 6), (100, 30, 8))
    assert sal(forecast, observed) == pytest.approx(theirs(forecast, observed, 1 / 15), abs=1e-6)


def test_sal_tells_a_misplaced_field_from_a_weak_one_and_leaves_out_what_was_not_observed():
    true = showers((40, 25, 6))
    assert sal(showers((70, 25, 6)), true) == pytest.approx((0, 0, 30 / np.hypot(60, 120)), abs=1e-6)
    assert sal(true / 3, true) == pytest.approx((0, -1, 0), abs=1e-6)
    partly_seen = np.where(np.arange(120) < 60, true, np.nan)
    assert sal(showers((40, 25, 6), (90, 30, 8)), partly_seen) == pytest.approx((0, 0, 0), abs=1e-6)
    assert np.isnan(sal(0 * true, true)).all()


class HalfAsFast:
    def forecast(self, past, leads):
        frames = np.array(
            [np.roll(past["ir105"].values[-1], 2 * hour, 1) for hour in range(1, len(leads) + 1)]
        )
        dims = ("lead", "y", "x")
        return xr.Dataset({"ir105": (dims, frames), "rain": (dims, 2.0 * (frames <= 225))})


@pytest.mark.slow
def test_storms_are_scored_for_position_size_rain_lifetime_and_births():
    def weather(hour):
        dying, born = [(20 + 4 * hour, 45, 6)] * (hour < 9), [(100, 30, 5)] * (hour > 7)
        return sky((20 + 4 * hour, 15, 7), *dying, *born)

    frames = np.array([weather(hour) for hour in range(12)])
    scene = scene_of(frames, imerg=4.0 * (frames <= 225))
    scores = npm.verify(scene, [HalfAsFast(), "observed-persistence"], storms=True)
    assert scores["storms_born_observed"].sel(model="observed-persistence").isnull().all()  # it has no cloud
    ours, hours = scores.isel(model=0), np.arange(1, 7)
    assert ours["storms_matched"].values.tolist() == [2, 2, 2, 1, 1, 1]
    np.testing.assert_allclose(ours["storm_position_error"], 2 * 11.13 * hours, rtol=0.01)
    np.testing.assert_allclose(ours["storm_position_error_if_still"], 4 * 11.13 * hours, rtol=0.01)
    assert ours["storm_position_error_if_steady"].max() < 3
    np.testing.assert_allclose([ours["storm_size_bias"], 2 * ours["storm_rain_bias"]], 1, rtol=0.01)
    assert ours["storm_lifetime_error"].values.tolist() == [0, 0, 0, 0.5, 1, 1.5]
    assert (
        ours["storms_born_observed"].values.tolist() == [0, 0, 1, 1, 1, 1]
        and not ours["storms_born_forecast"].any()
    )
    assert ours["sal_amplitude"][0] == pytest.approx(-2 / 3)
    assert "Storms at +3 h" in summarise(scores) and {"sal_location", "storm_size_bias"} <= set(
        score_table(scores)
    )
