"""How fast forecasts are, as ratios measured in one run. Run it on an otherwise idle machine.

python benchmarks/inference.py
"""

import multiprocessing
import resource
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import torch
import xarray as xr

import npm
from npm.networks.runtime.runner import Runner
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


def storms(side, resolution):
    degrees = side * resolution
    box = (40, -degrees / 2, 40 + degrees, degrees / 2)
    images = images_of(npm.simulate(hours=6, step_minutes=60, bbox=box, resolution=resolution))
    return images.load()


def as_scene(images):
    return xr.DataTree.from_dict({"images": images[["ir105"]]})


def paper_stage_one():
    architecture = load_recipe("paper").model
    images = storms(900, architecture.resolution)
    torch.manual_seed(0)
    system = TwoStage(architecture)
    runner = Runner(system, "cpu")
    given = NetworkInput.build(images, architecture, runner.stride)
    inputs = given.frames, given.conditions(images.indexes["time"][-1])
    matrix = torch.randn(4096, 4096)
    flops = 2 * 4096**3 / seconds(lambda: matrix @ matrix, 3)
    outputs = []
    taken = seconds(lambda: outputs.append(runner.images(*inputs).numpy()), 3)
    peak = peak_gigabytes()
    exact = Runner(system, "cpu", bfloat16=False).images(*inputs).numpy()
    error = np.sqrt(
        np.mean((architecture.to_kelvin(outputs[0]) - architecture.to_kelvin(exact)) ** 2, (0, 1, 3, 4))
    )
    return (
        f"paper stage 1, 900 x 900, random weights, {'bfloat16' if runner.bfloat16 else 'float32'}: {taken:.1f} s, "
        f"the time of {taken * flops / 1e12:.2f} TFLOP of float32 matrix product (target 1.6); "
        f"{peak:.2f} GB (target 3); worst channel {error.max():.2f} K RMS from float32 (target 0.5)"
    )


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
    return f"starter, 300 x 300: {ours:.2f} s, {ours / theirs:.2f} times pysteps' {theirs:.2f} s (target 1)"


def starter_on_ten_times_the_area():
    scenes = [as_scene(storms(side, 0.1)) for side in (300, 950)]
    small, large = (seconds(lambda scene=scene: npm.forecast(scene, device="cpu"), 5) for scene in scenes)
    return f"starter, 950 x 950: {large / small:.1f} times the time (target 12); {peak_gigabytes():.2f} GB (target 2.5)"


if __name__ == "__main__":
    print(f"{torch.get_num_threads()} threads")
    # Each in a new process, so that its peak memory is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for benchmark in (starter_against_pysteps, starter_on_ten_times_the_area, paper_stage_one):
            print(pool.submit(benchmark).result(), flush=True)
