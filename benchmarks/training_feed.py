"""Training speed fed lazily from a Zarr store, against the same batches held in memory.

python benchmarks/training_feed.py
"""

import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import npm
from npm.networks.runtime.memory import keep_freed_memory
from npm.networks.system import TwoStage
from npm.training import hardware
from npm.training.archive import Archive
from npm.training.phases import member_phases
from npm.training.recipe import load_recipe
from npm.training.sampling import Sampler
from npm.training.stepper import Stepper

WARM_UP, ROUNDS, STEPS = 100, 4, 50


def simulated_store(folder):
    scene = npm.simulate(hours=72, bbox=(50, -15, 80, 15), step_minutes=60)
    dataset = scene["images"].to_dataset()[["ir105"]].assign(rain=scene["imerg/rain"])
    dataset.drop_encoding().drop_vars("crs").rename(y="lat", x="lon").to_netcdf(folder / "simulated.nc")
    command = ["prepare", folder / "simulated.nc", "-o", folder / "store.zarr"]
    subprocess.run([sys.executable, "-m", "workbench.cli", *command], check=True, capture_output=True)
    return folder / "store.zarr"


def main(folder):
    recipe = load_recipe("starter")
    archive = Archive(npm.open_scene(simulated_store(folder)), recipe, memory=0)
    sampler = Sampler(
        [(archive, archive.windows(archive.days.train))], recipe.sampling, recipe.augmentation, [0]
    )
    step = Stepper(hardware.launch("cpu", 1), member_phases(TwoStage(recipe.model), recipe, [])[0], "auto")
    batches = sampler.batches(range(WARM_UP + ROUNDS * STEPS))
    step(list(islice(batches, WARM_UP))[-1], 0)  # fills the pool of blocks, as the start of a long run does
    lazy = held = 0.0
    for _ in range(ROUNDS):
        kept, started = [], time.perf_counter()
        for batch in islice(batches, STEPS):
            step(batch, 0)
            kept.append(batch)
        halfway = time.perf_counter()
        for batch in kept:
            step(batch, 0)
        lazy, held = lazy + halfway - started, held + time.perf_counter() - halfway
    print(f"From Zarr, the starter trains at {held / lazy:.0%} of the speed of batches held in memory")


if __name__ == "__main__":
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
