"""Study files."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic
from pydantic import Field, PositiveFloat, PositiveInt

from npm.nowcasters.registry import named_in_file
from npm.studies.full_size import at_full_size
from npm.support.errors import InputError
from npm.support.files import PathLike
from npm.support.yaml_files import load_yaml_model, readable_up_to
from npm.training.recipe import Recipe, Section, load_recipe

FORMAT_VERSION = 2  # it added `layout`, and an entry's `full_size`, `changes` and `shares`
FULL_SIZE_ENDING = "-full"
STUDIES_FOLDER = Path(__file__).parent

Shared = Literal["stage1", "stage2", "nothing"]


class Entry(Section):
    recipe: str  # a name, or a file beside the study
    seeds: Annotated[int, Field(ge=1, le=10)] = 1
    full_size: bool = False  # whether it is `paper`, changed as this recipe changes `npm-small`
    changes: dict[str, Any] = Field({})  # settings that replace the recipe's
    shares: Shared | None = None  # in the place of the study's

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_name(cls, entry: Any) -> Any:
        return {"recipe": entry} if isinstance(entry, str) else entry

    @property
    def name(self) -> str:
        return Path(self.recipe).stem + (FULL_SIZE_ENDING if self.full_size else "")


class Study(Section):
    format_version: Annotated[PositiveInt, readable_up_to(FORMAT_VERSION)] = FORMAT_VERSION
    title: str = "Study"
    seconds: PositiveFloat | None = None  # of training for each stage of each run; else the recipes' steps
    shares: Shared = "nothing"  # the others borrow this from the first recipe
    layout: Literal["plain", "paper"] = "plain"  # "paper" scores and tabulates as the paper does
    recipes: Annotated[list[Entry], Field(min_length=1, max_length=100)]
    rivals: list[str] = Field(["persistence"])  # names, or model folders beside the study

    @pydantic.model_validator(mode="after")
    def _distinct(self) -> Self:
        names = [entry.name for entry in self.recipes] + list(self.rivals)
        if len(set(names)) < len(names):
            raise ValueError("each recipe and rival needs a name of its own")
        return self


class Run(NamedTuple):
    name: str  # the recipe's
    seed: int
    recipe: Recipe
    shares: Shared

    @property
    def label(self) -> str:
        return f"{self.name}-seed{self.seed}"


def borrowed_stage(run: Run, first: Run) -> int | None:
    """The stage that `run` takes from the study's first run: the shared one, if theirs are the same."""
    ours, theirs = run.recipe.model, first.recipe.model
    if run.shares == "nothing" or run is first or ours.rates or ours.past_rain or theirs.past_rain:
        return None
    return int(run.shares[-1]) if getattr(ours, run.shares) == getattr(theirs, run.shares) else None


def is_scored_alone(study: Study, run: Run, first: Run) -> bool:
    """Whether only its stage 2 is scored, on observed images, as in the paper's Table 3."""
    return study.layout == "paper" and borrowed_stage(run, first) == 1


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(STUDIES_FOLDER.glob("*.yaml"))}


def load_study(study: PathLike, seconds: float | None = None) -> tuple[Study, list[Run]]:
    """A shipped study by name, or a YAML file; and its runs, with every recipe checked.

    `seconds` replaces its budget for each stage.
    """
    path = shipped_studies().get(str(study), Path(study).expanduser())
    if not path.is_file():
        raise InputError(
            f"There is no study {str(study)!r}. Give a YAML file or one of: {', '.join(shipped_studies())}."
        )
    loaded = load_yaml_model(path, Study)
    runs = []
    for entry in loaded.recipes:
        recipe = load_recipe(entry.recipe, path.parent)
        recipe = (at_full_size(recipe) if entry.full_size else recipe).changed(**entry.changes)
        shares = entry.shares or loaded.shares
        seeds = range(recipe.seed, recipe.seed + entry.seeds)
        runs += [Run(entry.name, seed, recipe.changed(seed=seed), shares) for seed in seeds]
    rivals = [str(named_in_file(rival, path.parent)) for rival in loaded.rivals]
    return loaded.model_copy(update={"rivals": rivals, "seconds": seconds or loaded.seconds}), runs
