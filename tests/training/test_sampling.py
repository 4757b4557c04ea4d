import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
import tiny
import torch

import npm
from npm.training.archive import Archive, split_days
from npm.training.augmentation import choose_view
from npm.training.data import TrainingData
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


@pytest.mark.slow
def test_no_window_crosses_a_gap_or_a_split(scene):
    gapped = scene.isel(time=np.delete(np.arange(72), 15))
    archive = Archive(gapped, tiny.starter(split={"train_on_validation": False}))
    assert archive.days == tuple([day] for day in days_from("2030-07-01", 3))
    times = archive.stamps.values[archive.windows(archive.days.train)]
    assert (np.diff(times) == np.timedelta64(1, "h")).all()
    assert [pd.Timestamp(window[0]).hour for window in times] == [0, 1, 2, 3]


@pytest.mark.slow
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
    warmest = scene["images/ir105"].where(scene["imerg/rain"] >= 1).max().item()
    assert len(cloud) > 100 and cloud.max() < warmest + 0.01 < 260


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


def test_at_ten_minute_steps_no_window_repeats_a_frame_for_a_missing_one():
    scene = npm.simulate("2030-07-01", 5, bbox=tiny.BOX, step_minutes=10).isel(
        time=np.delete(np.arange(30), 14)
    )
    archive = Archive(scene, tiny.starter(model={"step_minutes": 10}, split={"test_share": 0}))
    times = archive.stamps.values[archive.windows(archive.days.train)]
    assert len(times) == 3 + 4 and (np.diff(times) == np.timedelta64(10, "m")).all()


def test_a_strong_wind_moves_cloud_and_rain_but_not_the_ground():
    random = np.random.default_rng(0)
    settings = Augmentation(wind=12, windy_share=1)
    views = [choose_view((200, 200), (32, 32), settings, random) for _ in range(200)]
    speeds = [np.hypot(*view.drift) for view in views]
    assert 11 < max(speeds) <= 12 and np.mean(speeds) == pytest.approx(6, abs=0.7)
    columns = np.tile(np.arange(200, dtype="f4"), (200, 1))
    view = next(view for view in views if (np.abs(view.origin - 84) < 50).all())
    assert (view.cut(columns, 2) - view.cut(columns)).mean() == pytest.approx(2 * view.drift[0], abs=0.51)


def test_each_fold_leaves_out_other_days_and_no_test_day_is_in_any():
    data = TrainingData(npm.simulate("2030-07-01", 24 * 8, bbox=tiny.BOX, step_minutes=60), tiny.starter())
    (archive,) = data.archives
    folds = data.folds(3)
    assert [day for fold in folds for day in fold.held_out[0].days] == days_from("2030-07-01", 6)
    for fold in folds:
        learnt = set(archive.stamps[fold.training[0].frames.ravel()].date)
        assert learnt == set(days_from("2030-07-01", 6)) - set(fold.held_out[0].days)
        assert not set(archive.stamps[fold.held_out[0].windows.ravel()].date) & set(archive.days.test)


def test_the_dataset_serves_a_loader_and_keeps_its_parts_apart(scene):
    marked = scene.copy(deep=True)
    marked["imerg/rain"].values[:] = np.repeat([1, 2, 3], 24)[:, None, None]
    recipe = tiny.starter(augmentation={"cold_ground": 0})
    for day, split in enumerate(["train", "validation", "test"], start=1):
        samples = npm.dataset(marked, recipe, split)
        (batch,) = torch.utils.data.DataLoader(samples, batch_size=len(samples))
        assert batch["past"].shape == batch["future"].shape == (13, 6, 1, 32, 32)
        assert batch["rain"].unique().tolist() == [day]
    first = samples[0]["past"]
    assert torch.equal(pickle.loads(pickle.dumps(samples))[0]["past"], first)  # as a loader's worker gets it
    samples.set_epoch(1)
    assert not torch.equal(samples[0]["past"], first)
    with pytest.raises(npm.NowcastError, match="train, validation, test"):
        npm.dataset(marked, recipe, "val")
