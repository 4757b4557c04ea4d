"""`nowcast study paper` on a small built Sat2Rdr folder. benchmarks/paper.py runs the networks at full size."""

import re
import shutil
from copy import deepcopy
from dataclasses import asdict
from functools import cache
from types import SimpleNamespace

import builders
import numpy as np
import pandas as pd
import pytest
import sat2rdr_folder
from huggingface_hub import ModelCard
from stored_samples import STORED

import npm
from npm import NowcastError
from npm.networks.stage1.predrnn_v2 import PredRNNConfig
from npm.networks.stage2.bbdm import BBDMConfig
from npm.studies.hours import estimate_hours
from npm.studies.run import study_scenes
from npm.studies.study import Run, borrowed_stage, load_study
from npm.support.yaml_files import load_yaml
from npm.training.recipe import load_recipe
from npm.training.stepper import Stepper
from workbench.report import published

SMALL = {"width": 8, "hidden": 16, "blocks": 2, "kernel": 3, "sampling_steps": 2, "draws": 2}
PAPER = load_recipe("paper")


def shrunken_run(name, seed, recipe, shares):
    networks = {part: getattr(recipe.model, part) for part in ("stage1", "stage2", "past_rain")}
    sizes = {
        part: {key: SMALL[key] for key in SMALL.keys() & asdict(network)}
        for part, network in networks.items()
        if network
    }
    crops, steps = {"crop": 32, "batch": 2}, {"steps": 2}
    recipe = recipe.changed(
        model={"resolution": 0.16, **sizes}, sampling=crops, stage2_sampling=crops, schedule=steps,
        stage2_schedule=steps, save_every=1 if name == "paper" else 2, precision="float32",
    )  # fmt: skip
    return Run(name, seed, recipe, shares)


@pytest.fixture
def shrunken(monkeypatch):
    monkeypatch.setattr("npm.studies.study.Run", shrunken_run)
    read_once = cache(load_yaml)  # each command would read the same recipes hundreds of times
    monkeypatch.setattr("npm.training.recipe.load_yaml", lambda path: deepcopy(read_once(path)))
    monkeypatch.setattr("npm.training.run.VALIDATION_CELLS", 1)


@pytest.fixture(scope="module")
def sat2rdr(tmp_path_factory):
    return sat2rdr_folder.build(tmp_path_factory.mktemp("sat2rdr"))


@pytest.fixture(scope="module")
def runs():
    return {run.name.removesuffix("-full"): run for run in load_study("paper")[1]}


@pytest.mark.slow
def test_every_published_system_is_a_run_on_the_papers_data_and_split(runs):
    tables = (published.TABLE_1, published.TABLE_3, published.TABLE_4, published.FIGURE_4)
    assert set(runs) == {name for table in tables for name in table} and runs["paper"].recipe == PAPER
    for run in runs.values():
        recipe = run.recipe
        assert (recipe.model.channels, recipe.model.resolution) == (PAPER.model.channels, 0.02)
        assert (recipe.truth, recipe.split, recipe.schedule.steps) == ("radar", PAPER.split, 200_000)
    borrowed = {name: borrowed_stage(run, runs["paper"]) for name, run in runs.items()}
    assert {name for name in runs if borrowed[name] == 1} == {"pix2pix", "stegogan", "bbdm"}
    assert {name for name in runs if not borrowed[name]} == {"paper", "prediff"}


def test_a_system_at_full_size_differs_from_the_paper_as_its_small_recipe_does(runs):
    def differs_by(name, **changes):
        return runs[name].recipe.changed(description=PAPER.description) == PAPER.changed(**changes)

    plain = {"sampling": {"season_aware": False}, "consistency_weight": 0}
    assert differs_by("plus-hour", sampling={"season_aware": False})
    assert differs_by("predrnn-v2", model={"stage1": asdict(PredRNNConfig())}, **plain)
    assert differs_by("bbdm", model={"stage2": asdict(BBDMConfig(draws=2))})
    assert differs_by("stegogan", model={"stage2": {"paired_weight": 0}}, stage2_sampling={"batch": 2})
    assert (
        runs["simvp"].recipe.model.stage1.hidden == 512
        and runs["prediff"].recipe.model.past_rain.width == 128
    )


@pytest.mark.parametrize("name", ["simvp", "paper"])
def test_the_published_ablation_is_the_mean_of_table_1_at_1_4_and_8_mm(name):
    means = np.reshape(published.TABLE_1[name][1], (3, 6)).mean(axis=1)
    assert published.TABLE_4[name][1] == pytest.approx(means, abs=0.001)


def test_a_stored_study_of_format_2_opens(tmp_path):
    shutil.unpack_archive(STORED / "studies/format-2.zip", tmp_path)
    study, (first, other) = load_study(tmp_path / "study.yaml")
    assert (study.layout, other.label, borrowed_stage(other, first)) == ("paper", "pix2pix-full-seed0", 1)
    assert (other.recipe.model.stage2.width, other.recipe.stage2_schedule.steps) == (64, 1000)


@pytest.mark.slow
def test_images_that_are_also_there_as_a_cut_out_count_once(tmp_path):
    time = "2023-06-01"
    builders.sat2rdr(tmp_path / "train/2023/06", time, lambda lon, lat: 200 + lat, whole=True)
    builders.sat2rdr(tmp_path / "train/trainA", time, lambda lon, lat: 200 + lat)
    builders.sat2rdr(tmp_path / "train/trainB", time, lambda lon, lat: lat, radar=True)
    np.save(tmp_path / "dem_new.npy", np.zeros((900, 900), "u1"))
    (scene,) = study_scenes(load_study("paper")[0], tmp_path)
    assert scene["images/ir105"].shape == (1, 900, 900) and scene["radar/rain"].shape == (1, 300, 275)


@pytest.mark.slow
def test_the_plan_without_data_gives_npm_the_times_that_were_measured_on_a_gpu():
    study, runs = load_study("paper")
    hours = estimate_hours(study, [runs[0], runs[9]], [], "cpu", processes=8)
    own, bbdm = hours.runs
    assert own.training == pytest.approx(200_000 * (0.076 + 0.10) / 3600, rel=0.01)
    assert (own.steps, bbdm.steps, bbdm.borrows) == ("200,000 + 200,000", "200,000", True)
    assert bbdm.scoring > 10 * own.scoring  # 400 passes for each image
    assert f"{8 * (own.training + bbdm.training):.1f} to train" in str(hours) and "8,784 forecasts" in str(
        hours
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["paper"], "Give the Sat2Rdr folder"),
        (["paper", "stage1", "--run", 1], "one study"),
        (["paper", "--processes", 8], "Name it with --run"),
    ],
)
def test_a_command_that_cannot_be_meant_is_refused(nowcast_here, arguments, message):
    with pytest.raises(NowcastError, match=message):
        nowcast_here("study", *arguments)


@pytest.mark.slow
def test_with_a_gpu_the_plan_times_its_steps(shrunken, sat2rdr, monkeypatch):
    monkeypatch.setattr("npm.studies.hours.choose_device", lambda name: SimpleNamespace(type="cuda"))
    monkeypatch.setattr("torch.cuda.get_device_name", lambda device: "stand-in")
    monkeypatch.setattr("npm.studies.hours.seconds_of_a_step", lambda *arguments: 900)
    study, runs = load_study("paper")
    hours = estimate_hours(study, runs[:1], study_scenes(study, sat2rdr), "cpu")
    assert hours.runs[0].training == 1 and "timed on this stand-in" in str(hours)


def rows_under(heading, text):
    section = text.split(f"## {heading}")[1].split("\n\n")[1]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines()[2:]]


@pytest.mark.slow
def test_from_the_plan_through_jobs_and_a_kill_to_the_tables(
    nowcast_here, shrunken, sat2rdr, tmp_path, monkeypatch
):
    def study(*options):
        return nowcast_here("study", "paper", "--data", sat2rdr, "-o", tmp_path / "out", *options)

    def finished():
        return {
            card.parent.name: card.stat().st_mtime_ns for card in tmp_path.glob("out/models/*/model.json")
        }

    plan = study("--plan")
    assert re.search(r"\| 8 +\| pix2pix-full-seed0 +\| 1 ", plan) and "is for 2 forecasts of" in plan
    assert not (tmp_path / "out").exists()
    with pytest.raises(NowcastError, match="runs 1 to 16, and no run 0"):
        study("--run", 0)
    with pytest.raises(NowcastError, match="from run 1, which is not finished"):
        study("--run", 8, "--processes", 2)

    steps, take_step = [], Stepper.__call__

    def dying_once(stepper, batch, step):
        steps.append((stepper.phase.stage, step))
        if len(steps) == 4:
            raise MemoryError
        # Several processes wait for the gradient of every weight, so none may go unused.
        weights = {weight for objective in stepper.phase.objectives for weight in objective.parameters()}
        unused = {weight for weight in weights if weight.requires_grad}
        for weight in unused:
            weight.register_post_accumulate_grad_hook(unused.discard)
        losses = take_step(stepper, batch, step)
        assert not unused
        return losses

    monkeypatch.setattr(Stepper, "__call__", dying_once)
    with pytest.raises(MemoryError):
        study("--run", 8)
    study("--run", 8)
    assert steps == [(1, 0), (1, 1), (2, 0), (2, 1), (2, 1), (2, 0), (2, 1)]
    by_jobs = finished()
    assert set(by_jobs) == {"paper-seed0", "pix2pix-full-seed0"} and not (tmp_path / "out/paper.md").exists()

    study()
    assert len(finished()) == 16 and by_jobs.items() <= finished().items()
    text, table = (
        (tmp_path / "out/paper.md").read_text(encoding="utf-8"),
        pd.read_csv(tmp_path / "out/paper.csv"),
    )
    assert "not run" not in text and "only 2 of the 12 test months" in text
    assert "| 7 forecasts, 2023-07-01 to 2024-01-10" in text and not table["overlaps_training"].any()
    assert ModelCard.load(tmp_path / "out/models/bbdm-full-seed0/README.md").data.license == "apache-2.0"
    assert [len(rows_under(name, text)) for name in ("Table 1", "Table 3", "Table 4", "Figure 4")] == [
        14,
        8,
        14,
        4,
    ]

    # The tables hold what the model folders score when they are verified by themselves.
    scene, models = npm.open_scene(sat2rdr), tmp_path / "out/models"
    year = {"start": "2023-07-01", "end": "2024-06-30"}
    csi = npm.verify(scene, [models / "simvp-full-seed0"], **year)["csi"][0]
    ours, theirs = rows_under("Table 1", text)[4:6]
    assert (
        ours == ["SimVP", "this run", *(f"{value:.2f}" for value in csi.T.values.flat)] and csi.max() > 0.05
    )
    assert theirs[:4] == ["", "*published*", "*0.36*", "*0.30*"]
    assert rows_under("Table 4", text)[0][2:5] == [f"{value:.3f}" for value in csi.mean("lead").values]
    alone = npm.verify(scene, [models / "bbdm-full-seed0"], hours=0, **year)["csi"][0]
    assert rows_under("Table 3", text)[4] == [
        "BBDM",
        "this run",
        "2",
        *(f"{value:.2f}" for value in alone.values),
    ]
    assert alone.max() > 0.05

    next(tmp_path.glob("out/.paper.stage2/2024-01*")).unlink()  # as if it was killed in that month
    assert text in study() and len(steps) == 7 + 13 * 2 + 4
