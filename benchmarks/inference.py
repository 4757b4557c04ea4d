"""How fast forecasts are, as ratios measured in one run. Run it on an otherwise idle machine.

python benchmarks/inference.py [CORPUS_DAY.nc]
"""

import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from io import StringIO

import numpy as np
import torch
import xarray as xr

import npm
from npm.networks.runtime.runner import Runner, has_bfloat16
from npm.networks.system import TwoStage
from npm.nowcasters.network_input import NetworkInput
from npm.scenes.scene import images_of
from npm.training.recipe import load_recipe


def seconds(work, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def storms(side, resolution, channels=("ir105",)):
    degrees = side * resolution
    box = (40, -degrees / 2, 40 + degrees, degrees / 2)
    images = images_of(npm.simulate(hours=6, step_minutes=60, bbox=box, resolution=resolution))
    return images[list(channels)].load().drop_encoding()


def as_scene(images):
    return xr.DataTree.from_dict({"images": images[["ir105"]]})


def paper_stage_one(bfloat16=False):
    architecture = load_recipe("paper").model
    images = storms(900, architecture.resolution, architecture.channels)
    torch.manual_seed(0)
    system = TwoStage(architecture)
    runner = Runner(system, "cpu", bfloat16=bfloat16)
    given = NetworkInput.build(images, architecture, runner.stride)
    inputs = given.frames, given.conditions(images.indexes["time"][-1])
    matrix = torch.randn(4096, 4096)
    flops = 2 * 4096**3 / seconds(lambda: matrix @ matrix, 3)
    outputs = []
    taken = seconds(lambda: outputs.append(runner.images(*inputs).numpy()), 3)
    line = (
        f"paper stage 1, 900 x 900, random weights, {'bfloat16' if bfloat16 else 'float32'}: {taken:.1f} s, the "
        f"time of {taken * flops / 1e12:.2f} TFLOP of float32 matrix product; {peak_gigabytes():.2f} GB"
    )
    if not bfloat16:
        return line
    exact = Runner(system, "cpu", bfloat16=False).images(*inputs).numpy()
    squares = (architecture.to_kelvin(outputs[0]) - architecture.to_kelvin(exact)) ** 2
    return f"{line}; worst channel {np.sqrt(squares.mean((0, 1, 3, 4))).max():.2f} K RMS from float32"


def paper_stage_one_in_bfloat16():
    return paper_stage_one(True) if has_bfloat16(torch.device("cpu")) else "This processor has no bfloat16."


def starter_against_pysteps():
    with redirect_stdout(StringIO()):
        from pysteps import extrapolation, motion

    warnings.simplefilter("ignore")
    images = storms(300, 0.1)
    scene, frames = as_scene(images), 300 - images["ir105"].values.astype("f8")

    def pysteps():
        extrapolation.get_method("semilagrangian")(
            frames[-1], motion.get_method("lucaskanade")(frames[-3:]), 6
        )

    pairs = [(seconds(lambda: npm.forecast(scene, device="cpu"), 1), seconds(pysteps, 1)) for _ in range(10)]
    ours, theirs = np.median(pairs, axis=0)
    return f"starter, 300 x 300: {ours:.2f} s, {ours / theirs:.2f} times pysteps' {theirs:.2f} s"


def starter_on_ten_times_the_area():
    scenes = [as_scene(storms(side, 0.1)) for side in (300, 950)]
    small, large = (seconds(lambda scene=scene: npm.forecast(scene, device="cpu"), 5) for scene in scenes)
    return f"starter, 950 x 950: {large / small:.1f} times the time of 300 x 300"


def starter_on_a_full_disk():
    scene = as_scene(storms(1200, 0.1))
    taken = seconds(lambda: npm.forecast(scene, device="cpu"), 1)
    return f"starter, 1200 x 1200: {taken:.1f} s, {peak_gigabytes():.2f} GB"


def cold_command():
    """On a file of the size of a corpus day, or on the file that is named on the command line."""
    with tempfile.TemporaryDirectory() as folder:
        day = sys.argv[1] if len(sys.argv) > 1 else f"{folder}/simulated.nc"
        if len(sys.argv) == 1:
            images = images_of(npm.simulate(hours=24, bbox=(40, -15, 70, 15)))[["ir105"]]
            images.drop_encoding().drop_vars("crs").rename(y="lat", x="lon").to_netcdf(day)
        commands = (
            ["-m", "workbench.cli", "forecast", day, "-o", f"{folder}/f.nc"],
            ["-c", "import torch, xarray"],
        )
        runs = [
            partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
            for words in commands
        ]
        ours, imports = np.median([[seconds(run, 1) for run in runs] for _ in range(5)], axis=0)
    return f"cold `nowcast forecast`: {ours:.2f} s, {ours / imports:.2f} times importing torch and xarray"


BENCHMARKS = (
    starter_against_pysteps,
    starter_on_ten_times_the_area,
    starter_on_a_full_disk,
    cold_command,
    paper_stage_one,
    paper_stage_one_in_bfloat16,
)

if __name__ == "__main__":
    print(f"{torch.get_num_threads()} threads")
    # Each in a new process, so that its peak memory is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for benchmark in BENCHMARKS:
            print(pool.submit(benchmark).result(), flush=True)
