"""Scores of members and of totals, against the `scores` package."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import scores as oracle
import tiny
import xarray as xr

import npm

ROOT = Path(__file__).parents[2]
SHAPE = (30, 42)
BOX = (10, 0, 14.2, 3)
HOURS = 2


def showers(*shape, seed):
    """Whole numbers, so that many tie, and wetter to the east, so that totals fall in many classes."""
    return np.round(np.random.default_rng(seed).gamma(0.4, np.linspace(0.1, 50, SHAPE[1]), shape)).astype(
        "f4"
    )


class Ensemble:
    def __init__(self, members):
        self.members = xr.DataArray(members, dims=("member", "lead", "y", "x"))

    def forecast(self, past, leads):
        return xr.Dataset({"rain": self.members[0], "member_rain": self.members})


@pytest.fixture(scope="module", params=[9, 19])
def case(request):
    """The scores of one forecast at its last lead, the forecast there, and the rate and total that fell."""
    observed = showers(6 + HOURS, *SHAPE, seed=0)
    observed[-1, 3:9, 20:33] = np.nan
    scene = tiny.scene_of(np.full(observed.shape, 280.0), BOX, imerg=observed)
    model = Ensemble(showers(request.param, HOURS, *SHAPE, seed=1))
    scores = npm.verify(scene, model, hours=HOURS).isel(model=0, lead=-1).swap_dims(area="area_side")
    forecast = npm.forecast(scene, scores.attrs["first_issue_time"], model, HOURS).isel(lead=-1)
    rate, total = (
        forecast["rain"].copy(data=values) for values in (observed[-1], np.trapezoid(observed[5:], axis=0))
    )
    return scores, forecast, rate, total


def squares(field, side):
    return field.coarsen(y=side, x=side, boundary="trim").reduce(np.mean)


def wet_ranks(members, observed):
    wet = observed.where((members.max("member") > 0) | (observed > 0))
    return oracle.plotdata.rank_histogram(members, wet, "member").values.reshape(10, -1).sum(axis=1)


def test_crps_and_ranks_of_the_rate(case):
    scores, forecast, rate, _ = case
    members = forecast["member_rain"]
    crps = oracle.probability.crps_for_ensemble(members, rate, "member", method="fair")
    assert scores["crps"].item() == pytest.approx(crps.item(), rel=1e-5)
    np.testing.assert_allclose(scores["rank_histogram"], wet_ranks(members, rate), atol=1e-6)
    brier = oracle.probability.brier_score((members >= 4).mean("member"), (rate >= 4).where(rate.notnull()))
    variance = (rate >= 4).where(rate.notnull()).var()
    assert scores["brier_skill"].sel(threshold=4).item() == pytest.approx(
        1 - (brier / variance).item(), rel=1e-4
    )
    assert scores["members"] == forecast.sizes["member"]


@pytest.mark.slow
@pytest.mark.parametrize("side", [1, 5])
def test_scores_of_totals_over_squares(case, side):
    scores, forecast, _, total = case
    scores = scores.sel(area_side=side)
    members, expected, fell = (
        squares(field, side) for field in (forecast["member_total"], forecast["total"], total)
    )
    crps = oracle.probability.crps_for_ensemble(members, fell, "member", method="fair")
    assert scores["total_crps"].item() == pytest.approx(crps.item(), rel=1e-4)
    assert scores["total_rmse"].item() == pytest.approx(
        oracle.continuous.rmse(expected, fell).item(), rel=1e-4
    )
    np.testing.assert_allclose(scores["total_rank_histogram"], wet_ranks(members, fell), atol=1e-6)

    low, high = members.quantile([0.1, 0.9], "member", method="weibull").drop_vars("quantile")
    inside = ((low <= fell) & (fell <= high)).where(fell.notnull() & (expected > 2))
    assert scores["range_coverage"].item() == pytest.approx(inside.mean().item())
    for least, most in ((5, 10), (10, 20), (20, 40)):
        in_class = (expected >= least) & (expected < most) & fell.notnull()
        ours = scores.sel(amount=least)
        assert ours["total_count"] == in_class.sum() > 0
        assert ours["total_forecast"].item() == pytest.approx(
            expected.where(in_class).mean().item(), rel=1e-4
        )
        assert ours["total_observed"].item() == pytest.approx(fell.where(in_class).mean().item(), rel=1e-4)


def test_without_members_crps_is_the_absolute_error_and_there_is_no_range():
    scene = tiny.scene_of(np.full((7, *SHAPE), 300.0), BOX, imerg=np.full((7, *SHAPE), 3.0))
    scores = npm.verify(scene, "gpi", hours=1)
    assert scores["crps"].item() == 3 and (scores["total_crps"] == 3).all() and scores["members"] == 0
    assert scores["range_coverage"].isnull().all() and scores["rank_histogram"].isnull().all()


class Ladder:
    def forecast(self, past, leads):
        odds = np.multiply.outer([0.5, 0.25], np.ones((len(leads) + 1, *SHAPE), "f4")).astype("f4")
        return xr.Dataset(
            {"rain": (("lead", "y", "x"), odds[0, 1:]), "odds": (("rate", "step", "y", "x"), odds)},
            {"rate": [1.0, 4], "class_mean": ("rate", [2.0, 6]), "step": leads.insert(0, 0 * leads[0])},
        )


def test_a_model_with_odds_is_scored_on_drawn_members_and_on_chances_between_its_rungs():
    observed = showers(7, *SHAPE, seed=0)
    scene = tiny.scene_of(np.full(observed.shape, 280.0), BOX, imerg=observed)
    scores = npm.verify(scene, Ladder(), hours=1, thresholds=[1, 2, 30]).isel(model=0, lead=0)
    assert scores["reliability_chance"].max("bin")[:2].values == pytest.approx([0.5, 0.375])
    assert scores["brier_skill"].isnull().values.tolist() == [False, False, True]
    assert scores["members"] == 9 and scores["rank_histogram"].sum() == pytest.approx(1)


@pytest.mark.slow
def test_the_manuals_wrapper_makes_steps_a_nowcaster(storms):
    manual = (ROOT / "docs" / "verification.md").read_text(encoding="utf-8")
    (code,) = [
        block for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "class Steps" in block
    ]
    exec(code, names := {})
    issued = "2030-07-15T12:00"
    benchmarked = runpy.run_path(ROOT / "benchmarks" / "steps.py")["Steps"]
    xr.testing.assert_equal(
        *(npm.forecast(storms, issued, steps(members=3), hours=1) for steps in (names["Steps"], benchmarked))
    )
    scores = npm.verify(storms, [names["Steps"](members=3)], start=issued, end=issued, hours=1).isel(model=0)
    assert scores["members"] == 3 and scores["csi"].sel(threshold=1) > 0.1
    assert scores["rank_histogram"].notnull().all()
