import zipfile

import numpy as np
import pandas as pd
import pytest
import scores as oracle
import shapely
import tiny
import xarray as xr
from pysteps.verification import spatialscores
from stored_samples import STORED
from typer.testing import CliRunner

import npm
from npm import NowcastError
from npm.nowcasters.protocol import Needs
from npm.support.errors import OutputError
from npm.totals import Place
from npm.verification import run
from npm.verification.files import open_scores, save_scores, score_table
from npm.verification.neighbourhoods import SCALES, fraction_sums
from npm.verification.outcomes import count_outcomes
from npm.verification.summary import describe_scores, summarise
from workbench.cli import app

SHAPE = (30, 40)


class Fixed:
    """Forecasts the same field every time, and notes what it was handed."""

    def __init__(self, rain, name="fixed", chance=None):
        self.rain, self.name, self.chance, self.handed = rain, name, chance, []

    def forecast(self, past, leads):
        self.handed.append(past)
        shape = (len(leads), *SHAPE)
        result = xr.Dataset({"rain": (("lead", "y", "x"), np.broadcast_to(self.rain, shape).astype("f4"))})
        if self.chance is not None:
            result["chance"] = (("threshold", "lead", "y", "x"), np.broadcast_to(self.chance, (3, *shape)))
            result.coords["threshold"] = [1.0, 4.0, 8.0]
        return result


def showers(*shape, seed=0):
    return np.round(np.random.default_rng(seed).gamma(0.3, 6, shape)).astype(
        "f4"
    )  # many exactly on a threshold


def scene_with(rain, **options):
    return tiny.scene_of(np.full((len(rain), *SHAPE), 280.0), imerg=rain, **options)


def command(*arguments):
    return CliRunner().invoke(app, ["verify", *map(str, arguments)])


def with_period(scene, period):
    rain = scene["imerg"].to_dataset()
    scene["imerg"] = rain.assign_coords(period=("time", pd.to_timedelta([period] * rain.sizes["time"])))
    return scene


def fss(forecast, observed):
    sums = fraction_sums(forecast, observed, [1.0])
    return 1 - sums["fraction_error"][0] / sums["fraction_worst"][0]


def test_scores_worked_by_hand():
    forecast = np.array([1.0] * 6 + [0] * 2 + [1] * 4 + [0, 1, np.nan])
    observed = np.array([1.0] * 8 + [0] * 5 + [np.nan, 1])
    outcomes = count_outcomes(forecast, observed, 1.0)
    assert outcomes == (6, 2, 4, 1)
    assert outcomes.scores() == {"csi": 0.5, "pod": 0.75, "far": 0.4, "bias": 1.25}
    assert all(np.isnan(values[1]) for values in count_outcomes(forecast, observed).scores().values())


def test_fss_of_one_cell_one_column_off():
    observed = np.zeros((9, 11), "f4")
    observed[4, 4] = 1
    assert fss(np.roll(observed, 1, axis=1), observed)[:2] == pytest.approx([0, 2 / 3])


def test_fss_is_pysteps_fss_and_ignores_rain_forecast_where_nothing_was_observed():
    forecast, observed = showers(2, 40, 55)
    assert fss(forecast, observed) == pytest.approx(
        [spatialscores.fss(forecast, observed, 1.0, n) for n in SCALES]
    )
    observed[:, :20] = np.nan
    assert (fss(forecast, observed) == fss(np.where(np.isnan(observed), 50, forecast), observed)).all()


def test_pooled_scores_match_the_scores_package():
    observed, rain = showers(16, *SHAPE), showers(*SHAPE, seed=1)
    observed[::3, :10] = np.nan
    chance = np.random.default_rng(2).random(SHAPE)
    result = npm.verify(scene_with(observed), [Fixed(rain, chance=chance)]).isel(model=0, lead=1)
    truth = xr.DataArray(observed[7:12], dims=("time", "y", "x"))
    for threshold in (1, 4, 8):
        ours = result.sel(threshold=threshold)
        events = (truth >= threshold).where(truth.notnull())
        table = oracle.categorical.BinaryContingencyManager(
            xr.full_like(truth, 1) * (rain >= threshold), events
        )
        assert ours["csi"].item() == pytest.approx(table.threat_score().item())
        assert ours["pod"].item() == pytest.approx(table.probability_of_detection().item())
        assert ours["far"].item() == pytest.approx(table.false_alarm_ratio().item())
        assert ours["bias"].item() == pytest.approx(table.frequency_bias().item())
        brier = oracle.probability.brier_score(xr.full_like(truth, 1) * chance, events).item()
        assert ours["brier_skill"].item() == pytest.approx(1 - brier / events.var().item(), rel=1e-4)
        top = events.where(chance >= 0.9)
        assert ours["reliability_observed"][-1].item() == pytest.approx(top.mean().item())
    assert result["volume_bias"].item() == pytest.approx(float((truth.notnull() * rain).sum() / truth.sum()))


def test_models_share_one_mask_and_are_handed_only_past_images():
    holed = np.full(SHAPE, 2.0)
    holed[:, :10] = np.nan
    whole = Fixed(2.0, "whole")
    result = npm.verify(scene_with(np.full((13, *SHAPE), 2.0)), [whole, Fixed(holed, "holed")])
    assert (result["hits"].sel(threshold=1) == 2 * 30 * 30).all()
    assert [list(past.data_vars) for past in whole.handed] == [["ir105"]] * 2
    assert sorted(past.indexes["time"][-1].hour for past in whole.handed) == [5, 6]


def test_month_and_local_hour_are_those_of_the_valid_time():
    scene = scene_with(np.full((12, *SHAPE), 2.0), box=(90, 0, 94, 3), start="2021-03-31T17:00")
    result = npm.verify(scene, [Fixed(2.0)]).isel(model=0).sel(threshold=1)
    assert result["csi_by_month"].idxmax("month").values.tolist() == [3, 4, 4, 4, 4, 4]
    assert result["csi_by_local_hour"].idxmax("local_hour").values.tolist() == [5, 6, 7, 8, 9, 10]


def test_onset_leaves_out_cells_near_rain_at_the_issue_time():
    observed = np.full((12, *SHAPE), 2.0)
    observed[5, :, 10:] = 0  # so columns from 15 on are dry all around
    forecast = np.zeros(SHAPE)
    forecast[:, :20] = 2
    result = npm.verify(scene_with(observed), [Fixed(forecast)]).sel(threshold=1)
    assert (result["csi"] == 20 / 40).all() and (result["csi_onset"] == 5 / 25).all()


def test_finer_radar_is_averaged_onto_the_models_cells():
    radar = np.zeros((12, 60, 80))
    radar[:, ::2, :40], radar[:, :, 60:] = 6.0, np.nan  # a mean of 3 mm/h in the western half
    scene = tiny.scene_of(np.full((12, *SHAPE), 280.0), imerg=np.zeros((12, *SHAPE)), radar=radar)
    result = npm.verify(scene, [Fixed(5.0)], "radar").isel(model=0, lead=0)
    assert result["hits"].values.tolist() == [600, 0, 0]
    assert result["false_alarms"].values.tolist() == [300, 900, 0]


def test_observed_totals_use_every_frame():
    observed = np.zeros((23, *SHAPE))
    observed[1::2] = 4.0  # only at half past
    result = npm.verify(scene_with(observed, step="30min"), [Fixed(1.0)]).isel(model=0, lead=5)
    assert result["total_volume_bias"].item() == pytest.approx(6 / 12)
    assert result["total_observed"].isel(area=0).sel(amount=5).item() == pytest.approx(12)
    assert result["total_observed"].isel(area=0).sel(amount=10).isnull()


@pytest.mark.slow
def test_intervals_cover_the_score_and_pair_the_models():
    wetness = np.random.default_rng(0).uniform(0.2, 2, (60, 1, 1))
    scene = scene_with(showers(60, *SHAPE) * wetness)
    result = npm.verify(
        scene, [Fixed(2.0, "a"), Fixed(2.0, "twin"), Fixed(showers(*SHAPE, seed=5), "b")], hours=1
    )
    result = result.sel(threshold=1, model="a")
    low, high = result["mean_csi_interval"].values
    assert low < result["mean_csi"] < high and high - low > 0.01
    assert result["mean_csi_difference_interval"].sel(rival="twin").values.tolist() == [0, 0]
    assert result["mean_csi_difference_interval"].sel(rival="b", bound="low") > 0
    short = npm.verify(scene, [Fixed(2.0)], end="2021-03-01T20:00", hours=1)
    assert short.attrs["forecasts"] == 16 and short["csi_interval"].isnull().all()


@pytest.mark.slow
def test_the_means_of_each_stage_have_paired_intervals():
    scene = npm.simulate(hours=48, bbox=(60, -8, 66.7, -3.5), step_minutes=60)
    scores = npm.verify(scene, ["persistence", "advection"])
    by_lead = {"rmse": scores["rmse"].sel(channel="ir105", drop=True)}
    by_lead |= {name: scores[name].sel(threshold=1, drop=True) for name in ("csi_onset", "csi_true_images")}
    light = scores.sel(threshold=1, drop=True)
    for name, values in by_lead.items():
        mean = values.mean("lead").values
        assert light[f"mean_{name}"].values == pytest.approx(mean)
        low, high = light[f"mean_{name}_interval"].values.T
        assert (low <= mean).all() and (mean <= high).all() and high[1] > low[1]
        gain = light[f"mean_{name}_difference"].sel(model="advection", rival="persistence")
        assert gain.item() == pytest.approx(mean[1] - mean[0])
    # The two share one table from images to rain, so on true images they never differ.
    assert (light["mean_csi_true_images_difference_interval"] == 0).all()
    assert (light["mean_rmse_difference_interval"].sel(model="advection", rival="persistence") < 0).all()


class Steady:
    def __init__(self, rate):
        self.rate = rate

    def forecast(self, past, leads):
        return xr.Dataset({"rain": (("lead", "y", "x"), np.full((len(leads), *SHAPE), self.rate, "f4"))})


@pytest.mark.slow
@pytest.mark.parametrize("changed", [None, "files", "models"])
def test_a_stopped_verification_resumes_unless_its_data_or_model_changed(
    changed, tmp_path, monkeypatch, capsys
):
    def stop(done, total):
        if done == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(run, "SAVE_SECONDS", 0)
    observed, state, model, steps = showers(10, *SHAPE), tmp_path / "state", Steady(0.0), []
    with pytest.raises(KeyboardInterrupt):
        npm.verify(scene_with(observed), [model], hours=1, state=state, progress=stop)
    observed[6, 0, 0] += 50 * (changed == "files")
    model.rate += 2 * (changed == "models")
    resumed = npm.verify(
        scene_with(observed), [model], hours=1, state=state, progress=lambda *at: steps.append(at)
    )
    xr.testing.assert_identical(resumed, npm.verify(scene_with(observed), [model], hours=1))
    assert ((1, 4) in steps) == bool(changed) and not state.exists()
    assert (f"differs in its {changed}: starting" if changed else "Resuming") in capsys.readouterr().out


@pytest.mark.slow
def test_the_sums_are_kept_until_the_scores_are_saved(tmp_path, monkeypatch):
    def full_disk(scores, path):
        raise OutputError("No space left on device")

    scene, model, output = scene_with(showers(8, *SHAPE)), Fixed(2.0), tmp_path / "scores.nc"
    with monkeypatch.context() as patch, pytest.raises(OutputError):
        patch.setattr(run, "save_scores", full_disk)
        npm.verify(scene, [model], hours=1, output=output)
    xr.testing.assert_identical(npm.verify(scene, [model], hours=1, output=output), open_scores(output))
    assert len(model.handed) == 2 and list(tmp_path.iterdir()) == [output]
    with pytest.raises(OutputError, match="must end in"):
        npm.verify(scene, [model], hours=1, output=tmp_path / "scores.xlsx")
    assert len(model.handed) == 2


def stepping(minutes, **more):
    model = Steady(2.0)
    model.name, model.needs = f"by {minutes}", Needs(step_minutes=minutes, frames=2, required=2, **more)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("minutes", [10, 30])
def test_a_model_is_scored_at_each_of_its_leads_from_the_frames_that_it_needs(minutes):
    observed = np.zeros((120 // minutes + 2, *SHAPE))
    observed[3] = 2.0  # at the second lead alone
    scene = scene_with(
        observed, start=pd.Timestamp("2021-03-01") - pd.Timedelta(minutes=minutes), step=f"{minutes}min"
    )
    model = stepping(minutes, max_leads=120 // minutes)
    scores = npm.verify(scene, [model, "persistence"], thresholds=1)
    assert scores.indexes["lead"].equals(model.needs.leads()) and scores.attrs["forecasts"] == 1
    assert scores["csi"][0, :3, 0].values.tolist() == [0, 1, 0]
    assert score_table(scores)["lead_hours"][0] == pytest.approx(minutes / 60, abs=1e-4)
    assert f"+{minutes} min to +2 h" in summarise(scores)
    stored = npm.verify(scene, npm.hindcast(scene, model=model), thresholds=1)
    np.testing.assert_array_equal(stored["csi"], scores["csi"][:1])


def test_leads_that_another_model_or_the_truth_lacks_are_left_out_and_named():
    scene = scene_with(showers(9, *SHAPE), step="30min")
    beside_hourly = npm.verify(scene, [stepping(30), stepping(60)], hours=2)
    scene["imerg"] = scene["imerg"].to_dataset().isel(time=slice(None, None, 2))
    for scores in (beside_hourly, npm.verify(scene, stepping(30), hours=2)):
        assert scores.sizes["lead"] == 2 and "Some leads of by 30 are left out" in scores.attrs["note"]
        assert scores["mean_csi"].sel(threshold=1).notnull().all()
    with pytest.raises(NowcastError, match="first lead is"):
        npm.verify(scene, stepping(120), hours=1)


def test_means_over_a_period_are_scored_as_such_or_refused_if_it_is_long():
    observed = np.zeros((14, *SHAPE))
    observed[10] = 4.0  # from the issue time to half past: 2 mm, where an instant would give 1
    scene = with_period(scene_with(observed, step="30min"), "30min")
    assert npm.verify(scene, [Fixed(1.0)], hours=1)["total_volume_bias"].item() == pytest.approx(1 / 2)
    with pytest.raises(NowcastError, match="means over 3 hours"):
        npm.verify(with_period(scene, "3h"), [Fixed(1.0)], hours=1)


def test_images_and_rain_on_different_clocks_are_scored_only_if_a_period_holds_the_time():
    scene = scene_with(np.full((9, *SHAPE), 2.0))
    images = scene["images"].to_dataset()
    scene["images"] = images.assign_coords(time=images["time"] + pd.Timedelta("15min"))
    with pytest.raises(NowcastError, match="images are at :15 past the hour, and the observed rain at :00"):
        npm.verify(scene, [Fixed(2.0)], hours=1)
    assert (npm.verify(with_period(scene, "1h"), [Fixed(2.0)], hours=1)["csi"].sel(threshold=1) == 1).all()


@pytest.mark.slow
def test_files_with_no_rain_score_the_images(tmp_path):
    warming = 250.0 + 2 * np.arange(9)[:, None, None] + np.zeros(SHAPE)
    warming[6:, :5] = np.nan
    images = tiny.scene_of(warming)["images"].to_dataset().drop_vars("crs").rename(y="lat", x="lon")
    images["ir105"].attrs["units"] = "K"
    images.to_netcdf(path := tmp_path / "clouds.nc")
    scores = npm.verify(path, "persistence", hours=3)
    assert scores["rmse"].sel(channel="ir105").values.tolist() == [[2, 4, 6]] and "csi" not in scores
    for name in ("scores.nc", "scores.csv"):
        result = command(path, "--model", "persistence", "--hours", 3, "-o", tmp_path / name)
        assert "Infrared RMSE" in result.stdout and "4.0" in result.stdout and "CSI" not in result.stdout
    xr.testing.assert_identical(open_scores(tmp_path / "scores.nc"), scores)
    table = pd.read_csv(tmp_path / "scores.csv")
    assert table[["lead_hours", "rmse_ir105"]].values.tolist() == [[1, 2], [2, 4], [3, 6]]
    with pytest.raises(NowcastError, match="no model forecasts the images"):
        npm.verify(path, Fixed(1.0), hours=3)


def test_rain_that_cannot_be_read_is_not_taken_for_no_rain(storms, tmp_path):
    scene = storms.isel(time=slice(4)).copy()
    scene["imerg/rain"] = scene["imerg/rain"].assign_attrs(units="furlongs")
    path = tiny.write_scene(scene, tmp_path / "simulated.nc")
    with pytest.raises(NowcastError, match="furlongs"):
        npm.verify(path, "gpi", hours=1)


def test_scores_of_format_1_are_summarised(tmp_path):
    with zipfile.ZipFile(STORED / "format-1.zip") as archive:
        scores = open_scores(archive.extract("scores.nc", tmp_path))
    assert "total_range" in scores and "issued between" in describe_scores(scores)
    assert f"{scores['mean_csi'][0, 0].item():.3f}" in summarise(scores)


@pytest.mark.slow
def test_a_box_is_scored_on_the_forecast_that_npm_forecast_gives(storms, tmp_path):
    path = tiny.write_scene(storms.isel(time=slice(14, 32)), tmp_path / "simulated.nc")
    scene = npm.open_scene(path, (62, -7, 64, -5))
    issued = pd.Timestamp("2030-07-15T12:00")
    scores = npm.verify(scene, "advection", start=issued, end=issued, hours=3)
    forecast = npm.forecast(scene, issued, "advection", hours=3)
    error = forecast["ir105"] - scene["images/ir105"].sel(time=forecast["valid_time"])
    expected = np.sqrt((error**2).mean(["y", "x"]))
    np.testing.assert_allclose(scores["rmse"].sel(channel="ir105")[0], expected, rtol=1e-4)


def test_own_thresholds_regions_surfaces_and_maps_show_where_a_model_fails(tmp_path):
    """On Cameroon's coast it rains 3 mm/h. The model says twice that in the east, and nothing in the west."""
    scene = scene_with(np.full((7, *SHAPE), 3.0), box=(8, 1, 12, 4))
    forecast = np.zeros(SHAPE)
    forecast[:, 20:] = 6
    areas = [Place("east", shapely.box(10, 1, 12, 4)), Place("across", shapely.box(9.7, 1, 10.1, 1.2))]
    areas += [Place.around("village", 11.03, 2.03, 1), Place.around("far", 50, 50)]
    scores = npm.verify(scene, Fixed(forecast), hours=1, thresholds=[5, 2.5], areas=areas)
    one = scores.isel(model=0, lead=0)
    assert one["threshold"].values.tolist() == [2.5, 5] and one["csi"].values.tolist() == [0.5, 0]
    light = one.sel(threshold=2.5)
    assert light["hits_by_region"].values.tolist() == [600, 2, 1, 0]
    np.testing.assert_array_equal(light["csi_by_region"], [1, 0.25, 1, np.nan])
    np.testing.assert_array_equal(light["total_volume_bias_by_region"], [2, 0.5, 2, np.nan])
    assert (
        light["csi_by_surface"].sel(surface="sea") < 0.05 < 0.8 < light["csi_by_surface"].sel(surface="land")
    )
    np.testing.assert_array_equal(light["csi_map"], forecast > 0)
    np.testing.assert_array_equal(light["volume_bias_map"], forecast / 3)
    np.testing.assert_allclose(light["x"], scene["images"]["x"])
    assert "CSI, 2.5 mm/h" in summarise(scores)
    save_scores(scores, tmp_path / "scores.csv")
    table = pd.read_csv(tmp_path / "scores.csv").query("threshold == 2.5").set_index("region")
    assert table["csi"].dropna().to_dict() == {"all": 0.5, "east": 1, "across": 0.25, "village": 1}


def test_regions_either_side_of_180_degrees_share_one_small_map():
    scenes = [
        scene_with(np.full((7, *SHAPE), rate), box=(west, 0, west + 4, 3))
        for west, rate in ((174, 1), (-178, 4))
    ]
    bias = npm.verify(scenes, Fixed(2.0), hours=1)["volume_bias_map"].isel(model=0, y=0)
    np.testing.assert_array_equal(bias.sel(x=[175, 180, 185], method="nearest"), [2, np.nan, 0.5])
    assert bias.sizes["x"] == 120


@pytest.mark.slow
def test_a_cluster_gives_the_same_scores(storms, tmp_path):
    from distributed import LocalCluster

    path = tiny.write_scene(storms.isel(time=slice(26)), tmp_path / "simulated.nc")
    models = ["persistence", "observed-persistence"]
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = npm.verify(path, models, scheduler=cluster.scheduler_address)
    xr.testing.assert_identical(remote, npm.verify(path, models))
    assert remote["reference"].values.tolist() == [False, True]


@pytest.mark.slow
def test_saved_scores_come_back_and_names_stay_text(storms, tmp_path):
    result = npm.verify(storms, ["persistence"], end="2030-07-15T05:00")
    assert "Simulated" in result.attrs["note"] and "on 2030-07-15, simulated" in describe_scores(result)
    save_scores(result, tmp_path / "scores.nc")
    xr.testing.assert_identical(open_scores(tmp_path / "scores.nc"), result)
    save_scores(result.assign_coords(model=["=1+1"]), tmp_path / "scores.csv")
    table = pd.read_csv(tmp_path / "scores.csv")
    assert set(table["model"]) == {"'=1+1"} and table["simulated"].all()


def test_a_period_with_nothing_to_score_says_what_the_data_covers(storms):
    with pytest.raises(NowcastError, match="2030-07-15 00:00 UTC to"):
        npm.verify(storms, ["gpi"], start="2031-01-01")


@pytest.mark.slow
def test_the_command_takes_truth_from_other_files_and_marks_training_days(data, tmp_path):
    day = data / "corpus" / "west-africa_20160803.nc"
    with xr.open_dataset(day) as corpus:
        (corpus[["rain"]] * 0).assign(rain=lambda d: d["rain"].assign_attrs(units="mm/h")).to_netcdf(
            tmp_path / "dry.nc"
        )
    period = ["--from", "2016-08-03T10:00", "--to", "2016-08-03T11:00", "--bbox", "-27,4,-5,14"]
    result = command(day, "--truth", tmp_path / "dry.nc", *period, "-o", tmp_path / "scores.csv")
    assert result.exit_code == 0, result.exception
    assert "overlaps the training days of npm" in result.stdout
    table = pd.read_csv(tmp_path / "scores.csv")
    assert ",".join(table.columns).startswith(
        "model,lead_hours,threshold,hits,misses,false_alarms,csi,pod,far,bias,"
    )
    assert len(table) == 2 * 6 * 3 and table["overlaps_training"].all() and (table["forecasts"] == 2).all()
    assert table["hits"].sum() == 0 < table["false_alarms"].sum()
    assert "does not hold scores" in str(command(day, "-o", tmp_path / "dry.nc").exception)
