"""`hf://owner/name`, against a hub on loopback."""

import json
import pickle
import shutil
import sys
import traceback

import builders
import hub_server
import pytest
import tiny
import xarray as xr
from hub_server import TOKEN
from huggingface_hub import ModelCard, constants

import npm
from npm import NowcastError
from npm.nowcasters.registry import SHIPPED
from npm.studies.study import load_study
from npm.totals import Place, credit_clouds
from npm.verification.candidates import candidates
from workbench.cases import load_case
from workbench.cases.case import SHIPPED_FOLDER
from workbench.cases.own_model import channels_of, default_model
from workbench.catalogue import Catalogue

NAME = "hf://lab/rain"
FIRST, SECOND = SHIPPED["seasonal-demo"], SHIPPED["npm"]


def checksum(model):
    return npm.load_model(model).card.checksum


@pytest.fixture
def hub(tmp_path):
    with hub_server.serving(tmp_path / "hub") as running:
        running.first = running.push("lab/rain", FIRST)
        yield running


@pytest.fixture(scope="module")
def scene():
    return npm.simulate(hours=9, bbox=(60, -8, 63.2, -5.6), step_minutes=60).load()


def edited(folder, licence="Apache-2.0", **architecture):
    card = json.loads((shutil.copytree(FIRST, folder) / "model.json").read_text())
    card["licence"] = licence
    card["architecture"] |= architecture
    (folder / "model.json").write_text(json.dumps(card))
    return folder


def test_it_forecasts_as_its_folder_does_from_the_two_files_alone(hub, scene):
    from_hub, from_folder = (npm.forecast(scene, model=model, hours=2) for model in (NAME, FIRST))
    xr.testing.assert_equal(from_hub, from_folder)
    assert (from_hub.attrs["model"], from_hub.attrs["model_checksum"]) == (NAME, checksum(FIRST))
    assert {file for _, file in hub.requests} == {"model.json", "model.safetensors"}


def test_a_branch_is_followed_and_a_revision_is_kept(hub):
    assert checksum(NAME) == checksum(FIRST)
    hub.push("lab/rain", FIRST, "refs/pr/1")
    hub.push("lab/rain", FIRST, "v1.nc")
    hub.push("lab/rain", SECOND)
    assert checksum(NAME) == checksum(SECOND)
    assert checksum(f"{NAME}@refs/pr/1") == candidates(f"{NAME}@v1.nc", "cpu")[0].checksum == checksum(FIRST)
    hub.requests.clear()
    assert checksum(f"{NAME}@{hub.first}") == checksum(FIRST) and not hub.requests


def test_a_push_between_the_two_files_does_not_mix_them(hub):
    hub.on_download = lambda file: hub.push("lab/rain", SECOND)
    assert checksum(NAME) == checksum(FIRST)


@pytest.mark.parametrize("name", [NAME, f"{NAME}+local"])
def test_long_work_and_its_cluster_keep_to_one_commit(hub, name):
    (model,) = candidates(name, "cpu")
    hub.push("lab/rain", SECOND)
    hub.requests.clear()
    on_a_worker = pickle.loads(pickle.dumps(model))
    assert model.checksum == on_a_worker.checksum == checksum(FIRST) and not hub.requests
    assert model.name == name and bool(model.needs.history_hours) == name.endswith("+local")


@pytest.mark.slow
def test_kept_results_know_the_weights(hub, scene, tmp_path):
    def hindcast():
        made = npm.hindcast(scene, "2030-07-15T08:00", model=NAME, hours=1, output=tmp_path / "kept.zarr")
        return made.attrs["model_checksum"]

    forecast = npm.forecast(scene, model=NAME, hours=1)
    assert hindcast() == checksum(FIRST)
    hub.push("lab/rain", SECOND)
    assert hindcast() == checksum(SECOND)
    with pytest.raises(NowcastError, match="no longer has the weights"):
        credit_clouds(forecast, scene, Place.around("Reef", 62, -7))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf://lab/snow", "There is no model hf://lab/snow, or it is private"),
        ("hf://lab/private", "or it is private.*HF_TOKEN"),
        ("hf://lab/gated", "is gated"),
        ("hf://lab/rain@v9", "no such branch, tag or commit"),
        ("hf://lab/language", "needs the files model.json and model.safetensors"),
        ("hf://lab/a--b", "not a name that the Hugging Face Hub allows"),
        *((name, "not of the form hf://OWNER/NAME") for name in ("hf://rain", "hf:/lab/rain", f"{NAME}@")),
        *((name, "not of the form") for name in (f"{NAME}/model.json", f"{NAME}@../../main")),
        ("https://huggingface.co/lab/rain", "Give a model folder.* hf://OWNER/NAME"),
    ],
)
def test_a_model_that_cannot_be_had_is_named_with_the_cause(hub, tmp_path, name, message):
    (tmp_path / "config.json").write_text("{}")
    hub.push("lab/language", tmp_path)
    hub.push("lab/private", FIRST)
    hub.private.add("lab/private")
    hub.gated.add("lab/gated")
    with pytest.raises(NowcastError, match=message):
        npm.load_model(name)


@pytest.mark.parametrize("token", [f"{TOKEN}x", f"{TOKEN}\x0b1", f"{TOKEN}é"])
def test_a_private_model_needs_the_token_which_is_never_shown(hub, monkeypatch, caplog, token):
    hub.private.add("lab/rain")
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(NowcastError, match="token") as refusal:
        npm.load_model(NAME)
    assert TOKEN not in "".join(traceback.format_exception(refusal.value)) + caplog.text
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert checksum(NAME) == checksum(FIRST)


@pytest.mark.parametrize("how", ["down", "closed", "offline"])
def test_without_the_hub_a_cached_copy_serves_and_says_so(hub, monkeypatch, caplog, how):
    hub.push("lab/other", SECOND)
    npm.load_model(NAME)
    hub.is_down = how == "down"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", how == "offline")
    if how == "closed":
        hub.shutdown()
        hub.server_close()
    assert checksum(NAME) == checksum(FIRST) and f"cached commit {hub.first[:8]}" in caplog.text
    with pytest.raises(NowcastError, match="cannot be reached, and no whole copy is cached"):
        npm.load_model("hf://lab/other")


@pytest.mark.parametrize("stage", ["stage1", "stage2"])
def test_a_network_that_it_names_is_not_imported(hub, tmp_path, monkeypatch, stage):
    builders.installed(tmp_path, monkeypatch, "npm_workbench.networks", named="named_by_a_card:Network")
    (tmp_path / "site/named_by_a_card.py").write_text("Network = None")
    hub.push("lab/rain", edited(tmp_path / "model", **{stage: {"kind": "custom", "name": "named"}}))
    with pytest.raises(NowcastError, match=r"custom network.*hf download lab/rain"):
        npm.load_model(NAME)
    with pytest.raises(NowcastError, match="custom network"):
        npm.train("seasonal-demo", None, tmp_path / "tuned", start_from=NAME)
    assert "named_by_a_card" not in sys.modules and ("GET", "model.safetensors") not in hub.requests


def test_a_vast_card_is_not_downloaded(hub, monkeypatch):
    monkeypatch.setattr("npm.nowcasters.hub.MAX_CARD_BYTES", 1000)
    with pytest.raises(NowcastError, match="is larger than"):
        npm.load_model(NAME)
    assert hub.requests == [("HEAD", "model.json")]


@pytest.mark.slow
def test_a_case_a_study_and_the_pages_name_it(hub, tmp_path):
    hub.push("lab/wide", edited(tmp_path / "wide", channels=["ir105", "wv073"]))
    text = (SHIPPED_FOLDER / "simulated.yaml").read_text()
    for name in ("wide", "rain"):
        (tmp_path / f"{name}.yaml").write_text(f"{text}\nmodel: hf://lab/{name}+local\n")
    assert "wv073" in channels_of(load_case(tmp_path / "wide.yaml"))
    assert default_model(load_case(tmp_path / "rain.yaml")) == f"{NAME}+local"

    for catalogue in (Catalogue([tmp_path / "rain.yaml"]), Catalogue([], [f"{NAME}+local"])):
        assert catalogue.default_model(next(iter(catalogue.subjects.values()))) == f"{NAME}+local"
        catalogue.model(f"{NAME}+local")
        hub.requests.clear()
        catalogue.refresh()
        assert catalogue.model(f"{NAME}+local").card.checksum == checksum(FIRST) and not hub.requests

    (tmp_path / "study.yaml").write_text(f"recipes: [simvp]\nrivals: [{NAME}@main]")
    assert checksum(load_study(tmp_path / "study.yaml")[0].rivals[0]) == checksum(FIRST)


@pytest.mark.slow
def test_the_command_tunes_it_and_the_new_card_names_it(hub, tmp_path, nowcast_here, short_checks):
    hub.push("lab/rain", edited(tmp_path / "parent", licence="CC-BY-NC-4.0"))
    data = tiny.write_scene(tiny.simulated_days(3), tmp_path / "simulated.nc")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("extends: seasonal-demo\nsampling: {crop: 32, batch: 2}\nsplit: {test_share: 0}")
    nowcast_here(
        "train", recipe, "--from", f"{NAME}@main", "--steps", 1, "--data", data, "-o", tmp_path / "new"
    )
    assert npm.load_model(tmp_path / "new").card.parent == checksum(FIRST)
    card = ModelCard.load(tmp_path / "new/README.md")
    assert card.data.base_model == "lab/rain" and checksum(tmp_path / "new") in card.text
    assert card.data.license == "cc-by-nc-4.0"
    assert "simulated weather only" in card.text and str(tmp_path) not in card.content
