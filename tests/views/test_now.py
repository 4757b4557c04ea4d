"""The Now page with no browser."""

import gc
import io
import weakref
from urllib.parse import parse_qsl

import pandas as pd
import pytest
import shapely
from browsing import free_port
from incoming import BBOX, HOUR, NOON, PLACES, Reads, at
from valley import Hedges, Warns, download, text_of, titles_of, widget

from npm.follow import Publisher, WarningLevel
from npm.geo.grid import Box
from npm.support.errors import LimitError
from npm.totals import Place
from workbench.catalogue import Catalogue
from workbench.live import FolderFeed, Follower, Watch
from workbench.state import State
from workbench.views import Explorer, Now, freshness
from workbench.views.picker import AreaPicker

pytestmark = pytest.mark.usefixtures("clock")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("time", "said"),
    [
        ("05:12", 'role="status"><b>Current.</b> The image of 2030-01-01 05:00 UTC is 12 minutes old'),
        ("06:40", "Current."),
        ("06:41", 'role="alert"><b>Stale. The image of 2030-01-01 05:00 UTC is 101 minutes old'),
        ("02:00", "is dated 3.0 hours after this computer"),
    ],
)
def test_the_banner_gives_the_age_and_is_loud_when_it_is_wrong(time, said, arrive, clock):
    follower = Follower(FolderFeed([arrive(5)]), Warns())
    follower.update()
    clock(f"2030-01-01T{time}")
    assert said in freshness.banner(follower.status)


def test_drawn_boxes_are_shared_limited_and_dropped_when_unwatched(monkeypatch):
    areas = Watch(model="gpi")
    boxes = [Box(120 + shift, 30, 125 + shift, 35) for shift in range(4)]
    followers = [areas.follower(box, start=False) for box in boxes[:3]]
    assert areas.follower(boxes[0], start=False) is followers[0] and areas.follower() is None
    with pytest.raises(LimitError, match="already follows 3"):
        areas.follower(boxes[3], start=False)
    with pytest.raises(LimitError, match="31 by 5 degrees"):
        areas.follower(Box(100, 30, 131, 35), start=False)
    monkeypatch.setattr("workbench.live.CLOSED_SECONDS", 0)
    assert areas.follower(boxes[3], start=False) and areas.existing(boxes[0]) is None


@pytest.mark.slow
def test_the_picker_names_the_satellite_or_why_there_is_none():
    chosen = []
    picker = AreaPicker(Watch(), chosen.append)
    for edges, said in (("100,0,140,10", "40 by 10"), ("<i>", "&lt;i&gt;"), ("175,-20,-175,-12", "himawari")):
        picker.edges.value = edges
        assert said in picker.verdict.object and picker.button.disabled == (said != "himawari")
    picker.button.clicks += 1
    assert chosen == [Box(175, -20, 185, -12)]


@pytest.mark.slow
def test_the_page_ranks_flags_and_offers_the_districts_and_moves_on_once_for_all_tabs(arrive):
    runs = []

    class WetterInTheWest(Hedges):
        """As `Hedges` in the west. In the middle only one member rains, and in the east none."""

        def forecast(self, past, leads):
            runs.append(past.indexes["time"][-1].hour)
            output = super().forecast(past, leads)
            output["member_rain"][1:, :, :, 4:] = 0
            output["member_rain"][..., 7:] = 0
            return output

    wests = {"East": 10.7, "=Middle<i>": 10.4, "West": 10.0, "Far": 50}
    places = [Place(name, shapely.box(west, 0.2, west + 0.3, 0.8)) for name, west in wests.items()]
    catalogue = Catalogue([arrive(5)], [WetterInTheWest()], places=places)
    from_another_case = {"time": "2016-08-04T17:00", "place": "Maiduguri", "point": (13, 12)}
    page = Now(State(catalogue), amount=15, zoom=(10.1, 10.6, 0.1, 0.6), **from_another_case)
    assert "1 West 50% 9.0 0.0 to 18.0 2 =Middle&lt;i&gt; 10% 1.8" in text_of(page.ranking)
    assert "beyond the images or in a hole: Far." in text_of(page.ranking) and page.state.place == "West"
    page.ranking.content.pressed = 1
    assert page.state.place == "=Middle<i>" and "1.8 mm" in text_of(page.point)
    flags = page.maps.content.player.shared.flags.data
    assert dict(zip(flags["rank"], flags["x"].round(2), strict=True)) == {"1": 10.15, "2": 10.55}

    first = weakref.ref(page.state.forecast())
    arrive(6)
    page.follow()
    other = Now(State(catalogue))
    assert runs == [5, 6] and other.state.catalogue is page.state.catalogue
    assert "from 06:00 UTC" in text_of(page.ranking) and "Issued 2030-01-01 06:00" in text_of(page.maps)
    assert page.maps.content.player.shared.x_range.end == 10.6
    name, content = download(page, "Table")
    table = pd.read_csv(io.BytesIO(content))
    assert name == "now_WetterInTheWest_20300101T0600Z_districts.csv"
    assert table[["rank", "name", "chance_15mm"]].values.tolist()[:3] == [
        [1, "West", 0.6],
        [2, "'=Middle<i>", 0.1],
        [3, "East", 0],
    ]
    assert table["name"][3] == "Far" and table.loc[3, ["rank", "rain_mm", "chance_15mm"]].isna().all()
    gc.collect()
    assert first() is None


@pytest.mark.slow
def test_with_no_area_the_page_offers_the_map_and_downloads_nothing_until_one_is_chosen(services, korea):
    page = Now(State(Catalogue(models=["gpi"], truth="none")))
    assert "Choose an area" in page.banner.object and not services.requests
    korea.publish_inputs(services, NOON)
    widget(page, "West, south, east, north").value = BBOX
    widget(page, "Follow this box").clicks += 1
    assert "Current" in page.banner.object and "18.0 mm" in text_of(page.point)
    assert "--truth is none" in text_of(page.last_day)
    page.state.box = (0, 0, 90, 10)
    assert "90 by 10 degrees" in page.banner.object and not page._forecast_controls[1].visible


@pytest.mark.slow
def test_from_a_folder_with_late_rain_the_explorer_opens_the_same_forecast(arrive):
    for hour in range(7):
        folder = arrive(hour, cold=10 * hour, rain=hour < 3)
    catalogue = Catalogue([folder], [Reads()])
    now, linked = Now(State(catalogue), maps=["member"]), State(catalogue)
    assert titles_of(now) == ["Member 1"] and State(catalogue).issued == at(0)
    linked.read_query(dict(parse_qsl(now.state.query())))
    explorer = Explorer(linked)
    assert explorer.state.issued == at(6) and explorer.state.forecast() is now.state.forecast()
    explorer.state.choose_case("files-1")
    assert explorer.state.issued == at(0) and not explorer.maps.error
    assert Explorer(State(Catalogue([folder], [Reads()])), case="now").state.issued == at(
        0
    )  # an old bookmark


@pytest.mark.slow
def test_a_server_waits_for_an_empty_folder_and_passes_over_a_cut_file(arrive, nowcast_here, monkeypatch):
    monkeypatch.setattr("tornado.platform.asyncio.BaseAsyncIOLoop.start", lambda loop: None)
    monkeypatch.setattr(Follower, "start", lambda *_: None)
    assert "no satellite image yet" in nowcast_here("serve", arrive.folder, "--port", free_port())
    explorer = Explorer(State(Catalogue([arrive.folder], [Reads()])))
    assert "no satellite image yet" in explorer.maps.error and not explorer.charts.box.visible
    (arrive.folder / "cut.nc").write_bytes(arrive.image(5).read_bytes()[:900])
    explorer.state.refresh()
    assert explorer.state.issued == at(5) and not explorer.maps.error
    assert "The dashboards are at" in nowcast_here(
        "serve", arrive.folder, "--port", free_port()
    )  # too few for npm


@pytest.mark.slow
def test_the_page_shows_what_follow_writes_with_its_warnings_and_forecasts_nothing(arrive, tmp_path, clock):
    class NeverRun(Reads):
        def forecast(self, past, leads):
            raise AssertionError

    out = tmp_path / "out"
    with Publisher(
        FolderFeed(arrive(5, cold=55)), out, Reads(), places=PLACES, warn=WarningLevel(30)
    ) as publisher:
        publisher.update()
        page = Now(State(Catalogue([out], [NeverRun()])))
        assert "Current." in page.banner.object and "Chance of 30 mm" in text_of(page.ranking)
        assert "1 draft warning in force:</b> Valley until 11:00 UTC" in page.warnings.object
        assert "1 Valley 55%" in text_of(page.ranking) and "Beyond no data" in text_of(page.ranking)
        arrive(6)
        publisher.update()
    page.follow()
    assert "No warning is in force" in page.warnings.object and page.state.issued == at(6)
    clock(at(6) + 2 * HOUR)
    page.follow()
    assert "Stale." in page.banner.object
