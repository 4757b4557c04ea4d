"""The recipe npm-2km, briefly trained: on MERGIR's own 4 km pixels, and on simulated storms at 2 km in a strong wind.

    python benchmarks/fine_cells.py real DATA FOLDER [--steps N]
    python benchmarks/fine_cells.py simulated FOLDER [--steps N]

DATA holds `corpus/`, and in `native/west-africa-2016-08-04/` that test day's MERGIR and IMERG files. The models are
kept in FOLDER, so a second run only scores them.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import ndimage, signal

import npm
from npm.networks.runtime.memory import keep_freed_memory
from npm.networks.runtime.runner import Runner
from npm.networks.system import Ensemble
from npm.nowcasters.model_folder import read_model
from npm.training.cell_size import with_cell_size
from npm.training.recipe import load_recipe
from npm.verification.outcomes import count_outcomes
from npm.verification.summary import summarise

MERGIR_PIXEL = 0.0364  # degrees
KM_A_CELL = 0.02 * 111.2
SLIDE = 33  # cells an hour westward. With the simulator's own wind, the storms travel at 25 m/s
SIDE = 600  # cells
SEEDS = range(10, 16)


def briefly_trained(recipe, data, folder, steps):
    if not (folder / "model.json").exists():
        short = recipe.changed(
            augmentation={"day_drop": 0.9},  # these few days hold no season
            sampling={"batch": 2},
            schedule={"steps": steps, "warmup": steps // 10},
            save_every=100,
        )
        npm.train(short, data, folder)
    return npm.load_model(folder)


def real(data, folder, steps):
    """No 4 km images of a training day are at hand, so it learns from the corpus's, enlarged from 0.1 degree."""
    recipe = with_cell_size(load_recipe("npm-2km"), MERGIR_PIXEL).changed(model={"channels": ["ir105"]})
    model = briefly_trained(recipe, data / "corpus", folder / "4km", steps)
    native = npm.open_scene(data / "native/west-africa-2016-08-04")
    cells = npm.forecast(native, "2016-08-04T17:00", model)["rain"].shape[1:]
    print(f"The images are {native['images/ir105'].shape[1:]} pixels, and the forecast {cells} cells.")
    scores = npm.verify(native, [model, "persistence", "advection", "npm"])
    print(summarise(scores))


def in_strong_wind(seed):
    """Twelve hourly frames of images and of rain, through a window that slides east over simulated storms."""
    east = 60 + (SIDE + 11 * SLIDE) * 0.02
    scene = npm.simulate(hours=12, bbox=(60, -8, east, 0), resolution=0.02, step_minutes=60, seed=seed)

    def slid(child):
        whole = scene[child].to_dataset().drop_vars("surroundings")
        frames = [whole.isel(time=hour, x=slice(hour * SLIDE, hour * SLIDE + SIDE)) for hour in range(12)]
        return xr.concat(frames, "time", join="override").load()

    return xr.DataTree.from_dict({"images": slid("images").isel(time=slice(6))}), slid("imerg")["rain"].values


def km_between(first, second):
    """The shift that lays the `first` maps (case, y, x) best over the `second`."""
    smooth = (ndimage.gaussian_filter(np.sqrt(maps), (0, 5, 5)) for maps in (first, second))
    before, after = (maps - maps.mean() for maps in smooth)
    overlap = signal.fftconvolve(after, before[:, ::-1, ::-1], axes=(1, 2)).sum(0)
    return KM_A_CELL * np.hypot(
        *(np.unravel_index(overlap.argmax(), overlap.shape) - np.array(first.shape[1:]) + 1)
    )


def without_pooling(folder):
    """The same weights, with a wind that is sought on the 2 km cells themselves."""
    system, card = read_model(folder)
    unpooled = Ensemble(replace(card.architecture, wind_resolution=0.02))
    unpooled.load_state_dict(system.state_dict())
    card = card.model_copy(update={"architecture": unpooled.architecture})
    return replace(npm.load_model(folder), card=card, runner=Runner(unpooled))


def simulated(folder, steps):
    days = npm.simulate("2030-07-01", 4 * 24, bbox=(60, -10, 70, 0), resolution=0.02, step_minutes=60)
    recipe = load_recipe("npm-2km").changed(split={"test_share": 0})
    model = briefly_trained(recipe, days, folder / "2km", steps)
    scenes, rain = zip(*map(in_strong_wind, SEEDS), strict=True)
    # What blows in from beyond the images cannot be foreseen, so the eastern part is not scored.
    in_view = (..., slice(SIDE - 250))
    now, later = np.array(rain)[:, 5], np.array(rain)[:, 6:]
    print(f"Simulated storms, which travel at {km_between(now, later[:, 2]) / 10.8:.1f} m/s")
    for name, one in {"npm-2km": model, "with no pooling": without_pooling(folder / "2km")}.items():
        forecasts = xr.concat([npm.forecast(scene, model=one) for scene in scenes], "init_time")
        expected, drawn = forecasts["mean_rain"].values, forecasts["rain"].values
        speed = km_between(now, expected[:, 2]) / 10.8
        errors = [km_between(expected[:, lead][in_view], later[:, lead][in_view]) for lead in (0, 2, 5)]
        csi = [
            count_outcomes(drawn[:, lead][in_view], later[:, lead][in_view], 1.0).csi for lead in (0, 2, 5)
        ]
        print(
            f"{name}: its rain travels at {speed:.1f} m/s. At +1, +3 and +6 h it is {np.round(errors)} km off, "
            f"and its CSI at 1 mm/h is {np.round(csi, 2)}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trial", choices=["real", "simulated"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--steps", type=int)
    given = parser.parse_args()
    keep_freed_memory()
    if given.trial == "real":
        real(*given.folders, given.steps or 700)
    else:
        simulated(*given.folders, given.steps or 250)
