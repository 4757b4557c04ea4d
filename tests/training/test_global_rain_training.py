"""A global model's rain as an input. The weather is simulated, and the global model is made up."""

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import xarray as xr
from made_up_model import delayed, made_up_runs, with_runs

import npm
from npm.forecasts.run import ModelInputs
from npm.forecasts.stacks import forecast_at
from npm.networks.conditions import Conditions
from npm.networks.extra_fields import FORECAST_RAIN
from npm.networks.runtime.runner import Runner
from npm.networks.system import TwoStage
from npm.readers.global_rain import hour_name
from npm.support.errors import ModelError, TrainingError
from npm.training.data import TrainingData
from npm.training.sampling import Sampler

ISSUED = pd.Timestamp("2030-07-10T10:00")  # the run of 06:00 arrives an hour later


def recipe(steps=4, **changes):
    model = {"extras": ["global_rain"], "past": 2, "leads": 8}
    return tiny.starter(steps, model=model, sampling={"leads": 4}).changed(**changes)


@pytest.fixture(scope="module")
def scene():
    days = npm.simulate("2030-07-01", 24 * 11, bbox=tiny.BOX, step_minutes=60).drop_nodes("radar")
    days["images"] = days["images"].to_dataset()[["ir105"]]
    return with_runs(days.load(), made_up_runs(days))


@pytest.fixture(scope="module")
def model(scene, tmp_path_factory):
    settings = recipe(80, sampling={"batch": 4}, split={"train_on_validation": False})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("npm.training.survey.MAX_WINDOWS", 24)
        patch.setattr("npm.training.run.MAX_VALIDATION_CROPS", 2)
        return npm.load_model(npm.train(settings, scene, tmp_path_factory.mktemp("blend"), progress=None))


def flooded(scene, start):
    """`scene`, with 20 mm/h everywhere in the run of `start`."""
    runs = scene["global_rain"].to_dataset()
    return with_runs(scene, runs.where(runs["time"] != np.datetime64(start), np.float32(20)))


def test_a_recipe_names_it_and_is_told_what_it_cannot_go_with():
    assert recipe().model.global_rain == FORECAST_RAIN and recipe().model.inputs == ("ir105",)
    with pytest.raises(npm.NowcastError, match="global_rain weighs the odds"):
        tiny.paper(model={"extras": ["global_rain"]})
    with pytest.raises(npm.NowcastError, match="global_rain is of the kind forecast, and no other"):
        recipe(model={"extras": [{"name": "gfs", "kind": "forecast"}]})
    with pytest.raises(npm.NowcastError, match="either global_rain or past_rain"):
        recipe(model={"past": 6, "past_rain": {"kind": "correction"}})


@pytest.mark.slow
def test_mirrors_and_tiles_take_the_field_with_them():
    torch.manual_seed(0)
    system = TwoStage(recipe(model={"mirrors": 4, "leads": 2}).model)
    torch.nn.init.normal_(system.blend.readout.weight)
    frames, rain = torch.zeros(1, 2, 1, 64, 256), torch.zeros(1, 2, 64, 256)
    plain = Conditions(torch.zeros(1, 2, 64, 256), torch.ones(1), torch.zeros(1, 256))

    def logits(field, **tiles):
        given = plain._replace(global_rain=field, run_age=torch.ones(1, 2))
        return Runner(system, **tiles).by_patch(frames, given)[1]

    storm = rain.clone()
    storm[..., 8:16, 150:160] = 3
    effect = logits(storm) - logits(rain)
    rows, columns = 2 * effect.abs().amax((0, 1, 2)).gt(1e-5).nonzero().T
    assert effect.abs().max() > 0.01 and rows.max() < 28 and columns.min() > 136 and columns.max() < 172
    tiles = {"tile": 160, "overlap": 64}
    torch.testing.assert_close(logits(storm, **tiles) - logits(rain, **tiles), effect, atol=1e-4, rtol=0)
    assert torch.equal(logits(rain * np.nan), Runner(system).by_patch(frames, plain)[1])


@pytest.mark.slow
def test_crops_turn_and_blow_the_field_as_they_do_the_rain(scene):
    """A perfect global model must still be perfect in every crop, from whichever run."""
    rain, runs = scene["imerg/rain"].drop_vars("surroundings"), scene["global_rain"].to_dataset()
    starts = runs.indexes["time"]
    hours = {
        hour_name(hour): rain.reindex(time=starts + pd.Timedelta(hours=hour)).assign_coords(time=starts)
        for hour in range(36)
    }
    settings = recipe(augmentation={"windy_share": 0.8, "zoom": 0.2, "cold_ground": 0.2})
    days = TrainingData(with_runs(scene, xr.Dataset(hours, attrs=runs.attrs)), settings)
    sampler = Sampler(days.training, settings.sampling, settings.augmentation, [0])
    samples = [sampler.sample(number) for number in range(0, 400, 8)]
    given = [sample for sample in samples if not np.isnan(sample.global_rain[0]).all()]
    for sample in given:
        np.testing.assert_array_equal(sample.global_rain[0], FORECAST_RAIN.scaled(sample.rain[2:]))
    ages = np.array([sample.global_rain[1][0] for sample in given])
    assert len(given) > 25 and ages.min() >= 5 and 0.05 < np.mean(ages > 10) < 0.5


@pytest.mark.slow
def test_training_reads_what_a_forecast_is_handed(scene, model):
    (archive,) = TrainingData(flooded(scene, "2030-07-10T06:00"), recipe()).archives
    (window,) = (w for w in archive.windows(archive.days.test) if archive.stamps[w[1]] == ISSUED)
    block = archive.block(window, range(40), range(48))
    np.testing.assert_array_equal(
        block.global_rain.rain, ModelInputs(scene).past(model, ISSUED)["global_rain"]
    )


@pytest.mark.slow
def test_it_beats_the_images_alone_and_does_no_worse_with_a_late_run(scene, model, caplog):
    def skill(data):
        scores = npm.verify(
            data, [model], start="2030-07-10T03:00", end="2030-07-11T03:00", hours=8, members=0
        )
        assert not scores["overlaps_training"].any()
        return scores["brier_skill"].sel(threshold=1, lead=slice("6h", None)).mean().item()

    alone = skill(scene.drop_nodes("global_rain"))
    assert "scored from the images alone" in caplog.text
    assert skill(scene) > alone + 0.05 and skill(delayed(scene, 12)) > alone


@pytest.mark.slow
def test_a_run_that_had_not_arrived_changes_nothing(scene, model):
    changed = flooded(scene, "2030-07-10T06:00")
    xr.testing.assert_identical(npm.forecast(changed, ISSUED, model), npm.forecast(scene, ISSUED, model))
    period = (ISSUED, ISSUED + pd.Timedelta("1h"))
    before, after = (npm.hindcast(data, *period, model=model)["total"].values for data in (scene, changed))
    np.testing.assert_array_equal(before[0], after[0])
    assert np.abs(before[1] - after[1]).max() > 1  # by then it had
    scores = [npm.verify(data, [model], start=ISSUED, end=ISSUED, members=0) for data in (scene, changed)]
    xr.testing.assert_equal(*scores)


@pytest.mark.slow
def test_a_forecast_says_which_run_it_had_and_does_without_where_there_is_none(scene, model):
    runs = scene["global_rain"].to_dataset()
    whole, absent = (npm.forecast(data, ISSUED, model) for data in (scene, scene.drop_nodes("global_rain")))
    assert "made-up global model, from the run of 2030-07-10 00:00 UTC (10 h old)." in whole.attrs["limits"]
    assert "from the images alone" in absent.attrs["limits"] and absent["total"].notnull().all()
    xr.testing.assert_identical(npm.forecast(delayed(scene, 20), ISSUED, model), absent)
    xr.testing.assert_equal(npm.forecast(scene, ISSUED, model, hours=3)["chance"], whole["chance"][:, :3])

    half = npm.forecast(with_runs(scene, runs.sel(x=slice(None, 62.4))), ISSUED, model)
    assert "beyond that model's leads or area" in half.attrs["limits"]
    for columns, like in ((slice(None, 61.2), whole), (slice(62.6, None), absent)):
        xr.testing.assert_allclose(half["chance"].sel(x=columns), like["chance"].sel(x=columns), atol=2e-3)


@pytest.mark.slow
def test_a_kept_hindcast_is_made_again_when_a_run_changes(scene, model, tmp_path):
    said, output = [], tmp_path / "kept.zarr"
    for data in (scene, delayed(scene, 6), changed := flooded(scene, "2030-07-10T00:00")):
        kept = npm.hindcast(data, ISSUED, ISSUED, model=model, output=output, announce=said.append)
    assert not any("already holds" in line for line in said)
    fresh = npm.forecast(changed, ISSUED, model)
    xr.testing.assert_allclose(forecast_at(kept, ISSUED)["chance"], fresh["chance"], atol=0.01)


@pytest.mark.slow
def test_an_explanation_is_of_the_total_that_was_forecast(scene, model):
    total = npm.forecast(scene, ISSUED, model)["total"][-1]
    wettest = total[total.argmax(...)]
    why = npm.explain(scene, ISSUED, longitude=wettest["x"].item(), latitude=wettest["y"].item(), model=model)
    assert why.attrs["total_mm"] == pytest.approx(wettest.item(), rel=0.02)


@pytest.mark.slow
def test_teachers_of_both_kinds_teach_it(scene, tmp_path, short_checks):
    settings = recipe(2, distillation={"teachers": 2, "fixed_frame_teachers": 1})
    card = npm.load_model(npm.train(settings, scene, tmp_path, progress=None)).card
    assert len(card.global_rain_calibration) == 9 and card.regions[0].global_model == "a made-up global model"
    losses = pd.read_csv(tmp_path / "training/log.csv").dropna(subset="loss_blended rain")
    assert losses["phase"].nunique() == 4


@pytest.mark.slow
def test_fine_tuning_adds_it_and_training_without_runs_is_refused(scene, tmp_path, short_checks):
    settings = tiny.starter(2, model={"extras": ["climate", "global_rain"]})
    with pytest.raises(TrainingError, match="no run of a global model for the training days"):
        npm.train(settings, scene.drop_nodes("global_rain"), tmp_path, start_from="npm", progress=None)
    tuned = npm.train(settings, scene, tmp_path, start_from="npm", progress=None)
    assert "It was given the rain of" in npm.forecast(scene, ISSUED, tuned).attrs["limits"]
    with pytest.raises(ModelError, match="either that or past rain"):
        npm.train("npm-radar", scene, tmp_path / "radar", start_from=tuned, progress=None)
