"""Every command and snippet of the manual that needs no network, run as it is typed, a page at a time.

The files that the manual names are small simulated ones. Only what would take hours is cut short: each
recipe and study is shrunk, and a server stops once it listens.
"""

import re
import shlex
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import papermill.cli
import pytest
import shapely
import tiny
import yaml
from click.testing import CliRunner
from weather_runs import write_cf_run

import npm
from npm.geo.grid import Box, Grid
from npm.studies.study import load_study
from npm.training import recipe
from npm.verification.files import save_scores

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("docs/guides/*.md")])
BLOCK = re.compile(r"^```(sh|bash|python|yaml)\n(.*?)^```", re.M | re.S)
REAL_CASES = "west-africa-2016|south-america-2019|texas-2025|north-korea-2024|papua-new-guinea-2024"
NEEDS_A_SERVICE = re.compile(
    rf"nowcast fetch|--source |--model gfs|hf://|npm\.fetch\.fetch|{REAL_CASES}|(nowcast |npm\.)adapt(?!.*plan)"
    r"|nowcast (doctor|follow|serve out/)"  # they try the services, or run until they are stopped
    r"|nowcast study paper"  # it needs the authors' data; tests/studies/test_paper.py runs it on a built folder
)
# They install, or start another program's server or a cluster's job.
OTHER_PROGRAMS = {"make", "source", "pip", "conda", "jupyter", "panel", "torchrun", "srun", "hf"}
CORPUS_DAYS = ("20160801", "20160802", "20160803", "20160804")
BOX = (10, 9, 16, 14)


def blocks_of(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    scene = npm.simulate("2016-08-04T06:00", 18.5, bbox=BOX, step_minutes=30).load()
    for name, child in (("images", "images"), ("imerg", "imerg"), ("radar", "radar")):
        (folder / name).mkdir()
        fields = scene[child].to_dataset().drop_encoding().drop_vars(["crs", "period"], errors="ignore")
        fields = fields.rename(y="lat", x="lon").assign_attrs(simulated=1, source=f"simulated {child}")
        fields.to_netcdf(folder / name / f"{name}.nc")
    (folder / "corpus").mkdir()
    days = npm.simulate(CORPUS_DAYS[0], 24 * len(CORPUS_DAYS), bbox=(10, 9, 14, 13), step_minutes=60).load()
    for day in CORPUS_DAYS:
        tiny.write_scene(days.sel(time=day), folder / "corpus" / f"west-africa_{day}.nc")

    npm.save_forecast(npm.forecast(scene, "2016-08-04T17:00"), folder / "forecast.nc")
    save_scores(npm.verify(scene, ["npm", "persistence"], start="2016-08-04T17:00"), folder / "scores.nc")
    theirs = Grid.covering(Box.parse(BOX), 0.25)
    write_cf_run(folder / "theirs.nc", "2016-08-04T12:00", np.ones((9, *theirs.shape)), theirs, simulated=1)
    shapes = [shapely.box(11, 10, 13, 12), shapely.box(13, 11, 15, 13)]
    geopandas.GeoDataFrame({"name": ["West", "East"]}, geometry=shapes, crs=4326).to_file(
        folder / "basins.gpkg"
    )
    gauges = pd.DataFrame(
        {"station": ["Here", "There"], "latitude": [11.85, 10.5], "longitude": [13.15, 12.0]}
    )
    gauges.to_csv(folder / "gauges.csv", index=False)
    hours = pd.DataFrame({"time": pd.date_range("2016-08-04", periods=48, freq="h"), "rain_mm": [0, 3] * 24})
    gauges.merge(hours, how="cross").to_csv(folder / "readings.csv", index=False)
    return folder


@pytest.fixture
def cut_short(monkeypatch, short_checks):
    def shrunk(*arguments):
        settings = real_settings(*arguments)
        for name in ("schedule", "stage2_schedule", "fine_tune"):
            settings[name] = {**settings[name], "steps": 1}
        for name in ("sampling", "stage2_sampling"):
            settings[name] = {**settings[name], "crop": 32, "batch": 2}
        return {**settings, "distillation": {"teachers": 0}}

    def first_and_last_runs(*arguments):
        """tests/studies/test_paper.py trains every kind of network."""
        study, runs = load_study(*arguments)
        return study, runs[:1] + runs[1:][-1:]

    real_settings = recipe._settings
    monkeypatch.setattr("npm.studies.run.load_study", first_and_last_runs)
    monkeypatch.setattr(recipe, "_settings", shrunk)
    monkeypatch.setattr("npm.studies.training.steps_within", lambda *arguments: {"schedule": 1})
    monkeypatch.setattr("tornado.platform.asyncio.BaseAsyncIOLoop.start", lambda loop: None)


def commands_in(block):
    lines = [line for line in block.replace("\\\n", " ").splitlines() if not NEEDS_A_SERVICE.search(line)]
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def expanded(words):
    return [
        found for word in words for found in (sorted(map(str, Path().glob(word))) if "*" in word else [word])
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.stem)
def test_a_page_runs_as_it_is_typed(page, files, tmp_path, monkeypatch, nowcast_here, no_services, cut_short):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    # A study finds the corpus by itself. The real cases must not take its simulated days for theirs.
    has_study = "nowcast study" in page.read_text(encoding="utf-8")
    monkeypatch.setenv("NOWCAST_DATA", str(Path.cwd()) if has_study else "")
    names = {}
    for language, block in blocks_of(page):
        if language == "yaml":
            assert yaml.safe_load(block)
            if named := re.match(r"# (\S+\.yaml)\n", block):
                Path(named[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            code = compile(block, page.name, "exec")
            if not NEEDS_A_SERVICE.search(block):
                exec(code, names)
        else:
            for program, *words in commands_in(block):
                if program == "nowcast":
                    nowcast_here(*expanded(words))
                elif program == "papermill":
                    assert (
                        CliRunner().invoke(papermill.cli.papermill, words, catch_exceptions=False).exit_code
                        == 0
                    )
                else:
                    assert program in OTHER_PROGRAMS
