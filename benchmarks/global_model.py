"""What a global model's rain is worth as an input, at +6 to +12 h. The weather is SIMULATED, and that model is made up.

python benchmarks/global_model.py

Two networks are trained on one recipe, with and without `global_rain`, and scored on days that neither has seen. The
made-up model is scored as it is, and after the smoothing and calibration that a forecaster would give it.
It takes about six minutes on one core.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.special import expit

import npm
from npm.forecasts.global_rain import GlobalRuns
from npm.geo.grid import Grid
from npm.nowcasters.protocol import FIELD, Needs
from npm.support.quantities import THRESHOLDS
from npm.support.times import HOUR
from npm.training.calibrate import fit_logistic
from npm.training.recipe import load_recipe

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
from made_up_model import delayed, made_up_runs, with_runs

BOX, DAYS, STEPS = (60, -10, 68, -3.6), 36, 600
FIRST_DAY, FIRST_CALIBRATION_DAY, FIRST_TEST_DAY = "2030-07-01", "2030-07-24", "2030-07-31"
LATE_HOURS = 12
NEEDS = Needs(max_leads=12, global_rain=True)
SMOOTHINGS = (1, 2, 4, 6, 9)  # cells


class AsItIs:
    name, needs = "the global model as it is", NEEDS

    def forecast(self, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
        return xr.Dataset({"rain": (FIELD, past["global_rain"].values)})


def smoothed(rain: np.ndarray, cells: float) -> np.ndarray:
    """The logarithm of `rain` (..., lead, y, x), smoothed over an hour and so many cells."""
    return np.log(gaussian_filter(rain, (1, cells, cells), mode="nearest", axes=(-3, -2, -1)) + 0.05)


@dataclass
class Calibrated:
    """A logistic regression on the smoothed rain. Its `rain` is the highest threshold that passes its own cut."""

    cells: float
    fits: np.ndarray  # (threshold, slope and offset)
    cuts: np.ndarray  # that give each threshold the area that was observed
    name, needs = "the global model, calibrated", NEEDS

    def chances(self, rain: np.ndarray) -> np.ndarray:
        return np.array(
            [expit(slope * smoothed(rain, self.cells) + offset) for slope, offset in self.fits], "f4"
        )

    def forecast(self, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
        given = past["global_rain"].values
        rain = np.array([0, *THRESHOLDS], "f4")[np.searchsorted(self.cuts, smoothed(given, self.cells))]
        variables = {"rain": (FIELD, rain), "chance": (("threshold", *FIELD), self.chances(given))}
        return xr.Dataset(variables, {"threshold": list(THRESHOLDS)})


def calibrated(scene: xr.DataTree) -> Calibrated:
    """Fitted on the days before the test days, with whichever smoothing has the best Brier score there."""
    runs, rain = GlobalRuns(scene, NEEDS), scene["imerg/rain"]
    times = pd.date_range(
        pd.Timestamp(FIRST_DAY) + 24 * HOUR, pd.Timestamp(FIRST_TEST_DAY) - 13 * HOUR, freq="7h"
    )
    said = np.array([runs.rain_ahead(time, Grid.of(rain)).rain for time in times])
    fell = np.array([rain.sel(time=time + runs.leads).values for time in times])

    def fitted(cells: float) -> Calibrated:
        field = smoothed(said, cells).ravel()
        fits = [fit_logistic(field, fell.ravel() >= rate) for rate in THRESHOLDS]
        return Calibrated(
            cells, np.array(fits), np.quantile(field, [np.mean(fell < rate) for rate in THRESHOLDS])
        )

    return min(
        map(fitted, SMOOTHINGS), key=lambda rival: np.mean((rival.chances(said)[0] - (fell >= 1)) ** 2)
    )


def trained(scene: xr.DataTree, folder: Path, extras: list[str]) -> Path:
    recipe = load_recipe("starter").changed(
        model={"channels": ["ir105"], "extras": extras, "leads": 12},
        split={
            "test": [{"first": FIRST_TEST_DAY}],
            "validation": [{"first": FIRST_CALIBRATION_DAY}],
            "train_on_validation": False,
        },
        sampling={"crop": 48},
        schedule={"steps": STEPS},
        distillation={"teachers": 0},
        precision="float32",
    )
    return npm.train(recipe, scene, folder, progress=None)


def report(case: str, scene: xr.DataTree, models: list) -> None:
    scores = npm.verify(scene, models, start=f"{FIRST_TEST_DAY}T05:00", hours=12, members=0)
    assert not scores["overlaps_training"].any()
    print(f"\n{case}: {scores.attrs['forecasts']} forecasts. Means of +6 to +12 h.")
    scores = scores.sel(lead=slice("6h", None))
    for name in scores["model"].values:
        own = scores.sel(model=name)
        skill, csi = own["brier_skill"].mean("lead").values, own["csi"].mean("lead").values
        light = own.sel(threshold=1)
        bins = light["reliability_count"]
        apart = (abs(light["reliability_chance"] - light["reliability_observed"]) * bins).sum() / bins.sum()
        print(
            f"  {name:30} Brier skill {np.round(skill, 3)}  CSI {np.round(csi, 3)} at {THRESHOLDS} mm/h; "
            f"calibration error at 1 mm/h {apart.item():.3f}"
        )
        print(f"  {'':30} Brier skill at 1 mm/h, by lead {light['brier_skill'].values.round(3)}", flush=True)


def main() -> None:
    scene = npm.simulate(FIRST_DAY, 24 * DAYS, bbox=BOX, step_minutes=60).drop_nodes("radar")
    scene["images"] = scene["images"].to_dataset()[["ir105"]]
    scene = with_runs(scene.load(), made_up_runs(scene))
    print("SIMULATED weather, and a made-up global model. These are no figures of real skill.")
    with tempfile.TemporaryDirectory() as folder:
        both = trained(scene, Path(folder, "images and the global model"), ["global_rain"])
        images = trained(scene, Path(folder, "the images alone"), [])
        rival = calibrated(scene)
        report("Runs on time", scene, [both, images, AsItIs(), rival])
        report(f"Every run {LATE_HOURS} h late", delayed(scene, LATE_HOURS), [both, rival])
        report("No run", scene.drop_nodes("global_rain"), [both])


if __name__ == "__main__":
    main()
