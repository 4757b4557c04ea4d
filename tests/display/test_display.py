"""Colour scales, frames, coasts, places and charts: what figures and pages are made of."""

import gc
import weakref
import zlib

import numpy as np
import pytest
import shapely
from bokeh.models import HoverTool, Plot
from grids import FIJI, KOREA

from npm.geo.grid import Grid
from npm.totals import Place
from workbench.display import geography, marks, scales
from workbench.display.charts.chart import Chart, Line
from workbench.display.marks import Mark
from workbench.display.overlays import overlays
from workbench.fields.layer import Layer
from workbench.player.charts import chart_grid
from workbench.player.frames import pack_layers
from workbench.player.frames import pooled as pooled_codes


@pytest.mark.parametrize("scale", [scales.RAIN, scales.TOTAL, scales.CHANCE, scales.RAIN_CHANGE])
def test_a_value_on_a_bound_takes_the_colour_above_it_and_missing_is_unlike_any(scale):
    inner = np.array(scale.bounds[1:-1], "f4")
    colours = scale.palette()[scale.encode(np.array([inner - 1e-3, inner + 1e-6, inner + 1e-2]))]
    assert (colours[1] == colours[2]).all() and (colours[0] != colours[1]).any(axis=1).all()
    codes = scale.encode(np.array([np.nan, 0, 1e6], "f4"))
    assert scale.palette()[codes][:, 3].tolist() == [0, 255, 255] and scale.readings()[codes[0]] == "no data"


@pytest.mark.slow
def test_the_pointer_reads_rain_to_two_percent_and_clouds_to_a_kelvin():
    for scale, values, error in (
        (scales.RAIN, np.geomspace(0.5, 127, 200), lambda v: 0.02 * v + 0.051),
        (scales.INFRARED, np.linspace(181, 319, 200), lambda v: 1),
    ):
        read = [float(scale.readings()[code].split()[0]) for code in scale.encode(values.astype("f4"))]
        assert (np.abs(read - values) <= error(values)).all()


def test_the_rain_scale_only_darkens():
    lightness = scales.RAIN.palette()[:-1, :3] @ [0.2126, 0.7152, 0.0722]
    assert (np.diff(lightness) <= 0).all()


def test_frames_past_the_limit_are_pooled_and_keep_their_peaks():
    codes = np.array([[1, 9, 255], [255, 3, 255]], "u1")
    assert pooled_codes(codes, 2, coldest=False).tolist() == [[9, 255]]
    assert pooled_codes(codes, 2, coldest=True).tolist() == [[1, 255]]
    noise = np.random.default_rng(0).uniform(0, 30, (2, 90, 70)).astype("f4")
    (frames,) = pack_layers(
        [Layer("", scales.RAIN, noise, ["", ""])], Grid(0, 0, 0.1, 0.1, 70, 90), 3000
    ).layers
    assert frames.pooling > 1 and sum(blob.size for blob in frames.packed) <= 3000
    assert max(zlib.decompress(frames.packed[0])) == scales.RAIN.encode(noise[0]).max()


@pytest.mark.parametrize(("grid", "shore"), [(KOREA, (126.6, 37.47)), (FIJI, (-179.85, -16.8))])
def test_coasts_fall_in_place_on_a_projected_grid_and_across_180_degrees(grid, shore):
    coasts = overlays(grid).coasts
    assert np.nanmin(np.hypot(*(coasts - geography.to_map(grid, *shore)).T)) < grid.dx
    assert np.nanmax(np.hypot(*np.diff(coasts, axis=0).T)) < 6 * grid.dx


def test_a_click_means_the_nearest_town_or_else_the_smallest_basin_even_across_180_degrees():
    town = Mark.around("Town", -179.5, -17, 25)
    wide, narrow = (
        Mark.of(Place(name, shapely.box(-180, -19, east, -16)))
        for name, east in (("Wide", -177), ("Narrow", -179))
    )
    places = [wide, narrow, town, Mark.around("Far away", 10, 50)]
    picked = [marks.mark_at(places, FIJI, x, -17, 0.2) for x in (180.6, 180.9, 182, 178)]
    assert picked == [town, narrow, wide, None]
    assert marks.visible(places, FIJI) == places[:3]
    outline = marks.outlines([narrow], FIJI)
    assert (np.nanmin(outline[:, 0]), np.nanmax(outline[:, 0])) == pytest.approx((180, 181))


def test_an_unseen_rim_keeps_its_hole():
    rim = np.pad(np.zeros((46, 66), bool), 2, constant_values=True)
    ((outer, hole),) = geography.patches(rim, FIJI)
    assert shapely.Polygon(outer, [hole]).area == pytest.approx(rim.sum() * 0.01, rel=0.15)


@pytest.mark.parametrize("bars", [False, True])
def test_the_pointer_reads_every_point_of_a_chart(bars):
    line = Line(
        "Ours", [0, 1, 2], [3, np.nan, 4.25], "red", interval=None if bars else np.array([[1, 5]] * 3)
    )
    (hover,) = chart_grid([Chart("", [line], bars=bars)], 1, 100).select({"type": HoverTool})
    (renderer,) = hover.renderers
    likely = "" if bars else " (1 to 5)"
    assert "@reading" in hover.tooltips.replace("{", "").replace("}", "")
    points = renderer.data_source.data
    readings = dict(zip(points["value"], points["reading"], strict=True))
    assert readings == {3: f"Ours 3{likely}", 4.25: f"Ours 4.25{likely}"}


@pytest.mark.slow
def test_a_chart_that_is_no_longer_shown_is_freed():
    grid = chart_grid([Chart("ours", [Line("a", [1, 2], [3, 4], "red")])], 1, 100)
    plot = weakref.ref(grid.select_one({"type": Plot}))
    grid = chart_grid(
        [Chart("the next", [Line("a", [1, 2], [3, 4], "red")])], 1, 100
    )  # HoloViews keeps its last
    gc.collect()
    assert plot() is None
