import hashlib
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tiny
import yaml
from filelock import FileLock

import npm
from npm import NowcastError
from npm.scenes.fingerprint import fingerprint
from npm.studies.run import run_study
from npm.studies.study import load_study, shipped_studies
from npm.studies.training import train_runs

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_checks")]
ON_THE_CORPUS = [name for name in shipped_studies() if name != "paper"]


@pytest.mark.parametrize("name", ON_THE_CORPUS)
def test_shipped_studies_keep_the_corpus_test_days_back(name):
    _, runs = load_study(name)
    assert len({repr(run.recipe.split.test) for run in runs}) == 1
    assert [str(period.last) for period in runs[0].recipe.split.test] == ["2016-08-04", "2019-12-31"]


@pytest.mark.parametrize("name", ON_THE_CORPUS)
def test_the_published_results_cover_every_run_and_match_their_page(name):
    docs = Path(__file__).parents[2] / "docs"
    table = pd.read_csv(docs / "comparisons.csv").query("study == @name")
    assert not (table["simulated"] | table["overlaps_training"]).any()
    study, runs = load_study(name)
    assert set(table["model"]) == {run.label for run in runs} | set(study.rivals)
    lines = (docs / "comparisons.md").read_text(encoding="utf-8").splitlines()
    for run in runs:
        means = table[table["model"] == run.label].groupby("threshold")["csi"].mean()
        row = next(line for line in lines if line.startswith(f"| `{run.name}` | {run.seed} |"))
        shown = [float(cell.split()[0]) for cell in row.split("|")[6:9]]
        assert shown == pytest.approx(means.tolist(), abs=0.00051)


def test_the_recipes_are_listed(nowcast_here):
    names = {line.split()[0] for line in nowcast_here("train", "--list").splitlines()}
    stage1 = {"simvp", "simvp-v2", "tau", "phydnet", "predrnn-v2", "swinlstm"}
    assert names >= {"starter", "paper", *stage1, "pix2pix", "stegogan", "stegogan-paired", "bbdm"}
    assert not any(name.startswith("plus-") for name in names)


SMALL = "seconds: 0.1\nshares: stage2\nrecipes: [{recipe: ours.yaml, seeds: 2}, a|b.yaml]"


@pytest.fixture
def study(tmp_path):
    first = tiny.paper(truth=None, model={"stage2": {"kind": "pix2pix", "width": 4, "blocks": 1}})
    (tmp_path / "ours.yaml").write_text(yaml.safe_dump(first.model_dump(mode="json")))
    (tmp_path / "a|b.yaml").write_text(
        "extends: ours.yaml\nmodel: {stage1: {kind: swinlstm, width: 8, blocks: 1}}"
    )
    (tmp_path / "small.yaml").write_text(SMALL)
    return tmp_path / "small.yaml"


def test_a_run_that_another_process_holds_is_left_until_last(study, tmp_path):
    models, order = tmp_path / "models", []
    other = FileLock(models / "ours-seed1/.lock")
    other.acquire()

    def announce(line):
        order.append(line.split()[0])
        if line.startswith("a|b"):
            other.release()

    train_runs(*load_study(study), [tiny.simulated_days()], models, "cpu", announce)
    assert order == ["ours-seed0", "a|b-seed0", "ours-seed1"]
    assert len(list(models.glob("*/model.json"))) == 3


def test_a_run_is_not_reused_with_a_shared_stage_from_another_recipe(study, tmp_path):
    (tmp_path / "other.yaml").write_text("extends: ours.yaml\nseed: 5")

    def run(first):
        study.write_text(f"seconds: 0.1\nshares: stage2\nrecipes: [{first}, a|b.yaml]")
        train_runs(*load_study(study), [tiny.simulated_days()], tmp_path / "models", "cpu", print)

    run("ours.yaml")
    with pytest.raises(NowcastError, match="differs in its starting model"):
        run("other.yaml")
    shutil.rmtree(tmp_path / "models/ours-seed0")
    (tmp_path / "changed").mkdir()
    (tmp_path / "changed/ours.yaml").write_text(
        "extends: ../ours.yaml\nstage2_schedule: {learning_rate: 0.01}"
    )
    with pytest.raises(NowcastError, match="differs in its starting model"):
        run("changed/ours.yaml")  # under the name of the run that it did borrow from


def test_a_slip_in_the_last_study_stops_the_command_before_any_training(nowcast_here, study, tmp_path):
    (wrong := tmp_path / "wrong.yaml").write_text("seconds: 1\nrecipes: [simvp3]")
    with pytest.raises(NowcastError, match="no recipe 'simvp3'"):
        nowcast_here("study", study, wrong, "--data", tmp_path, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_study_trains_scores_reports_and_resumes(nowcast_here, study, tmp_path):
    data = tiny.write_scene(tiny.simulated_days(), tmp_path / "simulated.nc")
    (alone := tmp_path / "alone.yaml").write_text(
        "seconds: 0.1\nrecipes: [ours.yaml]\nrivals: [out/models/a|b-seed0]"
    )
    nowcast_here("study", study, alone, "--data", data, "-o", out := tmp_path / "out")
    assert pd.read_csv(out / "comparisons.csv").groupby("study").size().to_dict() == {
        "small": 72,
        "alone": 36,
    }

    table = pd.read_csv(out / "small.csv")
    assert list(table.columns[:4]) == ["recipe", "lead_hours", "threshold", "csi"]
    assert table.groupby("recipe").size().to_dict() == {"ours": 36, "a|b": 18, "persistence": 18}
    assert not table["overlaps_training"].any() and table["simulated"].all()
    trained = table.dropna(subset="parameters")
    assert trained.groupby(["lead_hours", "threshold"])["csi_true_images"].nunique().max() == 1  # one stage 2
    assert trained.groupby("model")["rmse_ir105"].mean().nunique() == 3
    assert trained.groupby("model")["stage2_steps"].count().to_dict() == {
        "ours-seed0": 18,
        "ours-seed1": 0,
        "a|b-seed0": 0,
    }
    assert r"| a\|b " in (out / "small.md").read_text() and (out / "small.png").stat().st_size > 10_000

    kept = out / "models/ours-seed0/model.json"
    written = kept.stat().st_mtime_ns
    (out / "models/a|b-seed0/model.json").unlink()
    plan = json.loads(kept.with_name("steps.json").read_text())
    del plan["identity"]["recipe.distillation.fixed_frame_teachers"]  # as if a later release had added it
    kept.with_name("steps.json").write_text(json.dumps(plan))
    _, again = run_study(study, data, out)
    assert kept.stat().st_mtime_ns == written
    assert again["hits"].tolist() == table["hits"].tolist()
    before = run_study(alone, data, out)[1]
    for name in ("model.json", "model.safetensors"):
        shutil.copy(out / "models/ours-seed1" / name, out / "models/a|b-seed0")
    assert not before["rmse_ir105"].equals(run_study(alone, data, out)[1]["rmse_ir105"])  # the rival changed
    study.write_text(SMALL.replace("0.1", "0.2"))
    with pytest.raises(NowcastError, match="differs in its budget"):
        run_study(study, data, out)
    study.write_text(SMALL)
    # As releases 0.2.0 and 0.1.0 wrote it.
    then = hashlib.sha256(repr((0.1, {}, [fingerprint(npm.open_scene(data))])).encode()).hexdigest()
    recipe = load_study(study)[1][0].recipe.model_dump(mode="json")
    kept.with_name("steps.json").write_text(json.dumps({**plan, "identity": then, "recipe": recipe}))
    run_study(study, data, out)
    assert kept.stat().st_mtime_ns == written
    for other in ({"identity": then, "recipe": {**recipe, "rain_weight": 99}}, {"identity": ""}):
        kept.with_name("steps.json").write_text(json.dumps({**plan, **other}))
        with pytest.raises(NowcastError, match="earlier release"):
            run_study(study, data, out)
