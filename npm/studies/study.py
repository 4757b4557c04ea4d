"""Study files."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic
from pydantic import Field, PositiveFloat, PositiveInt

from npm.nowcasters.registry import named_in_file
from npm.support.errors import InputError
from npm.support.files import PathLike
from npm.support.yaml_files import load_yaml_model, readable_up_to
from npm.training.recipe import Recipe, Section, load_recipe

FORMAT_VERSION = 1
STUDIES_FOLDER = Path(__file__).parent


class Entry(Section):
    recipe: str  # a name, or a file beside the study
    seeds: Annotated[int, Field(ge=1, le=10)] = 1

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_name(cls, entry: Any) -> Any:
        return {"recipe": entry} if isinstance(entry, str) else entry


class Study(Section):
    format_version: Annotated[PositiveInt, readable_up_to(FORMAT_VERSION)] = FORMAT_VERSION
    title: str = "Study"
    seconds: PositiveFloat | None = None  # of training for each stage of each run; else the recipes' steps
    shares: Literal["stage1", "stage2", "nothing"] = "nothing"  # the others borrow this from the first recipe
    recipes: Annotated[list[Entry], Field(min_length=1, max_length=100)]
    rivals: list[str] = Field(["persistence"])  # names, or model folders beside the study

    @pydantic.model_validator(mode="after")
    def _distinct(self) -> Self:
        names = [Path(entry.recipe).stem for entry in self.recipes] + list(self.rivals)
        if len(set(names)) < len(names):
            raise ValueError("each recipe and rival needs a name of its own")
        return self


class Run(NamedTuple):
    name: str  # the recipe's
    seed: int
    recipe: Recipe

    @property
    def label(self) -> str:
        return f"{self.name}-seed{self.seed}"


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(STUDIES_FOLDER.glob("*.yaml"))}


def load_study(study: PathLike) -> tuple[Study, list[Run]]:
    """A shipped study by name, or a YAML file; and its runs, with every recipe checked."""
    path = shipped_studies().get(str(study), Path(study).expanduser())
    if not path.is_file():
        raise InputError(
            f"There is no study {str(study)!r}. Give a YAML file or one of: {', '.join(shipped_studies())}."
        )
    loaded = load_yaml_model(path, Study)
    runs = []
    for entry in loaded.recipes:
        recipe = load_recipe(entry.recipe, path.parent)
        seeds = range(recipe.seed, recipe.seed + entry.seeds)
        runs += [Run(Path(entry.recipe).stem, seed, recipe.changed(seed=seed)) for seed in seeds]
    rivals = [str(named_in_file(rival, path.parent)) for rival in loaded.rivals]
    return loaded.model_copy(update={"rivals": rivals}), runs
