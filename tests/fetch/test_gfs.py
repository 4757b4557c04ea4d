"""The source `gfs`, against a bucket on loopback."""

import numpy as np
import pandas as pd
import pytest
from weather_runs import HOUR, write_gfs_run

import npm
from npm.fetch.global_model import fetch_runs
from npm.fetch.providers.gfs import _rain_bytes
from npm.geo.grid import Grid
from npm.readers.runs.opening import open_runs
from npm.support.errors import DownloadError

START = pd.Timestamp("2024-07-26")
GRID = Grid(4.0, 10.0, 0.25, 0.25, 9, 5)
RATES = np.random.default_rng(0).gamma(0.5, 4, (8, *GRID.shape))


@pytest.fixture
def bucket(services, clock, tmp_path):
    write_gfs_run(tmp_path / "bucket", START, RATES, GRID, services)
    return services


def test_only_the_rain_is_downloaded_and_only_once(bucket, tmp_path):
    said = []
    fetched = npm.fetch.fetch("gfs", (4, 10, 6, 11), START + 5 * HOUR, START + 5 * HOUR, announce=said.append)
    assert [path.name for path in fetched.paths] == [f"gfs.2024072600.f00{n}.apcp.grib2" for n in range(1, 9)]
    assert fetched.missing == [START] and "four hours" in said[-1]  # its later leads
    grib_bytes = sum(count for name, _, count in bucket.sent if not name.endswith(".idx"))
    whole = sum(path.stat().st_size for path in (tmp_path / "bucket").rglob("*f00?"))
    assert grib_bytes == sum(path.stat().st_size for path in fetched.paths) < whole / 3
    (run,) = open_runs(fetched.paths).runs
    np.testing.assert_allclose(
        run.mean_rates(pd.date_range(START, periods=9, freq="h"), GRID), RATES, atol=1e-4
    )
    asked = len(bucket.requests)
    assert fetch_runs(pd.DatetimeIndex([START + 5 * HOUR]), 2) == fetched.paths[:7]
    assert len(bucket.requests) == asked


def test_issue_times_get_the_runs_that_had_arrived(bucket):
    assert not fetch_runs(pd.DatetimeIndex([START + 3 * HOUR]), 2)
    assert not fetch_runs(pd.DatetimeIndex([START + 10 * HOUR]), 2, oldest=9 * HOUR)
    assert len(fetch_runs(pd.DatetimeIndex([START + 10 * HOUR]), 2, oldest=10 * HOUR)) == 8


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["drop", "page", 503])
def test_a_passing_fault_is_tried_again(fault, bucket):
    bucket.fail(r"f002$", fault)
    bucket.fail(r"f003\.idx", fault)
    assert len(open_runs(fetch_runs(pd.DatetimeIndex([START + 4 * HOUR]), 1)).runs[0].spans) == 5
    assert not bucket.faults_left


def test_a_whole_file_or_a_wrong_range_is_never_kept(bucket, tmp_path):
    index = next((tmp_path / "bucket").rglob("*f001.idx"))
    index.write_text("1:0:d=0:PRATE:surface:1 hour fcst:\n2:9:d=0:APCP:surface:0-1 hour acc fcst:\n")
    with pytest.raises(DownloadError, match="not one whole GRIB message"):
        fetch_runs(pd.DatetimeIndex([START + 4 * HOUR]), 1)
    bucket.ranges = False
    with pytest.raises(DownloadError, match="would send the whole file"):
        fetch_runs(pd.DatetimeIndex([START + 4 * HOUR]), 1)
    assert not list(tmp_path.rglob("*f001.apcp*"))


def test_the_real_index_gives_the_bucket_of_rain(data):
    index = data / "formats/weather-models/gfs.t00z.pgrb2.0p25.f007.idx"
    assert _rain_bytes(index.read_bytes(), {}) == (428_200_066, 428_448_703)


def test_the_doctor_reads_one_lead(bucket, nowcast_here):
    assert "Read a piece of 2024-07-26 00:00 UTC" in nowcast_here("doctor", "gfs")
    assert {name.removesuffix(".idx")[-4:] for name, _, _ in bucket.sent} == {"f001"}
