"""What a server offers, what it keeps, and the state of one tab."""

import datetime as dt
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest
from valley import Warns, valley_scene, write_valley

import npm
from npm.forecasts.hindcast import hindcast
from npm.support.errors import InputError
from workbench.catalogue import Catalogue
from workbench.catalogue.cache import BoundedCache
from workbench.state import State

PATIENCE = 120  # seconds


def test_the_cache_computes_once_and_stays_within_its_bound():
    cache, runs = BoundedCache(max_bytes=250), []
    for key in "ababcab":
        cache.get(key, lambda key=key: runs.append(key) or np.zeros(100, "u1"))
    assert runs == list("abcab")


def test_one_long_forecast_holds_up_no_other_and_is_made_once():
    started, release, runs = threading.Event(), threading.Event(), []

    class Slow(Warns):
        def forecast(self, past, leads):
            runs.append(1)
            started.set()
            assert release.wait(PATIENCE)
            return super().forecast(past, leads)

    catalogue = Catalogue([valley_scene()], [Slow()])
    with ThreadPoolExecutor(3) as tabs:
        slow = [tabs.submit(State(catalogue).forecast) for _ in range(2)]
        try:
            assert started.wait(PATIENCE)
            assert (
                tabs.submit(State(catalogue, model="gpi").forecast).result(PATIENCE).attrs["model"] == "gpi"
            )
            assert not any(job.done() for job in slow)
        finally:
            release.set()
    assert slow[0].result() is slow[1].result() and len(runs) == 1


@pytest.mark.slow
@pytest.mark.parametrize("given", ["valley.yaml", "rain.nc"])
def test_a_file_that_is_rewritten_is_read_again(given, tmp_path):
    write_valley(tmp_path, kelvin=290)
    state = State(Catalogue([tmp_path / given], ["gpi"]))
    dry = state.forecast()
    state.refresh()
    assert state.forecast() is dry and dry["rain"].max() == 0
    write_valley(tmp_path, kelvin=200)
    state.refresh()
    assert state.forecast()["rain"].min() == 3


def test_files_open_on_the_latest_time_that_has_an_image_and_observed_rain_after_it():
    def opening(scene):
        return f"{State(Catalogue([scene])).issued:%H:%M}"

    blank = valley_scene(truth=False)
    blank["images"]["ir105"][-2:] = np.nan
    assert [opening(valley_scene()), opening(valley_scene(truth=False)), opening(blank)] == [
        "11:00",
        "17:00",
        "16:00",
    ]


def test_a_saved_forecast_keeps_its_truth_when_images_of_another_region_are_served_too(tmp_path):
    scene = valley_scene()
    npm.save_forecast(npm.forecast(scene, "2030-01-01T09:00", "gpi"), tmp_path / "mine.nc")
    scene["imerg"].to_dataset().to_netcdf(tmp_path / "truth.nc")
    images = scene["images"].to_dataset()
    images.assign_coords(x=images["x"].copy(data=images["x"] + 40)).to_netcdf(tmp_path / "elsewhere.nc")
    state = State(Catalogue(sorted(tmp_path.glob("*.nc"))))
    assert list(state.catalogue.subjects)[:2] == ["mine.nc", "files-1"]
    assert state.observed_total("other").values[-1, 5, 5] == pytest.approx(35)


def test_a_link_holds_every_choice_and_nonsense_in_it_is_ignored():
    chosen = State(
        case="simulated",
        time=pd.Timestamp("2030-07-15T09:00"),
        lead=-2.0,
        threshold=4.0,
        point=(64.5, -4.0),
        day_b=dt.date(2031, 1, 2),
        hour_b=0.0,
        maps=["ir", "member"],
        member=3,
        field="total",
    )
    reopened = State()
    reopened.read_query(dict(parse_qsl(chosen.query())))
    assert reopened.choices() == chosen.choices()
    nonsense = {"lead": "nan", "threshold": "-3", "catalogue": "x", "name": "x", "zoom": "5,1,0,inf"}
    reopened.read_query({**nonsense, "time": "01/02/2030", "point": "1,2,3", "member": "0", "hour_b": "24"})
    assert reopened.choices() == chosen.choices()


def test_choices_given_as_text_become_typed():
    state = State(time="2030-07-15T18:00+09:00").copy(day_b="2031-01-02 00:00:00", hour_b="23")
    assert (state.time, state.day_b, state.hour_b) == (
        pd.Timestamp("2030-07-15T09:00"),
        dt.date(2031, 1, 2),
        23,
    )
    state.hour_b = ""
    assert state.hour_b is None
    with pytest.raises(InputError, match="Expected a number"):
        state.hour_b = "noon"


@pytest.mark.slow
def test_a_model_folder_cannot_be_named_unless_the_server_offers_it():
    folder = str(npm.nowcasters.registry.SHIPPED["npm"])
    with pytest.raises(InputError, match="There is no model"):
        State(case="simulated", model=folder).forecast()
    assert State(Catalogue(models=[folder]), case="simulated").model_name == "starter"


@pytest.mark.slow
def test_a_hindcast_opens_on_the_chosen_issue_time_or_its_last(tmp_path):
    hindcast(
        valley_scene(), "2030-01-01T05:00", "2030-01-01T07:00", model="gpi", output=tmp_path / "past.zarr"
    )
    opened = [
        State(Catalogue([tmp_path / "past.zarr"], time=time)).issued for time in (None, "2030-01-01T06:00")
    ]
    assert [time.hour for time in opened] == [7, 6]
