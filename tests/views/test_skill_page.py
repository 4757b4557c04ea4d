"""The Skill page's views of where and when a model fails, and how it copes with many models."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from bokeh.models import ColumnDataSource
from corners import ISSUED, NorthWest, scene_over
from valley import download, markup_of, text_of

import npm
from npm.totals import Place
from workbench import figures
from workbench.catalogue import Catalogue
from workbench.display.charts import skill
from workbench.display.charts.breakdowns import breakdown_charts
from workbench.player.charts import chart_grid
from workbench.state import State
from workbench.views import Skill

AREAS = [Place.around("North-west", 10.5, 2.5, 30), Place.around("South-east", 13.5, 0.5, 30)]


@pytest.fixture(scope="module")
def scores():
    """It is forecast in the north-west, where it also falls, and missed in the south-east."""
    scene = scene_over((10, 0, 14, 3))
    scene["imerg/rain"].values[:, -10:, :10] = 3
    return npm.verify(scene, [NorthWest()], hours=2, end=ISSUED + pd.Timedelta("1h"), areas=AREAS, members=0)


@pytest.fixture(scope="module")
def many(scores):
    """Seventeen models, each better than the one before."""
    names = [f"run-{number}" for number in range(17)]
    copies = scores.isel(model=[0] * 17).assign_coords(model=names)
    better = copies["model"].copy(data=np.linspace(0.2, 1, 17))
    return copies.assign(mean_csi=copies["mean_csi"] * better, csi=copies["csi"] * better)


def test_the_breakdowns_give_each_region_its_score_and_only_hours_that_every_lead_reaches(scores):
    (by_hour, _, by_region), (_, _, bias_by_region) = breakdown_charts(scores)
    assert [name for _, name in by_region.ticks] == ["North-west", "South-east"]
    assert by_region.lines[0].y.tolist() == bias_by_region.lines[0].y.tolist() == [1, 0]
    assert np.flatnonzero(np.isfinite(by_hour.lines[0].y)).tolist() == [
        7
    ]  # 07:00 UTC, at 10 to 14 degrees east


@pytest.mark.slow
def test_of_many_models_the_best_and_the_chosen_stand_out(many):
    by_lead, by_month, *_ = skill.skill_charts(skill.picked_out(many, "run-2"))
    coloured = ["run-2", "run-13", "run-14", "run-15", "run-16"]
    assert [line.name for line in by_lead.drawn if not line.faint] == coloured and len(by_lead.drawn) == 17
    assert [line.name for line in by_month.drawn] == coloured
    (legend,) = figures.lead_figure(many, model="run-2").legends
    assert [text.get_text() for text in legend.get_texts()] == [*coloured, "The other models"]


@pytest.mark.slow
def test_each_dot_on_the_page_has_the_colour_of_its_line(many):
    by_lead, *_ = skill.skill_charts(skill.picked_out(many))
    sources = chart_grid([by_lead], 1, 200).select({"type": ColumnDataSource})
    (dots,) = [source.data for source in sources if "reading" in source.data]
    drawn = {
        (reading.split()[0], colour) for reading, colour in zip(dots["reading"], dots["colour"], strict=True)
    }
    assert drawn == {(line.name, line.colour) for line in by_lead.lines}


def test_a_flattered_model_is_marked_and_is_never_the_best(many):
    marked = many.assign_coords(flattered=many["model"] == "run-16")
    assert skill.best_first(marked)[0] == skill.best_first(many.drop_vars("flattered"))[1] == "run-15"
    assert list(skill.models_of(marked))[-1].label == "run-16 (flattered)"


@pytest.mark.slow
def test_the_page_ranks_many_models_and_draws_the_breakdowns_and_the_maps(many):
    page = Skill(State(Catalogue([many])), topic="where")
    assert re.findall(r"</i>(run-\d+)", markup_of(page.charts))[:2] == ["run-16", "run-15"]
    assert all(title in text_of(page.charts) for title in ("by local hour", "land and sea", "by region"))
    page.state.param.update(topic="maps", scored="run-2", threshold=4)
    assert all(title in text_of(page.charts) for title in ("CSI at 4 mm/h", "Volume bias", "run-2"))
    assert "maps.nc" in zipfile.ZipFile(io.BytesIO(download(page, "Data")[1])).namelist()
    assert download(page, "Figure")[1].startswith(b"\x89PNG")
