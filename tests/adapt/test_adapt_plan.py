"""Which days and sources `nowcast adapt` picks, and how it judges the result. Nothing here is downloaded."""

import datetime as dt
import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import servers
import tiny

import npm
from npm.adapt import plan
from npm.adapt.days import with_role
from npm.adapt.judgement import CRPS, changes_table, judge
from npm.support.dates import parse_periods, parse_years

TEXAS, YALU, CHAD = (-102, 28, -96, 33), (119, 36, 130, 44), (10, 9, 16, 14)
ALL_CHANNELS = ("ir105", "wv063", "wv073")


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with servers.serving(monkeypatch, keys=False) as running:
        yield running
        assert not running.requests


@pytest.fixture(scope="module")
def texas():
    return plan(TEXAS, "2022-2024")


def test_every_month_gives_as_many_days_and_the_years_share_them(texas):
    for role, wanted in {"training": [1, 2, 2], "calibration": [1], "test": [1, 1]}.items():
        for month in range(1, 13):
            years = Counter(day.date.year for day in with_role(texas.days, role) if day.date.month == month)
            assert sorted(years.values()) == wanted


def test_every_hour_is_an_issue_time_once_and_no_frame_leaves_its_two_dates(texas):
    times = texas.times(day := texas.days[0])
    assert sorted(times[5:-12].hour) == list(range(24)) and sorted(set(times.date)) == list(day.dates)


def test_no_day_that_is_learnt_from_comes_near_a_held_back_day():
    crowded = plan(TEXAS, 2023, days_per_month=20)
    assert len(crowded.days) > 100
    for earlier, later in itertools.pairwise(crowded.days):
        clear_dates = (later.dates[0] - earlier.dates[-1]).days - 1
        assert clear_dates >= (2 if (earlier.role == "test") != (later.role == "test") else 0)


def test_a_larger_sample_holds_a_smaller_one_under_the_same_names(texas):
    smaller = plan(TEXAS, "2022-2024", days_per_month=4, steps=10)
    assert set(map(smaller.store_name, smaller.days)) < set(map(texas.store_name, texas.days))


def test_days_that_are_left_out_or_too_recent_are_never_drawn():
    planned = plan(TEXAS, 2024, days_per_month=20, leave_out="2024-07-04..2024-07-21", today="2024-10-12")
    dates = [date for day in planned.days for date in day.dates]
    assert not [date for date in dates if dt.date(2024, 7, 4) <= date <= dt.date(2024, 7, 21)]
    assert dt.date(2024, 10, 1) < max(dates) <= dt.date(2024, 10, 9)
    assert "No training day is in Nov, Dec" in str(planned)


def test_the_starters_own_days_keep_their_sides():
    (region,) = [region for region in npm.load_model("npm").card.regions if region.days[0].year == 2016]
    elsewhere = ["2016-01-01..2016-07-26", "2016-08-16..2016-12-31"]
    for seed in range(3):
        recipe = tiny.starter(seed=seed)
        for day in plan(CHAD, 2016, leave_out=elsewhere, recipe=recipe).days:
            assert set(day.dates).isdisjoint(region.days if day.role == "test" else region.test_days)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("box", "years", "images", "channels", "truth"),
    [
        (TEXAS, "2022-2024", "goes-east", ALL_CHANNELS, "mrms"),
        (TEXAS, "2018-2019", "goes-east", ALL_CHANNELS, "imerg-final"),  # before the archive of MRMS
        (TEXAS, 2010, "mergir", ("ir105",), "imerg-final"),
        (
            (-106, 21, -100, 26),
            2023,
            "goes-east",
            ALL_CHANNELS,
            "imerg-final",
        ),  # on MRMS's grid, with no radar
        (YALU, "2023-2024", "gk2a", ALL_CHANNELS, "imerg-final"),
        (YALU, 2023, "himawari", ALL_CHANNELS, "imerg-final"),  # GK2A's bucket lacks that January
        (YALU, 2026, "gk2a", ALL_CHANNELS, "imerg-late"),
        ((177, -19, -178, -16), 2022, "himawari", ALL_CHANNELS, "imerg-final"),
    ],
)
def test_the_sources_suit_the_place_and_the_years(box, years, images, channels, truth):
    planned = plan(box, years, days_per_month=3, today="2027-06-01")
    assert (planned.images.name, planned.recipe.model.channels, planned.truth.name) == (
        images,
        channels,
        truth,
    )


def test_the_plan_prints_days_sources_keys_sizes_and_time(nowcast_here, tmp_path):
    said = nowcast_here(
        "adapt", "--bbox", "119,36,130,44", "--years", "2024", "--plan", "-o", tmp_path / "model"
    )
    assert all(str(day.date) in said for day in plan(YALU, 2024).days)
    lines = {line.split()[0]: line for line in said.splitlines()}
    assert "gk2a" in lines["Images"] and "11,808 files" in lines["Images"] and "no key" in lines["Images"]
    assert "NEEDS A KEY" in lines["Truth"] and "EARTHDATA_TOKEN" in said
    assert "GB" in lines["Download"] and "Mbit/s" in lines["Time"] and not (tmp_path / "model").exists()


def test_a_missing_key_or_a_wrong_device_stops_it_before_anything_is_written(tmp_path):
    with pytest.raises(npm.fetch.MissingKeyError, match="imerg-final needs a key"):
        npm.adapt.adapt(YALU, 2024, tmp_path / "model")
    with pytest.raises(npm.NowcastError, match="gpu7"):
        npm.adapt.adapt(TEXAS, 2024, tmp_path / "model", device="gpu7")
    assert not (tmp_path / "model").exists()


def test_a_folder_of_other_things_is_never_written_to(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(npm.NowcastError, match="other things"):
        npm.adapt.adapt(TEXAS, 2024, tmp_path, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"years": "2024-2022"}, "as years"),
        ({"years": "22-24"}, "as years"),
        ({"years": 2150}, "earlier years"),
        ({"years": 2019, "truth": "mrms"}, "mrms begins on 2020-10-14"),
        ({"leave_out": "2023-01-01..2023-12-31"}, "No day is left"),
        ({"leave_out": "04/07/2023"}, "days to leave out"),
        ({"leave_out": "2023-07-09..2023-07-01"}, "days to leave out"),
        ({"days_per_month": 2}, "from 3 to"),
        ({"images": "mrms"}, "has no images"),
        ({"images": "gk2a"}, "cannot see"),
        ({"truth": "goes-east"}, "has no rain"),
        ({"truth": "imerg"}, "imerg-final"),
        ({"variables": {"rain": "qpe"}}, "your own files"),
        ({"start_from": "advection"}, "no weights"),
        ({"steps": 0}, "steps"),
    ],
)
def test_a_request_that_cannot_work_is_refused_with_the_cause(choices, cause):
    with pytest.raises(npm.NowcastError, match=cause):
        plan(**{"bbox": TEXAS, "years": 2023, **choices})


def test_years_and_periods_as_people_write_them():
    for years in ("2021-2023", " 2021 \u2013 2023", "2021..2023", "2021, 2022 to 2023", range(2021, 2024)):
        assert parse_years(years) == [2021, 2022, 2023]
    first, last = dt.date(2024, 7, 19), dt.date(2024, 8, 4)
    for period in (
        "2024-07-19..2024-08-04",
        ["2024/7/19 .. 2024/8/4"],
        (first, last),
        [("2024-07-19", last)],
    ):
        assert parse_periods(period) == [(first, last)]
    assert parse_periods(["2024-08-04", first]) == [(first, first), (last, last)]


@pytest.mark.parametrize(
    ("csi", "crps", "verdict", "said"),
    [
        ((0.01, 0.05), (-0.02, 0.01), "better", "CSI"),
        ((-0.01, 0.05), (-0.02, -0.01), "better", "CRPS"),
        ((0.01, 0.05), (0.01, 0.02), "mixed", "worse in"),
        ((-0.01, 0.05), (-0.02, 0.01), "no better", "may be chance"),
        ((np.nan, np.nan), (np.nan, np.nan), "no better", "too few"),
        ((-0.05, -0.01), (-0.02, 0.01), "worse", "no better"),
    ],
)
def test_only_an_interval_that_leaves_out_zero_counts_as_a_change(csi, crps, verdict, said):
    rows = [("all", "CSI, 1 mm/h", *csi), ("all", CRPS, *crps), ("Jul", CRPS, -0.9, -0.8)]
    found, sentence = judge(pd.DataFrame(rows, columns=["month", "score", "change_low", "change_high"]))
    assert found == verdict and said in sentence


@pytest.mark.slow
def test_a_months_row_is_what_verifying_that_month_alone_gives():
    scene = npm.simulate("2030-07-31T16:00", 40, bbox=(60, -8, 66, -2), step_minutes=60).load()
    models = ["gpi", "persistence"]
    table = changes_table(npm.verify(scene, models, hours=1, by_month=True)).set_index(["month", "score"])
    august = npm.verify(scene, models, hours=1, start="2030-08-01").sel(threshold=1)
    interval = august["mean_csi_difference_interval"].sel(model="persistence", rival="gpi")
    row = table.loc["Aug", "CSI, 1 mm/h"]
    assert row[["before", "after", "change_low", "change_high"]].tolist() == [
        *august["mean_csi"].values,
        *interval.values,
    ]
    assert row["change_low"] < row["change"] < row["change_high"] and len(table) == 3 * 4
