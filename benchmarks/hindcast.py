"""The time of a hindcast over that of as many single forecasts, each saved. Run it on an idle machine.

python benchmarks/hindcast.py INPUT...
"""

import sys
import tempfile
import time
from pathlib import Path

import npm

if __name__ == "__main__":
    scene = npm.open_scene(sys.argv[1:])
    npm.forecast(scene)  # the first also loads the model
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        past = npm.hindcast(scene, output=Path(folder) / "past.zarr")
        together = time.perf_counter() - started
        times = past.indexes["init_time"][past["made"].values]
        started = time.perf_counter()
        for number, issued in enumerate(times):
            npm.save_forecast(npm.forecast(scene, issued), Path(folder) / f"{number}.nc")
        singly = time.perf_counter() - started
    print(
        f"{len(times)} forecasts: {together:.1f} s together, {singly:.1f} s singly: {together / singly:.2f}"
    )
