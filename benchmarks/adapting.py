"""`nowcast adapt` from end to end, against loopback services that hold simulated years in the providers' formats.

    python benchmarks/adapting.py                      # MERGIR and MRMS
    python benchmarks/adapting.py --images goes-east   # with water vapour; its files take four times as long

It prints the starter's and the adapted model's scores on the held-back days. Then it tells both models that
the same held-back inputs are from each month in turn, and sets their rain beside the planted season, in which
the same cloud rains most in July. The weather is simulated, so none of this says anything of real skill.
"""

import argparse
import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import npm
from npm.adapt import Plan
from npm.adapt.days import with_role
from npm.networks.runtime.memory import keep_freed_memory
from npm.scenes.simulator import season

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))

BOX, YEARS = (-99, 29, -96, 32), "2022-2024"
TOLD = pd.date_range("2023-01-01", periods=12, freq="MS") + pd.Timedelta(days=14)


def rain_by_month_told(planned: Plan, sample: Path, model: str | Path) -> np.ndarray:
    """The mean expected rain, in mm/h, of one input from each held-back day."""
    scene = npm.open_scene(sample)
    issue_times = [planned.times(day)[12] for day in with_role(planned.days, "test")]
    rain = [
        [float(npm.forecast(scene, issued, model, day=day)["mean_rain"].mean()) for day in TOLD]
        for issued in issue_times
    ]
    return np.mean(rain, axis=0)


def describe_season(label: str, rain: np.ndarray, planted: np.ndarray) -> None:
    print(
        f"{label:10}{' '.join(f'{value:5.2f}' for value in rain / rain.mean())}   July / January "
        f"{rain[6] / rain[0]:.2f}, wettest {TOLD[rain.argmax()]:%b}, r = {np.corrcoef(rain, planted)[0, 1]:.2f}"
    )


def run(folder: Path, choices: dict) -> None:
    os.environ["NOWCAST_CACHE"] = str(folder / "cache")
    keep_freed_memory()
    planned, model = npm.adapt.plan(BOX, YEARS, **choices), folder / "model"
    with pytest.MonkeyPatch.context() as patch, import_module("servers").serving(patch) as server:
        weather = import_module("years").SimulatedYears(
            server, folder / "server", planned.images.box, planned.years
        )
        for day in planned.days:
            if not (model / "sample" / planned.store_name(day)).exists():
                weather.publish([service.name for service in planned.services], planned.times(day))
        began = time.process_time()
        adapted = npm.adapt.adapt(BOX, YEARS, model, overwrite=True, **choices)
    print(
        f"{len(server.files):,} files were served. Adapting took {time.process_time() - began:.0f} CPU seconds."
    )
    print(f"Simulated weather.\n{adapted}\n\nRain over its mean, when told the 15th of January to December:")
    planted = 1 + 0.7 * np.array([season(day) for day in TOLD])
    describe_season("planted", planted, planted)
    for label, given in (("starter", "npm"), ("adapted", model)):
        describe_season(label, rain_by_month_told(planned, model / "sample", given), planted)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", default="mergir", choices=["mergir", "goes-east"])
    parser.add_argument("--days-per-month", type=int, default=4)
    parser.add_argument("--steps", type=int, help="by default the recipe's; 500 find little of the season")
    parser.add_argument(
        "--folder", type=Path, help="keep the work here, so that a second run reuses its days"
    )
    arguments = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        run(arguments.pop("folder") or Path(scratch), arguments)
