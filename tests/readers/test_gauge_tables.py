"""Tables of gauge readings give the rain that fell, or a question that an option answers."""

import builders
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import npm
from npm.readers.gauges.read import read_gauge_rain
from npm.support.errors import InputError
from npm.totals import Place
from workbench.cli import app

STATIONS = [Place.around("Labé", -12.25, 11.5), Place.around("007", 10.5, 1.5)]
SEOUL = {"time_zone": "Asia/Seoul", "stamp": "end"}
UTC = {"time_zone": "UTC", "stamp": "start"}


def read(tmp_path, content, **options):
    (path := tmp_path / "gauges.csv").write_text(content, encoding="utf-8")
    return read_gauge_rain(path, **options)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (
            "station,lat,lon,time,rain_mm\n"
            "Labé,11.5,-12.25,2030-08-13T23:00,1.5\nLabé,11.5,-12.25,2030-08-14T00:00,0\n"
            "007,1.5,10.5,2030-08-13T23:00,12\n007,1.5,10.5,2030-08-14T00:00,\n",
            SEOUL,
        ),
        (
            "\ufeffRegen, August;;\r\n\r\nDate;Hour ending;Labé;007;Total\r\n"
            "13.08.2030;24;0,0;-999;0\r\n13.08.2030;23;1,5;12;13,5\r\n;;;\r\n",
            {"time_zone": "+09:00", "stations": STATIONS},
        ),
        (
            "Time (UTC),Labé,007\nlatitude,11.5,1.5\nlongitude,12.25 W,10.5\n"
            "8/13/2030 1:00 PM,1.5 mm,12\n8/13/2030 1:59:59 PM,T,#N/A\n",
            {"stamp": "start"},
        ),
        (
            "name\tlatitude\tlongitude\theight\t13-Aug-30 23:00\t14-Aug-30\n"
            'Labé\t11.5\t-12.25\t1026\t"1,5"\t0\n007\t1.5\t10.5\t3\t1.2E+01\tNA\n',
            SEOUL,
        ),
        (
            "id,start,end,Precipitation (mm)\nLabé,2030/8/13 10:00-03,2030-08-13 14:00Z,1.5\n"
            "Labé,2030081314Z,2030-08-14 00:00 UTC+9,0\n007,2030-08-13T13:00:00+00:00,2030-08-13 14:00 GMT,12\n",
            {"stations": STATIONS},
        ),
        (
            "TIME,LABE\u0301,007,REMARKS\n2030-08-13 13:00,1.5,12,funnel cleaned\n2030-08-13 14:00,0,-,\n",
            {**UTC, "stations": STATIONS},
        ),
    ],
    ids=[
        "long",
        "wide",
        "wide with positions",
        "a row for each station",
        "start and end",
        "capitals and remarks",
    ],
)
def test_a_table_reads_the_same_however_it_is_laid_out_and_saved(content, options, tmp_path):
    rain = read(tmp_path, content, **options)
    np.testing.assert_array_equal(rain, [[1.5, 12], [0, np.nan]])
    assert rain.indexes["time"].strftime("%Y-%m-%d %H:%M").tolist() == [
        "2030-08-13 13:00",
        "2030-08-13 14:00",
    ]
    assert (rain["period"] == pd.Timedelta("1h")).all() and rain["station"].values[1] == "007"
    assert (rain["longitude"].values.tolist(), rain["latitude"].values.tolist()) == (
        [-12.25, 10.5],
        [11.5, 1.5],
    )


HOURLY = "time,Labé\n2030-08-04 01:00,1\n2030-08-04 02:00,1\n"


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (HOURLY, {"stamp": "end"}, "--time-zone"),
        (HOURLY, {"time_zone": "UTC"}, "--stamp start or --stamp end"),
        (HOURLY, {**UTC, "time_zone": "KST"}, "no time zone 'KST'"),
        (HOURLY.replace("time", "time UTC"), SEOUL, "in UTC, not Asia/Seoul"),
        (HOURLY.replace("time", "end"), UTC, "the end of its period, not the start"),
        (HOURLY.replace("2030-08-04", "04/08/2030"), UTC, "--date-order"),
        (HOURLY.replace("2030-08-04", "14/08/30"), UTC, "--date-order"),
        (HOURLY.replace("Labé", "Kindia"), UTC, "no position is known for Kindia"),
        (HOURLY.replace("08-04", "02-30"), UTC, "line 2, there is no such time"),
        ("date,Labé\n2030-08-04,1\n2030-08-05,1\n", UTC, "--read-at"),
        ("date,Labé\n2030-08-01,1\n2030-09-01,1\n", {**UTC, "read_at": "9"}, "longest period is a day"),
        ("Rain (inches),\n" + HOURLY, UTC, "title speaks of 'inches'.*--units"),
        (HOURLY.replace("Labé", "Labé (in)"), {**UTC, "units": "mm"}, "in in and in mm"),
        (HOURLY + "2030-08-04 03:00,0.2 in\n", UTC, "--units"),
        (
            "station,time,p01i\nLabé,2030-08-04 01:00,1\n",
            {**UTC, "columns": {"rain": "p01i"}},
            "units of 'p01i'.*--units",
        ),
        (
            HOURLY + "".join(f"2030-08-04 0{hour}:00,1,5\n" for hour in (3, 4, 5)),
            UTC,
            "line 4, it has more cells",
        ),
        (HOURLY, {**UTC, "columns": {"rian": "x"}}, "ROLE is one of"),
        (HOURLY, {**UTC, "encoding": "klingon"}, "no encoding"),
        (HOURLY, {**UTC, "period": "3h"}, "overlap"),
        (HOURLY, {**UTC, "period": "1"}, "Cannot read the period"),
        ("time,Labé\n2030-08-04 01:00,1\n", UTC, "--period"),
        (
            "time,Labé,007\n2030080400,1,1\n2030080401,1,\n2030080402,1,\n2030080403,1,1\n",
            UTC,
            "1 and 3 hours",
        ),
        ("name,latitude,longitude\nLabé,1,2\n", UTC, "no headings that are times"),
    ],
)
def test_whatever_is_unclear_is_asked_about(content, options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content, stations=STATIONS, **options)


START = pd.Timestamp("2030-08-04")
NAMES = [place.name for place in STATIONS]
ENDS = {"time_zone": "UTC", "stamp": "end"}


def showers(seed, hours=72):
    """Hourly mm in quarters, stamped at the end of each hour, over whole days. Most hours are dry."""
    random = np.random.default_rng(seed)
    wet = np.repeat(random.random((hours // 3, 2)) < 0.25, 3, axis=0)
    wet[[4, 5, 30, 31, -6, -5]], wet[0] = True, False
    amounts = wet * np.ceil(4 * random.gamma(0.8, 4, wet.shape)) / 4
    return pd.DataFrame(
        amounts, pd.date_range(START + pd.Timedelta("1h"), periods=hours, freq="h", name="time"), NAMES
    )


def long(table, heading="rain_mm"):
    return table.rename_axis(columns="station").stack().rename(heading).reset_index()


def csv(rows):
    return rows.to_csv(index=False)


def slipping(rain, random):
    rows = long(rain)
    return csv(rows.assign(time=rows["time"] + pd.to_timedelta(random.integers(-2, 3, len(rows)), "min")))


def tips(rain, random):
    rows = long(rain)
    rows = rows.loc[rows.index.repeat((4 * rows["rain_mm"]).astype(int))]
    return rows.assign(
        time=rows["time"] - pd.to_timedelta(random.integers(0, 3600, len(rows)), "s"), rain_mm=0.25
    )


def with_special_reports(rain, random):
    rows = long(rain)
    wet = rows[rows["rain_mm"] > 0]
    early = pd.to_timedelta(random.integers(8, 52, len(wet)), "min")
    return csv(
        pd.concat([rows, wet.assign(time=wet["time"] - early, rain_mm=wet["rain_mm"] / 2)]).sort_values(
            "time"
        )
    )


def since(rain, cycle):
    return rain.groupby((rain.index - pd.Timedelta("1h")).floor(cycle)).cumsum()


def with_ends(rain, _):
    rows = long(rain).rename(columns={"time": "end"})
    return csv(rows.assign(start=rows["end"] - pd.Timedelta("1h")))


# How to write the rain, and the option that the reader must ask for.
LAYOUTS = {
    "a row for each reading": (lambda rain, _: csv(long(rain)), {}),
    "shuffled and repeated": (
        lambda rain, _: csv(pd.concat([long(rain)] * 2).sample(frac=1, random_state=0)),
        {},
    ),
    "a row for each time": (lambda rain, _: rain.to_csv(sep=";", decimal=","), {}),
    "a row for each station": (lambda rain, _: rain.T.rename_axis("name").assign(lat=0, lon=0).to_csv(), {}),
    "start and end": (with_ends, {}),
    "inches in a heading": (lambda rain, _: csv(long(rain / 25.4, "Precip (in)")), {}),
    "inches in a column": (lambda rain, _: csv(long(rain / 25.4, "precip").assign(units="inches")), {}),
    "inches under the headings": (
        lambda rain, _: (rain / 25.4).to_csv().replace("\n", "\nTS,in,in\n", 1),
        {},
    ),
    "mm said twice": (lambda rain, _: csv(long(rain)).replace("\n", "\n,-,mm\n", 1), {}),
    "full-width digits": (lambda rain, _: csv(long(rain)).replace(".25", "\uff0e\uff12\uff15"), {}),
    "tenths": (lambda rain, _: csv(long(rain * 10, "rain [0.1 mm]")), {}),
    "rates": (lambda rain, _: csv(long(rain * 24, "rain (mm/day)")), {}),
    "slipping": (slipping, {}),
    "said to run": (lambda rain, _: csv(long(rain.cumsum(), "cumulative rain (mm)")), {}),
    "running": (lambda rain, _: csv(long(rain.cumsum())), {"amounts": "running"}),
    "reset each day": (lambda rain, _: since(rain, "D").to_csv(), {"amounts": "running"}),
    "wet rows only": (lambda rain, _: csv(long(rain).query("rain_mm > 0")), {"absent": "dry"}),
    "dry cells blank": (lambda rain, _: rain.where(rain > 0).to_csv(), {"absent": "dry"}),
    "tips": (lambda rain, random: csv(tips(rain, random)), {"amounts": "tips"}),
    "special reports": (with_special_reports, {"amounts": "overlapping"}),
    "other headings": (
        lambda rain, _: csv(long(rain, "pluie_mm").rename(columns={"station": "poste"})),
        {"columns": {"station": "Poste", "rain": "pluie_mm"}},
    ),
}


def assert_is(read_back, rain):
    found = read_back.sel(station=list(rain)).to_pandas()
    assert (found.index + pd.Timedelta("1h")).equals(rain.index)
    np.testing.assert_allclose(found, rain, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@settings(derandomize=True, database=None, deadline=None, max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_one_series_comes_back_from_every_layout(layout, seed, tmp_path_factory):
    rain, (write, answer), folder = showers(seed), LAYOUTS[layout], tmp_path_factory.getbasetemp()
    content = write(rain, np.random.default_rng(seed))
    for option in answer:
        with pytest.raises(
            InputError, match=f"--{option.removesuffix('s') if option == 'columns' else option}"
        ):
            read(folder, content, stations=STATIONS, **ENDS)
    assert_is(read(folder, content, stations=STATIONS, **ENDS, **answer), rain)


RAIN = showers(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2030-08-04 05:00:00,Labé,9999", "'9999' is taken as the mark of a gap"),
        ("2030-08-04 05:00:00,Labé,err", "'err' is taken as the mark of a gap"),
        ("2030-08-04 05:00:00,Labé,800", "800 mm cannot have fallen"),
        ("2030-08-04 05:00:00,Labé,1.2.3", "cannot read the amount"),
        ("2030-08-04 05:00:00,Labé,1,5", "it has more cells"),
        ("2030-08-34 05:00:00,Labé,1", "there is no such time"),
        ("2030-08-04 04:31:00,Labé,1", "the time is off the regular step"),
        ("2030-08-04 05:00:00,,1", "the name is empty"),
        (",Total,112", "'Total' looks like a row of sums"),
    ],
)
def test_one_bad_row_costs_that_row_and_is_named(row, cause, tmp_path, caplog):
    lines = csv(long(RAIN)).splitlines()
    lines[9] = row
    expected = RAIN.copy()
    expected.iloc[4, 0] = np.nan
    assert_is(read(tmp_path, "\n".join(lines), stations=STATIONS, **ENDS), expected)
    assert f"In line 10, {cause}" in caplog.text


def test_two_amounts_for_one_time_cost_that_time(tmp_path, caplog):
    rain = read(tmp_path, csv(long(RAIN)) + "2030-08-04 05:00,007,77\n", stations=STATIONS, **ENDS)
    assert rain.isnull().sum() == 1 and "007 has a second amount for 2030-08-04 05:00" in caplog.text


@pytest.mark.parametrize("absent", [None, "dry"])
def test_the_hour_that_comes_twice_costs_only_itself(absent, tmp_path, caplog):
    rain = RAIN.shift(freq="83D")
    local = rain.tz_localize("UTC").tz_convert("Europe/Berlin").tz_localize(None)
    found = read(
        tmp_path, local.to_csv(), stations=STATIONS, time_zone="Europe/Berlin", stamp="end", absent=absent
    )
    found = found.to_pandas().shift(freq="1h").reindex(rain.index)
    np.testing.assert_allclose(
        found, rain.drop(pd.date_range("2030-10-27", periods=2, freq="h")).reindex(rain.index)
    )
    assert "falls in a change of the clocks" in caplog.text


def test_one_station_spelt_in_several_ways_is_one_and_namesakes_are_two(tmp_path):
    rows = long(RAIN).assign(lat=11.5, lon=-12.25).query("station == 'Labé'")
    rows.loc[rows.index[:9], "station"] = ["LABÉ", "Labe\u0301", " labé"] * 3
    rows.loc[rows.index[-9:], "lat"] = 11.501
    rain = read(tmp_path, csv(pd.concat([rows, rows[9:].assign(lat=3.0)])), **ENDS)
    assert rain["station"].values.tolist() == ["Labé", "Labé (2)"] and rain["latitude"].values.tolist() == [
        11.5,
        3,
    ]
    assert_is(rain, RAIN[["Labé"]])


def hourly(values):
    return pd.DataFrame({"Labé": values}, RAIN.index[: len(values)]).to_csv()


@pytest.mark.parametrize(
    ("totals", "amounts"),
    [
        ([50, 51, 54, 54, 0, 2], [None, 1, 3, 0, 0, 2]),
        ([0, 40, 39.9, 40, 40.5], [0, 40, 0, 0, 0.5]),
        ([0, 40, 0, 40, 41], [0, 40, None, None, 1]),
        ([500, 502, 120, 121], [None, 2, None, 1]),
        ([0, 3, None, 9, 10], [0, 3, None, None, 1]),
        ([1, 2, 3, 1, 2, 3, 1, 1, 1, 5, 6, 7, 1], [1, 1, 1, 1, 1, 1, 1, 0, 0, 5, 1, 1, 1]),
    ],
    ids=["begun earlier", "jitter", "a dropout", "emptied", "a gap", "a reset hidden by heavier rain"],
)
def test_a_running_total_never_invents_rain(totals, amounts, tmp_path):
    rain = read(tmp_path, hourly(totals), stations=STATIONS, time_zone="UTC", amounts="running")
    starts = RAIN.index[: len(totals)] - pd.Timedelta("1h")
    np.testing.assert_allclose(rain[:, 0].reindex(time=starts), np.array(amounts, float), atol=1e-5)


def test_a_logger_that_writes_more_often_in_rain_is_asked_about(tmp_path):
    rain = RAIN.set_axis(pd.date_range(START, periods=72, freq="10min", name="time"))
    rows = long(rain).query("rain_mm > 0 or time.dt.minute == 0")
    for period in (None, "10min"):
        with pytest.raises(InputError, match="--absent dry"):
            read(tmp_path, csv(rows), stations=STATIONS, period=period, **ENDS)
    found = read(tmp_path, csv(rows), stations=STATIONS, absent="dry", **ENDS)
    np.testing.assert_allclose(found.sum("time") / 6, rain.sum())


def test_totals_of_the_last_hour_that_come_every_quarter_are_counted_once(tmp_path):
    quarters = (RAIN / 4).resample("15min").bfill().rolling(4, min_periods=1).sum()
    content = csv(long(quarters, "rain_1h"))
    with pytest.raises(InputError, match="--amounts overlapping"):
        read(tmp_path, content, stations=STATIONS, **ENDS)
    assert_is(read(tmp_path, content, stations=STATIONS, amounts="overlapping", **ENDS), RAIN)


def test_a_log_of_tips_may_hold_only_their_times(tmp_path):
    content = csv(tips(RAIN, np.random.default_rng(0)).drop(columns="rain_mm"))
    assert_is(
        read(tmp_path, content, stations=STATIONS, time_zone="UTC", amounts="tips", units="0.25mm"), RAIN
    )


def test_daily_gauges_are_read_at_the_stated_hour(tmp_path):
    content = "date,Labé\n20300804,24\n20300805,0\n"
    rain = read(tmp_path, content, stations=STATIONS, time_zone="+01:00", stamp="end", read_at="09:00")
    assert rain.to_pandas()["Labé"].to_dict() == {
        START + pd.Timedelta(hours=at): rate for at, rate in ((-16, 1), (8, 0))
    }


def test_one_stations_file_with_its_own_headings_and_encoding(tmp_path):
    heading = "PRECIPITAÇÃO TOTAL, HORÁRIO (mm)"
    rows = "".join(f"{time:%Y/%m/%d;%H%M} UTC;{mm:g};25,1;\n" for time, mm in RAIN["Labé"].items()).replace(
        ".", ","
    )
    content = f"ESTAÇÃO:;BRASÍLIA\nLATITUDE:;-15,78\nLONGITUDE:;-47,92\nData;Hora UTC;{heading};TEMPERATURA;\n{rows}"
    (path := tmp_path / "Labé.csv").write_bytes(content.encode("cp1252"))
    columns = {"date": "Data", "time": "Hora UTC", "rain": heading}
    with pytest.raises(InputError, match="--encoding"):
        read_gauge_rain(path, stamp="end", columns=columns)
    rain = read_gauge_rain(path, stamp="end", columns=columns, encoding="cp1252")
    assert_is(rain, RAIN[["Labé"]])
    assert (rain["longitude"], rain["latitude"]) == (-47.92, -15.78)


def test_an_airports_special_reports_are_not_counted_again(data):
    (path,) = (data / "formats/asos").glob("*.csv")
    said = {"stations": [Place.around("LGA", -73.88, 40.78)], "columns": {"rain": "p01i"}, "units": "in"}
    with pytest.raises(InputError, match="--amounts overlapping"):
        read_gauge_rain(path, stamp="end", **said)
    rain = read_gauge_rain(path, amounts="overlapping", **said)
    assert rain.count() == 1484 and rain.sum() == pytest.approx(272.3, abs=0.05)


def test_inspect_says_what_it_understood(tmp_path):
    (path := tmp_path / "gauges.csv").write_text(csv(long(RAIN / 25.4, "pluie (in)").assign(lat=1, lon=2)))
    command = ["inspect", str(path), "--time-zone", "UTC", "--stamp", "end", "--column", "rain=pluie (in)"]
    said = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    assert "2 station(s); 72 period(s) of 60 minutes" in said and "Amounts in in:" in said
    totals = [float(line.split()[3]) for line in said.splitlines() if line.split()[0] in NAMES]
    assert totals == pytest.approx(RAIN.sum().tolist(), abs=0.051)


def test_a_table_among_the_inputs_of_a_forecast_is_named(tmp_path, caplog):
    builders.weather().to_netcdf(tmp_path / "images.nc")
    (tmp_path / "gauges.csv").write_text(HOURLY)
    npm.open_scene([tmp_path / "images.nc", tmp_path / "gauges.csv"])
    assert "gauges.csv: It is a table, not a grid" in caplog.text
