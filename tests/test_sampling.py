import datetime as dt

import numpy as np
import pandas as pd
import pytest
import tiny
import torch

from npm.training.archive import Archive, split_days
from npm.training.recipe import Augmentation, Split, load_recipe
from npm.training.sampling import Sampler, season_weights


def days_from(first, count):
    return list(pd.date_range(first, periods=count).date)


def sampler_of(scene, recipe, seed=(0,), augmentation=None, **options):
    archive = Archive(scene, recipe, **options)
    sources = [(archive, archive.windows(archive.days.train))]
    return Sampler(sources, recipe.sampling, augmentation or recipe.augmentation, seed)


@pytest.fixture(scope="module")
def scene():
    return tiny.simulated_days(3)


def test_every_month_is_as_likely_however_many_windows_it_has():
    times = pd.DatetimeIndex(["2020-01-05"] * 90 + ["2021-01-05"] * 9 + ["2020-07-05"])
    weights = season_weights(times, {})
    assert [weights[:90].sum(), weights[90:99].sum(), weights[99]] == pytest.approx([0.25, 0.25, 0.5])
    assert season_weights(times, {7: 3.0})[99] == pytest.approx(0.75)


def test_the_starter_keeps_the_corpus_test_days_back():
    split = load_recipe("starter").split
    south_america, west_africa = (
        split_days(days_from(*p), split) for p in (("2019-12-25", 7), ("2016-08-01", 4))
    )
    assert (south_america.test, south_america.validation) == (
        days_from("2019-12-30", 2),
        [dt.date(2019, 12, 29)],
    )
    assert (west_africa.test, west_africa.train) == ([dt.date(2016, 8, 4)], days_from("2016-08-01", 3))
    # Even when later data follows them.
    assert dt.date(2016, 8, 4) not in split_days(days_from("2016-08-01", 30), split).train


def test_other_data_keeps_its_last_days_back():
    days = days_from("2024-01-01", 20)
    assert split_days(days, Split()) == (days[:12], days[12:15], days[15:])


def test_the_paper_tests_on_july_2023_and_after():
    train, _, test = split_days(days_from("2022-07-01", 730), load_recipe("paper").split)
    assert max(train) < min(test) == dt.date(2023, 7, 1)


def test_no_window_crosses_a_gap_or_a_split(scene):
    gapped = scene.isel(time=np.delete(np.arange(72), 15))
    archive = Archive(gapped, tiny.starter(split={"train_on_validation": False}))
    assert archive.days == tuple([day] for day in days_from("2030-07-01", 3))
    times = archive.stamps.values[archive.windows(archive.days.train)]
    assert (np.diff(times) == np.timedelta64(1, "h")).all()
    assert [pd.Timestamp(window[0]).hour for window in times] == [0, 1, 2, 3]


def test_nothing_from_a_test_day_reaches_a_batch(scene):
    marked = scene.copy(deep=True)
    marked["imerg/rain"].values[48:] = 777
    sampler = sampler_of(marked, tiny.starter())
    assert max(sampler.batch(step).rain.max() for step in range(60)) < 777


def test_a_batch_depends_on_seed_and_step_alone(scene):
    recipe = tiny.starter()
    in_order = list(sampler_of(scene, recipe).batches(range(5)))[4]
    from_disk = sampler_of(scene, recipe, memory=0).batch(4)
    torch.testing.assert_close(from_disk, in_order, rtol=0, atol=0, equal_nan=True)
    assert not torch.equal(sampler_of(scene, recipe, seed=(1,)).batch(4).frames, in_order.frames)


def test_turning_keeps_the_rain_under_its_cloud(scene):
    turned = Augmentation(turn=True, zoom=0.3, drift=1.0)
    batches = [sampler_of(scene, tiny.starter(), augmentation=turned).batch(step) for step in range(4)]
    cloud = torch.cat([batch.frames[:, :, 0][batch.rain >= 1] for batch in batches]) * 25 + 270
    assert len(cloud) > 100 and cloud.max() < 240


def test_radar_without_coverage_stays_missing_in_batches(scene):
    rain = torch.cat([sampler_of(scene, tiny.paper()).batch(step).rain for step in range(3)])
    assert 0.05 < rain.isnan().float().mean() < 0.95


def test_cold_ground_samples_are_cold_and_drier(scene):
    plain, cold = (
        [sampler.batch(step) for step in range(10)]
        for sampler in (
            sampler_of(scene, tiny.starter(), augmentation=Augmentation(cold_ground=p)) for p in (0, 1)
        )
    )
    assert np.mean([batch.frames.median() * 25 + 270 for batch in cold]) < 265
    assert sum(batch.rain.sum() for batch in cold) < sum(batch.rain.sum() for batch in plain)
