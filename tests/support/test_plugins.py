"""The package in plugin_package/ adds a reader, a stage 2, a loss and a page, by its entry points alone."""

import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import panel as pn
import pytest
import tiny

import npm
from npm.support import plugins
from workbench import views
from workbench.catalogue import Catalogue
from workbench.state import State

pytestmark = pytest.mark.slow

PACKAGE = Path(__file__).parents[1] / "plugin_package"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Leave what pip would: the code on the path, and the entry points in a dist-info folder."""
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    record = tmp_path / "site" / "outside_additions-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: 1\n")
    sections = [
        "\n".join([f"[{group}]", *(f"{name} = {target}" for name, target in offered.items())])
        for group, offered in project["entry-points"].items()
    ]
    (record / "entry_points.txt").write_text("\n".join(sections))
    monkeypatch.setattr(sys, "path", [str(record.parent), str(PACKAGE), *sys.path])
    monkeypatch.setattr(plugins, "_defined", {})


def test_an_outside_package_adds_a_reader_a_stage_2_a_loss_and_a_page(installed, tmp_path):
    simulated = tiny.simulated_days(3)
    images, path = simulated["images/ir105"], tmp_path / "simulated.npz"
    axes = {"time": images["time"], "lat": images["y"], "lon": images["x"]}
    np.savez(path, celsius=images - 273.15, rain=simulated["imerg/rain"], **axes)

    scene = npm.open_scene(path)
    np.testing.assert_allclose(scene["images/ir105"], images, atol=0.001)

    model = {"channels": ["ir105"], "stage2": {"kind": "custom", "name": "lookup"}}
    recipe = tiny.paper(2, truth=None, model=model, stage2_schedule={"steps": 40, "learning_rate": 0.05})
    folder = npm.train(recipe.changed(losses={"absolute": 1}), scene, tmp_path / "model", progress=False)
    assert pd.read_csv(folder / "training/log.csv")["loss_absolute_images"].max() > 0
    assert type(npm.load_model(folder).runner.members[0].stage2).__module__ == "outside_additions.network"
    estimate = npm.forecast(scene, model=folder)["past_rain"].values.ravel()
    assert np.corrcoef(estimate, images.values[-6:].ravel())[0, 1] < -0.8

    state = State(Catalogue([path]))
    shown = [pane.object for pane in views.pages()["peak"](state).layout.select(pn.pane.Str)]
    assert f"Peak: {state.forecast()['total'].max().item():.1f} mm" in shown
