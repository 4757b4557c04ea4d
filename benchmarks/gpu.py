"""The paper's system at full size on one GPU: training steps, a forecast, and agreement with the CPU.

It needs only torch, Lightning and NumPy, and runs from a checkout with nothing installed:

    PYTHONPATH=. python benchmarks/gpu.py
    PYTHONPATH=. python benchmarks/gpu.py --device cpu --crop 256 --steps 2   # to try it without a GPU

The inputs are simulated noise, so it measures time, memory and arithmetic, not skill.
"""

import argparse
import time

import numpy as np
import torch
from lightning.fabric import Fabric
from torch.nn import functional as F

from npm.networks.conditions import Conditions
from npm.networks.runtime.runner import Runner, has_bfloat16
from npm.networks.system import Architecture, TwoStage
from npm.training.batch import Batch
from npm.training.objectives import ForecastObjective
from npm.training.translation import translation_objectives

STAGE2_CROP = 256


def simulated_batch(side):
    frames = F.interpolate(torch.randn(12, 3, side // 32, side // 32), size=(side, side), mode="bicubic")[
        None
    ]
    conditions = Conditions(torch.rand(1, 2, side, side), torch.tensor([208.0]), torch.full((1, side), 18.0))
    rain = 10 * (-frames[:, :, 0] - 1).clamp(min=0)
    return Batch(frames, torch.ones_like(rain, dtype=torch.bool), rain, conditions)


def timed(work, repeats, device):
    """The results, and the median seconds of all runs but the first."""
    results, times = [], []
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    for _ in range(repeats):
        started = time.perf_counter()
        results.append(work())
        times.append(time.perf_counter() - started)
    memory = f", {torch.cuda.max_memory_allocated() / 1e9:.1f} GB on the GPU" if device.type == "cuda" else ""
    return results, f"{np.median(times[1:] or times):.3f} s{memory}"


def train(fabric, name, objectives, batch, steps):
    pairs = [fabric.setup(part, torch.optim.Adam(part.parameters(), 1e-4)) for part in objectives]
    batch = batch.to(fabric.device)

    def step():
        losses = []
        for objective, optimiser in pairs:
            with torch.autocast(fabric.device.type, torch.bfloat16, enabled=has_bfloat16(fabric.device)):
                losses.append(sum(objective(batch).values()))
            fabric.backward(losses[-1])
            optimiser.step()
            optimiser.zero_grad()
        return losses[0].item()

    losses, cost = timed(step, steps, fabric.device)
    print(
        f"{name} at {batch.rain.shape[-1]} cells: loss {losses[0]:.3f} to {losses[-1]:.3f}; a step takes {cost}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--crop", type=int, default=768)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    torch.manual_seed(0)
    device, architecture = torch.device(options.device), Architecture()
    fabric = Fabric(accelerator=device.type, devices=1)
    system = TwoStage(architecture)
    train(fabric, "stage 1", [ForecastObjective(system, 0.1)], simulated_batch(options.crop), options.steps)
    train(
        fabric,
        "stage 2",
        translation_objectives(system.stage2, 3),
        simulated_batch(min(options.crop, STAGE2_CROP)),
        options.steps,
    )

    batch, runner = simulated_batch(900), Runner(system, options.device)
    inputs = batch.frames[:, :6], batch.conditions
    (forecast, *_), cost = timed(lambda: runner.forecast(*inputs), 6 if device.type == "cuda" else 1, device)
    print(f"both stages at 900 x 900, with transfers: {cost} (target 0.15 s on an H100)")
    if device.type == "cuda":
        frames, rain = Runner(system, "cpu", bfloat16=False).forecast(*inputs)
        kelvin = architecture.to_kelvin(forecast[0].numpy()) - architecture.to_kelvin(frames.numpy())
        rate = (forecast[1] - rain).square().mean().sqrt()
        print(f"from the CPU in float32: {np.sqrt(np.mean(kelvin**2)):.3f} K and {rate:.3f} mm/h RMS")


if __name__ == "__main__":
    main()
