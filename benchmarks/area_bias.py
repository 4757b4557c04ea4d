"""How the starter's `area_bias` is found: by holding back each of the corpus's training days in turn.

Each fold trains one network, cuts it to the observed area on its own days, and is scored on the days
that it never saw. The recipe takes the factors that bring the pooled area back to 1. Test days are not read.

    python benchmarks/area_bias.py CORPUS
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch

import npm
from npm.training.comparison import held_back
from npm.training.recipe import load_recipe

FOLDS = [
    ["2019-12-25", "2019-12-26", "2016-08-01"],
    ["2019-12-27", "2019-12-28", "2016-08-02"],
    ["2019-12-29", "2016-08-03"],
]


def areas(corpus, days):
    """The forecast and the observed area at each threshold, on the held-back `days`."""
    torch.set_num_threads(1)
    files = [next(corpus.glob(f"*_{day.replace('-', '')}.nc")) for fold in FOLDS for day in fold]
    scenes = npm.open_scenes(files)
    recipe = load_recipe("starter").changed(
        model={"members": 1},
        schedule={"steps": 1000},
        split={"test": [{"first": day, "last": day} for day in days]},
        area_bias=[1] * 6,
        save_every=1000,
    )
    with tempfile.TemporaryDirectory() as folder:
        model = npm.load_model(npm.train(recipe, scenes, folder, progress=False))
    scores = npm.verify(held_back(model.card, scenes), [model]).isel(model=0)
    counts = [(scores["hits"] + scores[other]).sum("lead").values for other in ("false_alarms", "misses")]
    volume = scores["total_volume_bias"].values[-1]
    print(days, "area bias", (counts[0] / counts[1]).round(2), f"volume {volume:.2f}", flush=True)
    return counts


if __name__ == "__main__":
    with ProcessPoolExecutor(len(FOLDS), multiprocessing.get_context("spawn")) as pool:
        forecast, observed = np.sum(list(pool.map(partial(areas, Path(sys.argv[1])), FOLDS)), axis=0)
    print("Factors at 1, 4 and 8 mm/h:", (observed / forecast).round(2))
