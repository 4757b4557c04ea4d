"""Build every system of `nowcast study paper` at full size, train it for one step, and score one forecast.

The data is a small made-up Sat2Rdr folder, cut to a box across the edge of its radar, and the crops are small.
So this shows that each system runs, and nothing of its skill.

PYTHONPATH=.:tests/helpers python benchmarks/paper.py
"""

import tempfile
import time
from pathlib import Path

import sat2rdr_folder
import xarray as xr

import npm
import npm.training.run
from npm.nowcasters.model_folder import read_model
from npm.studies.study import load_study
from npm.studies.training import train_runs
from npm.support.quantities import SURROUNDINGS

BOX = (123.9, 35.7, 124.7, 36.3)
ISSUED = "2023-07-01T05:00"


def for_one_step(run):
    crops, steps = {"crop": 32, "batch": 2}, {"steps": 1}
    model = {"stage2": {"sampling_steps": 2}} if run.recipe.model.stage2.kind == "bbdm" else {}
    recipe = run.recipe.changed(
        model=model, sampling=crops, stage2_sampling=crops, schedule=steps, stage2_schedule=steps
    )
    return run._replace(recipe=recipe)


def main(folder):
    whole = npm.open_scene(sat2rdr_folder.build(folder / "sat2rdr", whole=True), BOX)
    without_margin = {
        name: child.to_dataset().drop_vars(SURROUNDINGS) for name, child in whole.children.items()
    }
    scene = xr.DataTree.from_dict(without_margin).load()
    npm.training.run.VALIDATION_CELLS = 1
    study, runs = load_study("paper")
    runs = list(map(for_one_step, runs))
    train_runs(study, runs, [scene], folder / "models", "auto", print)
    for run in runs:
        model = folder / "models" / run.label
        scores = npm.verify(scene, [model], "radar", start=ISSUED, end=ISSUED, hours=1)
        cells = sum(
            scores[name][0, 0, 0].item() for name in ("hits", "misses", "false_alarms", "correct_negatives")
        )
        weights = sum(weight.numel() for weight in read_model(model)[0].parameters())
        print(f"{run.label:30}{weights:12,} parameters{cells:8,} cells scored", flush=True)
    print(f"{time.process_time():.0f} s of processor time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
