"""The `.nowcast` accessor. Values are read back from the colours that were drawn."""

import doctest

import cartopy.crs as ccrs
import geopandas
import geoviews as gv
import holoviews as hv
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from corners import ISSUED, NorthWest, scene_over
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

import npm
import workbench.xarray
from npm.geo.grid import Grid
from npm.support.errors import InputError, LimitError, OutputError
from workbench import figures
from workbench.display import scales

BASIN = geopandas.GeoDataFrame({"name": ["Komadugu"]}, geometry=[shapely.box(11, 1, 12, 2)], crs=4326)
WET, DRY = (10.5, 2.5), (13.5, 0.5)


@pytest.fixture(scope="module")
def scene():
    return scene_over((10, 0, 14, 3))


@pytest.fixture(scope="module")
def forecast(scene):
    return npm.forecast(scene, ISSUED, NorthWest())


@pytest.fixture(scope="module")
def past(scene):
    return npm.hindcast(scene, ISSUED, "2021-03-01T07:00", model=NorthWest(), hours=3)


def colour_at(axes, x, y):
    (image,) = axes.images
    left, right, bottom, top = image.get_extent()
    colours = np.asarray(image.get_array())
    up = (y - bottom) / (top - bottom)
    row = int(len(colours) * (up if image.origin == "lower" else 1 - up))
    return to_hex(colours[row, int(colours.shape[1] * (x - left) / (right - left))] / 255)


def colour_of(scale, value):
    return scale.colours[np.searchsorted(scale.bounds, value, "right") - 1]


def words_of(artist):
    return " ".join(text.get_text() for text in artist.findobj(Text))


def test_leads_go_across_with_what_was_observed_under_them(forecast, scene):
    first, second, seen, _ = forecast.nowcast.plot(leads=[1, 3], truth=scene).axes[:4]
    assert [colour_at(axes, *WET) for axes in (first, second)] == [
        colour_of(scales.RAIN, mm) for mm in (6, 8)
    ]
    assert colour_at(seen, *DRY) == colour_of(scales.RAIN, 3) and colour_at(seen, *WET) == "#ffffff"
    assert "+3 h · 08:00 UTC" in words_of(second) and "IMERG" in words_of(seen)


def test_a_total_is_set_beside_the_total_that_fell(forecast, scene):
    _, seen = forecast.nowcast.plot("total", leads=4, truth=scene, levels=[11.9, 12.1], cmap="brg").axes[:2]
    assert colour_at(seen, *DRY) == "#fe0100" and "05:00 to 09:00 UTC" in words_of(seen)  # the middle class


def test_the_axes_are_longitude_and_latitude_so_geopandas_lands_right(forecast):
    for figure in (
        forecast.nowcast.plot(leads=1, bbox=(10.5, 0.5, 13, 2.5)),
        figures.comparison_figure(forecast, None),
    ):
        axes = figure.axes[0]
        limits = axes.get_xlim()
        BASIN.boundary.plot(ax=axes)
        corner = axes.collections[-1].get_transform().transform((11, 1))
        assert corner == pytest.approx(ccrs.PlateCarree()._as_mpl_transform(axes).transform((11, 1)))
        assert axes.get_xlim() == limits and limits in [pytest.approx((10.5, 13)), pytest.approx((10, 14))]


def test_across_180_degrees_both_plain_and_cartopy_coordinates_land_right():
    axes = scene_over((178, 0, 182, 3)).nowcast.plot("imerg", times=ISSUED, overlay=(-179, 1)).axes[0]
    assert axes.get_xlim() == pytest.approx((178, 182)) and colour_at(axes, 181.5, 0.5) != "#ffffff"
    assert axes.projection.transform_point(-179, 1, ccrs.PlateCarree()) == pytest.approx((181, 1))
    assert axes.lines[-1].get_xydata() == pytest.approx(np.array([[181, 1]]))


def test_a_projected_field_is_drawn_in_degrees():
    grid = Grid(-95e3, -95e3, 1e4, 1e4, 20, 20, "+proj=lcc +lat_1=30 +lat_2=60 +lat_0=38 +lon_0=126")
    rain = xr.DataArray(np.zeros(grid.shape), grid.coords(), ("y", "x"), attrs={"units": "mm/h"})
    rain[-5:, :5] = 20
    axes = rain.nowcast.plot().axes[0]
    assert [colour_at(axes, *at) for at in ((125.2, 38.7), (126.8, 38.7))] == [
        colour_of(scales.RAIN, 20),
        "#ffffff",
    ]


@pytest.mark.parametrize(
    ("overlay", "dots", "has_outline"),
    [
        (BASIN.to_crs(32632), [], True),
        (shapely.LineString([(11, 1), (12, 2)]), [], True),
        ([BASIN.geometry, {"Kano": (13, 2)}], [[13, 2]], True),
        (pd.DataFrame({"Lat": [2, None], "Lon": [13, 11]}), [[13, 2]], False),
        (np.array([(13, 2), (11, 1)]), [[13, 2], [11, 1]], False),
    ],
)
def test_an_overlay_may_be_shapes_in_any_crs_or_points(forecast, overlay, dots, has_outline):
    axes = forecast.nowcast.plot(leads=1, overlay=overlay, ax=Figure().subplots()).axes[0]
    (areas,) = axes.findobj(lambda artist: artist.get_gid() == "areas")
    corners = [[*line.min(axis=0), *line.max(axis=0)] for line in areas.get_segments()]
    assert corners == ([pytest.approx([11, 1, 12, 2])] if has_outline else [])
    np.testing.assert_allclose(axes.lines[-1].get_xydata(), np.reshape(dots, (-1, 2)))


@pytest.mark.slow
def test_one_selected_lead_is_drawn(forecast, scene):
    one = forecast.sel(lead="3h")
    for figure in (
        one.nowcast.plot(truth=scene),
        one["rain"].nowcast.plot(),
        figures.forecast_figure(one, scene),
    ):
        assert colour_of(scales.RAIN, 8) in [
            colour_at(axes, *WET) for axes in figure.axes if axes.get_xlim()[0] > 9
        ]
    assert one.nowcast.explore().state.forecast().sizes["lead"] == 1


def test_a_series_has_its_leads_in_hours_however_it_is_plotted(forecast):
    series = forecast["rain"].sel(x=10.5, y=2.5, method="nearest")
    (line,) = series.nowcast.plot().axes[0].lines
    assert line.get_xydata().tolist() == [[hours, 5 + hours] for hours in range(1, 7)]
    assert series.nowcast.hvplot().range(0) == (1, 6)
    by_xarray, by_pandas = Figure().subplots(2)
    series.plot(ax=by_xarray)
    series.to_series().plot(ax=by_pandas)
    by_xarray.figure.draw_without_rendering()
    assert "3 h" in words_of(by_xarray.xaxis) and "e13" not in words_of(by_xarray)
    assert by_pandas.lines[0].get_xydata()[0, 0] == 3600e9


def test_a_difference_pairs_the_same_valid_time(forecast, scene):
    later = npm.forecast(scene, "2021-03-01T07:00", NorthWest(scale=1.25))
    _, other, change = forecast.nowcast.difference(later, leads=3).axes[:3]
    assert "+1 h · 08:00 UTC" in words_of(other)
    assert colour_at(change, *WET) == colour_of(scales.RAIN_CHANGE, 8 - 10)
    with pytest.raises(InputError, match="different hours"):
        forecast.nowcast.difference(later, "total")


def test_a_strip_has_each_forecast_for_one_hour_and_then_the_truth(past, scene):
    maps = past.nowcast.filmstrip("2021-03-01T09:00", truth=scene, levels=[8.5, 9.5], cmap="brg").axes[:3]
    assert [axes.texts[-2].get_text() for axes in maps] == ["Issued 06:00", "Issued 07:00", "IMERG"]
    assert [colour_at(axes, *WET) for axes in maps[:2]] == ["#fe0100"] * 2


def test_a_hovmoller_diagram_is_the_mean_across_the_band_and_shows_gaps(past, scene):
    said, seen = past.nowcast.hovmoller(leads=1, truth=scene, levels=[1.9, 2.1], cmap="brg").axes[:2]
    from_1970 = (pd.Timestamp("2021-03-01T06:00") - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert colour_at(said, 10.5, from_1970) == "#fe0100"  # 6 mm/h over a third of the latitudes
    assert (
        colour_at(said, 10.5, from_1970 + 1 / 24) == "#00ff00"
        and colour_at(seen, 13.5, from_1970) == "#0000ff"
    )
    (image,) = scene["imerg/rain"].drop_isel(time=4).nowcast.hovmoller(along="latitude").axes[0].images
    assert image.get_array().shape == (14, 30, 4) and np.flatnonzero(image.get_array()[:, 0, 3] == 0) == [4]


@pytest.mark.slow
def test_the_map_of_bias_shows_rain_that_was_forecast_where_none_fell(scene):
    scores = npm.verify(scene, [NorthWest()], hours=1, end=ISSUED, members=0)
    axes = scores.nowcast.plot("bias_map").axes[0]
    assert (colour_at(axes, *WET), colour_at(axes, *DRY)) == (scales.BIAS.colours[-1], scales.BIAS.colours[0])
    assert scores.nowcast.explore().label == "Skill"


def test_simulated_data_says_so_even_as_a_lone_array_under_the_users_title(storms):
    forecast = npm.forecast(storms, "2030-07-15T12:00", "gpi", hours=1)
    for array in (2 * forecast["total"], storms["imerg/rain"].isel(time=0)):
        assert "Mine (simulated)" in words_of(array.nowcast.plot(title="Mine"))
        assert "Mine (simulated)" in words_of(array.nowcast.plot(title="Mine", ax=Figure().subplots()))


def test_a_truth_with_no_rain_is_named_as_absent_and_foreign_axes_are_refused(forecast, scene):
    assert "Observed rain is absent" in words_of(
        forecast.nowcast.plot("total", truth=scene.drop_nodes("imerg"))
    )
    with pytest.raises(InputError, match="open_scene"):
        forecast.rename(y="lat", x="lon").nowcast.plot(leads=1)


def test_the_chance_of_a_total_is_the_share_of_the_members(forecast):
    wet = xr.DataArray([0, 1, 1, 1], dims="member") * forecast["total"]
    figure = forecast.assign(member_total=wet, member_rain=wet).nowcast.plot(exceed=30)
    assert colour_at(figure.axes[0], *WET) == colour_of(scales.CHANCE, 75) and "4 members" in words_of(figure)


@pytest.mark.slow
def test_a_figure_saves_as_pdf_with_real_text_and_as_svg(forecast, tmp_path):
    figure = forecast.nowcast.plot(leads=1, overlay=BASIN)
    pdf = figure.save(tmp_path / "rain.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and len(pdf) < 200_000
    assert "<image" in figure.save(tmp_path / "rain.svg").read_text()
    with pytest.raises(OutputError, match=r"\.pdf"):
        figure.save(tmp_path / "rain.docx")


@pytest.mark.slow
def test_hvplot_elements_hold_the_values_and_take_the_users_own_on_top(forecast):
    view = forecast.nowcast.hvplot(overlay=BASIN)
    image = view[3].get(0)
    assert isinstance(image, gv.Image) and image[WET] == 8
    drawn = hv.render(view * hv.Points([(13, 2)]) * gv.Points([(11, 1)]), backend="bokeh")
    *_, plain, geographic = (renderer.data_source.data for renderer in drawn.renderers)
    assert drawn.title.text.startswith("Forecast rain rate · +1 h")
    assert (drawn.x_range.start, drawn.x_range.end) == pytest.approx((10, 14), abs=0.01)
    assert [plain["x"][0], geographic["Longitude"][0]] == pytest.approx([13, 11])


@pytest.mark.slow
def test_explore_opens_a_hindcast_with_its_truth_and_places(past, scene):
    state = past.nowcast.explore(scene, time=ISSUED, overlay=[BASIN, WET], lead=2).state
    assert (state.issued, state.lead, len(state.subject.issue_times)) == (ISSUED, 2, 3)
    assert [mark.name for mark in state.marks()] == ["Komadugu", "Place"]
    assert np.nanmax(state.observed("imerg").values) == 3


@pytest.mark.slow
def test_the_example_of_each_method_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(workbench.xarray.accessor, extraglobs={"npm": npm})
    assert results.attempted and not results.failed


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"field": "snow"}, InputError, "Choose one of: rain"),
        ({"leads": 9}, InputError, "has 1, 2, 3, 4, 5, 6 hours"),
        ({"leads": "soon"}, InputError, "number of hours"),
        ({"colour": "red"}, InputError, "cannot be chosen by 'colour'"),
        ({"bbox": (0, 10, 3, 14)}, InputError, "covers 10,0,14,3"),
        ({"cmap": "rainy"}, InputError, "colour maps"),
        ({"levels": [5, 1]}, InputError, "rising"),
        ({"overlay": BASIN.set_crs(None, allow_override=True)}, InputError, "CRS"),
        ({"overlay": (2, 130)}, InputError, "in that order"),
        ({"truth": "imerg/"}, InputError, "npm.open_scene"),
        ({"leads": [1, 2], "ax": Figure().subplots()}, InputError, "2 maps"),
        ({"leads": [1] * 49}, LimitError, "49 maps"),
    ],
)
def test_a_bad_request_names_its_cause(forecast, options, error, cause):
    with pytest.raises(error, match=cause):
        forecast.nowcast.plot(**options)


def test_an_array_that_was_renamed_takes_its_own_name_and_colours_that_show_coasts(forecast):
    wet_hours = (forecast["mean_rain"] >= 1).sum("lead").rename("Wet hours").assign_attrs(units="h")
    for array in (wet_hours, forecast["rain"].max("lead").rename("Peak")):
        axes = array.nowcast.plot().axes[0]
        assert words_of(axes).count(array.name) == 1 and "No data" not in words_of(axes)
        assert min(to_rgb(colour_at(axes, *DRY))) > 0.8


def test_an_estimate_is_drawn_as_its_total_beside_what_fell_in_the_same_hours(scene):
    figure = npm.estimate(scene, "2021-03-01T05:00", "2021-03-01T09:00", model="gpi").nowcast.plot(
        truth=scene
    )
    assert "Estimated total" in words_of(figure) and "Issued" not in words_of(figure)
    assert colour_at(figure.axes[1], *DRY) == colour_of(scales.TOTAL, 12)
