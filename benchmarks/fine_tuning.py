"""Does fine-tuning help? One network learns South America, is tuned on West Africa, and is scored on its test day.

python benchmarks/fine_tuning.py CORPUS
"""

import sys
import tempfile
from pathlib import Path

import npm
from npm.training.comparison import before_and_after
from npm.training.recipe import load_recipe

if __name__ == "__main__":
    source, target = (
        npm.open_scenes(Path(sys.argv[1]) / f"{name}_*.nc") for name in ("south-america", "west-africa")
    )
    recipe = load_recipe("starter").changed(
        split={"train_on_validation": False}, distillation={"teachers": 0}, schedule={"steps": 800}
    )
    with tempfile.TemporaryDirectory() as scratch:
        first, tuned = Path(scratch) / "south-america", Path(scratch) / "tuned"
        npm.train(recipe, source, first)
        npm.train(recipe, target, tuned, start_from=first)
        print(before_and_after(npm.load_model(first), npm.load_model(tuned), target))
