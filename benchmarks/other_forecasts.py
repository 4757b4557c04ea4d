"""What global GRIB runs cost for a small box, beside ecCodes decoding each map once. The rain is made up.

python benchmarks/other_forecasts.py [--runs 8]
"""

import argparse
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import eccodes
import numpy as np
import pandas as pd
from scipy.ndimage import zoom

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/helpers"))
from weather_runs import HOUR, grib_message

import npm
from npm.geo.grid import Grid

GLOBE = Grid(0.0, -90.0, 0.25, 0.25, 1440, 721)
BOX = (60, -8, 66, -2)
HOURS = 15  # of each run: it is the newest until +9 h, and a forecast goes 6 h on
GFS_PACKING = {
    "packingType": "grid_complex_spatial_differencing",
    "bitsPerValue": 9,
}


def write_runs(folder, start, count):
    """As the source `gfs` saves them. Only the dates differ between runs, since packing is slow."""
    random = np.random.default_rng(0)
    rates = [zoom(random.normal(-1, 2, (103, 180)), (7, 8), order=1).clip(0) for _ in range(6)]
    totals = [grib_message(start, (0, n), sum(rates[:n]), GLOBE, **GFS_PACKING) for n in range(1, 7)]
    for run in pd.date_range(start, periods=count, freq="6h"):
        for hour in range(1, HOURS + 1):
            handle = eccodes.codes_new_from_message(totals[(hour - 1) % 6])
            eccodes.codes_set(handle, "dataDate", int(f"{run:%Y%m%d}"))
            eccodes.codes_set(handle, "dataTime", 100 * run.hour)
            eccodes.codes_set(handle, "stepRange", f"{(hour - 1) // 6 * 6}-{hour}")
            (folder / f"gfs.{run:%Y%m%d%H}.f{hour:03}.apcp.grib2").write_bytes(
                eccodes.codes_get_message(handle)
            )
            eccodes.codes_release(handle)


def decode_each(folder):
    for path in folder.iterdir():
        handle = eccodes.codes_new_from_message(path.read_bytes())
        eccodes.codes_get_values(handle)
        eccodes.codes_release(handle)


def seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=8)
    count = parser.parse_args().runs
    scene = npm.simulate(hours=6 * count + 6, bbox=BOX)
    start = scene["images"].indexes["time"][0].floor("6h")
    with tempfile.TemporaryDirectory() as name:
        write_runs(folder := Path(name), start, count)
        files = list(folder.iterdir())
        print(f"{count} runs, {len(files)} global maps of {files[0].stat().st_size / 1e3:.0f} kB")
        npm.verify(scene, folder, end=start + 4 * HOUR)  # the imports
        decoding = seconds(lambda: decode_each(folder))
        opening = seconds(lambda: npm.load_model(folder))
        reading = seconds(lambda: npm.open_forecast(folder, BOX).compute(scheduler="synchronous"))
        print(f"ecCodes decodes each once: {decoding:.2f} s")
        print(
            f"open the headers: {opening:.2f} s; read the box: {reading:.2f} s, {reading / decoding:.2f} times"
        )
        theirs, classical = (
            seconds(lambda m=model: npm.verify(scene, m)) for model in (folder, "persistence")
        )
        print(f"verify: {theirs:.2f} s; that of persistence: {classical:.2f} s")
        tracemalloc.start()
        npm.open_forecast(folder, BOX).compute(scheduler="synchronous")
        peak, whole = tracemalloc.get_traced_memory()[1], 4 * len(files) * GLOBE.nx * GLOBE.ny
        print(f"memory to read the box: {peak / 1e6:.0f} MB; the globes would take {whole / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
