"""The pages and their parts, driven through the state with no browser."""

import gc
import socket
import weakref
import zlib

import numpy as np
import pandas as pd
import panel as pn
import pytest
import xarray as xr
from bokeh.models import Slider

import npm
from npm.geo.grid import Box, Grid
from npm.nowcasters.protocol import Needs
from npm.support.errors import InputError
from npm.verification.files import save_scores
from workbench import day_swap, figures, layers
from workbench.cache import BoundedCache
from workbench.catalogue import Catalogue
from workbench.comparison import case_scores, pooled
from workbench.display import geography, scales
from workbench.display.charts.chart import Chart, Line
from workbench.display.overlays import overlays
from workbench.player.frames import pack_layers
from workbench.player.frames import pooled as pooled_codes
from workbench.state import State
from workbench.views import Compare, DaySwap, Explorer, Skill
from workbench.views.plots import chart_card

ISSUED = "2030-07-15T12:00"
KOREA = Grid(
    -449e3, -449e3, 1e4, 1e4, 80, 90, "+proj=lcc +lat_1=30 +lat_2=60 +lat_0=38 +lon_0=126 +ellps=WGS84"
)
FIJI = Grid.covering(Box(176, -20, 183, -15), 0.1)


def text_of(section):
    return " ".join(pane.object for pane in section.box.select(pn.pane.HTML))


def player_of(section):
    return section.box.select(pn.pane.Bokeh)[0].object


@pytest.fixture(scope="module")
def forecast(storms):
    return npm.forecast(storms, ISSUED, "advection")


@pytest.mark.parametrize("scale", [scales.RAIN, scales.TOTAL, scales.CHANCE, scales.RAIN_CHANGE])
def test_a_value_on_a_bound_takes_the_colour_above_it_and_missing_is_unlike_any(scale):
    inner = np.array(scale.bounds[1:-1], "f4")
    colours = scale.palette()[scale.encode(np.array([inner - 1e-3, inner + 1e-6, inner + 1e-2]))]
    assert (colours[1] == colours[2]).all() and (colours[0] != colours[1]).any(axis=1).all()
    codes = scale.encode(np.array([np.nan, 0, 1e6], "f4"))
    assert scale.palette()[codes][:, 3].tolist() == [0, 255, 255] and scale.readings()[codes[0]] == "no data"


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
    (frames,) = pack_layers([layers.Layer("", scales.RAIN, noise, ["", ""])], 0, max_bytes=3000)
    assert frames.pooling > 1 and sum(blob.size for blob in frames.packed) <= 3000
    assert max(zlib.decompress(frames.packed[0])) == scales.RAIN.encode(noise[0]).max()


def test_the_cache_computes_once_and_stays_within_its_bound():
    cache, runs = BoundedCache(max_bytes=250), []
    for key in "ababcab":
        cache.get(key, lambda key=key: runs.append(key) or np.zeros(100, "u1"))
    assert runs == list("abcab") and cache.nbytes == 200


@pytest.mark.parametrize(("grid", "shore"), [(KOREA, (126.6, 37.47)), (FIJI, (-179.85, -16.8))])
def test_coasts_fall_in_place_on_a_projected_grid_and_across_180_degrees(grid, shore):
    coasts = overlays(grid).coasts
    assert np.nanmin(np.hypot(*(coasts - geography.to_map(grid, *shore)).T)) < grid.dx
    assert np.nanmax(np.hypot(*np.diff(coasts, axis=0).T)) < 6 * grid.dx


@pytest.mark.parametrize("grid", [KOREA, FIJI])
def test_pages_and_figures_draw_on_such_grids(grid):
    times = pd.date_range(end=ISSUED, periods=6, freq="h")
    cloud = np.broadcast_to(np.where(np.arange(grid.nx) < 20, 200, 290).astype("f4"), (6, *grid.shape))
    scene = xr.DataTree.from_dict(
        {"images": xr.Dataset({"ir105": (("time", "y", "x"), cloud)}, {"time": times, **grid.coords()})}
    )
    page = Explorer(State(Catalogue([scene], ["gpi"])))
    assert "18.0 mm" in text_of(page.point) and "error" not in text_of(page.maps)
    assert figures.forecast_figure(page.state.forecast()).png().startswith(b"\x89PNG")


def test_outcomes_and_scores_agree_with_verify(storms, forecast):
    ours = case_scores({"advection": forecast}, storms["imerg"].to_dataset()["rain"])
    theirs = npm.verify(storms, ["advection"], "imerg", start=ISSUED, end=ISSUED)
    np.testing.assert_allclose(ours["csi"], theirs["csi"].values.ravel())
    outcomes = layers.outcome_layer(
        layers.rain_layer(forecast), layers.observed_layer(forecast, storms, "imerg"), 4
    )
    hits, misses, false_alarms = ((outcomes.values[6:] == code).sum() for code in (1, 2, 3))
    assert (
        hits == theirs["hits"].sel(threshold=4).sum() > 0
        and misses == theirs["misses"].sel(threshold=4).sum()
    )
    assert pooled(ours, 4)["far"].item() == pytest.approx(false_alarms / (hits + false_alarms))


def test_a_link_holds_every_choice_and_nonsense_in_it_is_ignored():
    chosen = State(
        case="simulated", lead=-2.0, threshold=4.0, point="64.5,-4", day_b="2031-01-02", field="total"
    )
    reopened = State()
    reopened.read_query(dict(pair.split("=") for pair in chosen.query().split("&")))
    assert reopened.choices() == chosen.choices()
    reopened.read_query({"lead": "nan", "threshold": "3", "catalogue": "x", "name": "x", "zoom": "5,1,0,inf"})
    assert (reopened.lead, reopened.threshold, reopened.extent) == (-2, 4, None)


def test_a_model_folder_cannot_be_named_unless_the_server_offers_it():
    folder = str(npm.nowcasters.registry.SHIPPED["npm"])
    with pytest.raises(InputError, match="There is no model"):
        State(case="simulated", model=folder).forecast()
    assert State(Catalogue(models=[folder]), case="simulated").model_name == "starter"


def test_python_can_move_the_timeline_and_the_browser_does_so_without_a_rebuild():
    page = Explorer(case="simulated", model="gpi")
    player = player_of(page.maps)
    page.state.report(lead=1.0)
    assert player_of(page.maps) is player
    page.state.lead = -5.0
    assert player_of(page.maps).select_one({"type": Slider}).value == 0


def test_a_saved_forecast_is_shown_as_saved_beside_truth_from_other_files(storms, forecast, tmp_path):
    npm.save_forecast(
        forecast.assign(rain=forecast["rain"] * 0 + 2).drop_vars("past_rain"), tmp_path / "mine.nc"
    )
    storms["radar"].to_dataset().assign_attrs(source="radar").to_netcdf(tmp_path / "radar.nc")
    state = State(Catalogue([tmp_path / "mine.nc", tmp_path / "radar.nc"]))
    assert "12.0 mm" in text_of(Explorer(state).point)
    scores = text_of(Compare(state).scores)
    assert all(name in scores for name in ("against Radar", "advection, as saved", "persistence"))


def test_the_skill_page_opens_saved_scores_and_marks_them(storms, tmp_path):
    save_scores(
        npm.verify(storms, ["gpi", "observed-persistence"], start=ISSUED, end=ISSUED), tmp_path / "ours.nc"
    )
    text = text_of(Skill(State(Catalogue([tmp_path / "ours.nc"]))).charts)
    assert all(
        words in text for words in ("Simulated data", "(reference)", "None of these models gives chances")
    )


def test_a_second_model_on_another_grid_and_clock_takes_a_panel(storms):
    class Fine:
        needs = Needs(resolution=0.05, step_minutes=30, frames=2, required=2)

        def forecast(self, past, leads):
            return xr.Dataset(
                {"rain": (("lead", "y", "x"), np.ones((len(leads), *past["ir105"].shape[1:]), "f4"))}
            )

    page = Compare(State(Catalogue([storms], ["gpi", Fine()], time=ISSUED), second="Fine"))
    assert "Fine" in text_of(page.scores) and len(list(player_of(page.maps).select({"name": "map"}))) == 5


def test_the_day_swap_gives_way_to_the_demo_unless_the_model_has_seen_a_year():
    assert day_swap.shows_demo(State(case="simulated")) and day_swap.shows_demo(
        State(case="simulated", model="gpi")
    )
    assert not day_swap.shows_demo(State(case="simulated", model="seasonal-demo"))
    assert [f"{day:%F}" for day in day_swap.dates(State(case="simulated"))] == ["2030-07-15", "2031-01-15"]
    assert "no day or hour embedding" in text_of(
        DaySwap(case="simulated", model="gpi", weather="chosen").maps
    )


def test_a_busy_port_gets_a_message(nowcast, storms, forecast, tmp_path):
    npm.save_forecast(forecast, tmp_path / "mine.nc")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        result = nowcast("serve", tmp_path / "mine.nc", "--port", busy.getsockname()[1])
    assert result.returncode == 1 and "--port" in result.stderr and "Traceback" not in result.stderr


def test_a_chart_that_is_no_longer_shown_is_freed():
    card = chart_card(Chart("ours", [Line("a", [1, 2], [3, 4], "red")]), "100px")
    plot = weakref.ref(card.select(pn.pane.Bokeh)[0].object)
    del card
    gc.collect()
    assert plot() is None
