"""How fast totals are for long lists of places, as ratios measured in one run. It needs exactextract.

    python benchmarks/totals.py [--release FOLDER]

FOLDER is a checkout of release 0.1.0, whose command is timed on the same gauges.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource

import npm
from npm.csv_files import write_csv
from npm.totals import Place, read_places, totals_table
from npm.totals.odds import MEMBERS

BOX = (40, -15, 70, 15)  # 300 x 300 cells
FORECAST = f"import npm; npm.save_forecast(npm.forecast(npm.simulate(hours=6, bbox={BOX})), 'forecast.nc')"
POLYGONS = 50_000
GAUGES = 100_000


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def run_python(checkout, folder, *arguments):
    """The seconds that Python takes in `folder`, with the package of `checkout`."""
    options = {
        "cwd": folder,
        "env": {**os.environ, "PYTHONPATH": str(checkout)},
        "stdout": subprocess.DEVNULL,
    }
    return timed(lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, **options))[0]


def random_points(count):
    return np.random.default_rng(0).uniform(BOX[:2], BOX[2:], (count, 2))


def polygons(folder):
    """Catchments that tile the map, with some 50 corners each. Both sides read the file and write a table."""
    tiles = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(random_points(POLYGONS))))
    shapes = shapely.segmentize(shapely.intersection(tiles, shapely.box(*BOX)), 0.011)
    names = [f"basin {number}" for number in range(POLYGONS)]
    geopandas.GeoDataFrame({"name": names}, geometry=shapes, crs=4326).to_file(path := folder / "basins.gpkg")
    forecast = npm.open_forecast(folder / "forecast.nc")
    # In memory, which is exactextract's quickest way: from a GeoTIFF it reads a window for each polygon.
    maps = [np.ascontiguousarray(total[::-1]) for total in forecast["total"].values]
    rasters = [NumPyRasterSource(total, *BOX, name=f"hour{hour}") for hour, total in enumerate(maps, 1)]

    def exactextract():
        areas = geopandas.read_file(path)
        table = exact_extract(rasters, areas, "mean", include_cols="name", output="pandas")
        table.to_csv(folder / "theirs.csv")
        return table

    def ours(members):
        table = totals_table(forecast, read_places(path), exceed=30, members=members)
        write_csv(table, folder / "ours.csv")
        return table

    theirs, expected = timed(exactextract)
    print(f"{POLYGONS:,} polygons: exactextract {theirs:.1f} s")
    for members in (0, MEMBERS):
        seconds, table = timed(lambda members=members: ours(members))
        print(f"  {members} members: {seconds:.1f} s, {seconds / theirs:.2f} times that")
    apart = np.abs(table["rain_mm"].to_numpy() - expected.drop(columns="name").to_numpy().ravel()).max()
    print(
        f"  The totals differ by at most {apart:.3f} mm; exactextract does not weigh cells by their ground."
    )


def gauges(folder, checkout, release):
    """The whole command, from a cold start."""
    table = pd.DataFrame(random_points(GAUGES).round(4), columns=["longitude", "latitude"])
    table.assign(name=[f"gauge {number}" for number in range(GAUGES)]).to_csv(
        folder / "gauges.csv", index=False
    )
    command = [
        "-m",
        "workbench.cli",
        "totals",
        "forecast.nc",
        "--areas",
        folder / "gauges.csv",
        "-o",
        "totals.csv",
    ]
    before = np.nan
    if release:
        (folder / "release").mkdir()
        run_python(release, folder / "release", "-c", FORECAST)
        before = run_python(release, folder / "release", *command)
    print(f"{GAUGES:,} gauges" + (f": release 0.1.0 {before:.1f} s" if release else ""))
    for members in (0, MEMBERS):
        seconds = run_python(checkout, folder, *command, "--members", members)
        print(
            f"  {members} members: {seconds:.1f} s"
            + (f", {seconds / before:.2f} times that" if release else "")
        )


def few_places(folder):
    forecast = npm.open_forecast(folder / "forecast.nc")
    places = [
        Place.around("town", 42, -13),
        Place.around("basin", 55, 0, 50),
        Place.around("city", 68, 13, 15),
    ]
    seconds, _ = timed(lambda: totals_table(forecast, places, exceed=30))
    print(f"Three places far apart, {MEMBERS} members: {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--release", type=lambda text: Path(text).resolve())
    given = parser.parse_args()
    here = Path(npm.__file__).parents[1]
    with tempfile.TemporaryDirectory() as name:
        run_python(here, name, "-c", FORECAST)
        few_places(Path(name))
        polygons(Path(name))
        gauges(Path(name), here, given.release)
