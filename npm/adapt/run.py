"""`adapt`, from a box and some years to a model folder. Each step is skipped if a stopped run finished it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from npm.adapt.card import whole_sample_table, write_up
from npm.adapt.days import Day, count_roles, lacking_roles
from npm.adapt.folder import AdaptFolder, Run
from npm.adapt.gather import gather
from npm.adapt.judgement import Verdict, changes_table, judge
from npm.adapt.planning import Plan, plan
from npm.csv_files import write_csv
from npm.networks.runtime.runner import choose_device
from npm.nowcasters.model_folder import CARD_FILE, read_card
from npm.nowcasters.readme import save_readme
from npm.scenes.scene import BoxLike, open_scene
from npm.support.dates import Years
from npm.support.errors import DownloadError
from npm.support.extras import require
from npm.support.files import PathLike
from npm.support.kept import Announce
from npm.support.progress import Progress
from npm.training.start import starting_weights
from npm.verification.files import open_scores, save_scores
from npm.verification.run import verify


@dataclass(frozen=True)
class Adapted:
    """What `adapt` made. `print` shows the scores before and after, and the verdict.

    Attributes
    ----------
    folder
        The model, for `npm.forecast(..., model=folder)`. Its README.md is the card and the report.
    verdict
        "better" if a score gained clearly and none lost clearly; "worse" if the reverse; "mixed"; or
        "no better". A change is clear if its 95% interval leaves out 0.
    changes
        A row for each `month` and `score`: `before`, `after`, `change`, `change_low` and `change_high`.
    scores
        Of both models on the held-back days, as `npm.verify` gives them.

    Examples
    --------
    >>> region = ((-102, 28, -96, 33), "2022-2024")
    >>> adapted = npm.adapt.adapt(*region, "models/texas")  # doctest: +SKIP
    >>> model = adapted.folder if adapted.verdict == "better" else "npm"  # doctest: +SKIP
    """

    folder: Path
    verdict: Verdict
    changes: pd.DataFrame
    scores: xr.Dataset

    def __str__(self) -> str:
        verdict = f"{judge(self.changes)[1]} {self.scores.attrs['note']}".strip()
        return "\n".join([whole_sample_table(self.changes), verdict])


def adapt(
    bbox: BoxLike,
    years: Years,
    folder: PathLike,
    *,
    overwrite: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = True,
    announce: Announce = print,
    **choices: Any,
) -> Adapted:
    """Download a sample of a region's weather, fine-tune a model on it, and score it against the one before.

    A run that is stopped at any point is resumed by the same call, and ends with the same weights.

    Parameters
    ----------
    bbox
        The region: (west, south, east, north) in degrees.
    years
        2023, "2022-2024", "2019,2021-2022" or a list.
    folder
        A new or empty folder for the model, its report and the prepared days.
    overwrite
        Replace a finished model, or an unfinished run with other settings. Prepared days are used again,
        and the old model stays until the new one is finished.
    device
        Where to train and score: "auto" for a GPU if there is one, or "cpu", "cuda:1" and so on.
    scheduler
        The address of a Dask scheduler, whose workers download, prepare and score days side by side. They
        must see `folder`, and have any keys in their own environment.
    progress
        True for bars, or a function that each step calls with (done, total).
    announce
        Is told the plan, what is resumed, and which days are passed over.
    **choices
        Those of `npm.adapt.plan`: `days_per_month`, `images`, `truth`, `variables`, `leave_out`,
        `start_from`, `resolution`, `global_rain`, `recipe`, `steps` and `today`.

    Returns
    -------
    An `Adapted`, with the folder, the verdict and the scores.

    Examples
    --------
    It needs the network and takes hours, so look at the plan first.

    >>> region = ((-102, 28, -96, 33), "2022-2024")
    >>> print(npm.adapt.plan(*region))
    Region    -102,28,-96,33, downloaded as -105,25,-93,36
    ...
    >>> print(npm.adapt.adapt(*region, "models/texas"))  # doctest: +SKIP
    """
    output = AdaptFolder(Path(folder).expanduser().absolute())
    output.check_free(overwrite)
    choose_device(device)  # a wrong name is refused now, and not after hours of downloading
    stopped = output.stopped_run()
    # As of the day on which a stopped run began, so that it draws the same days.
    planned = plan(bbox, years, **{"today": stopped and stopped.today, **choices})
    wanted = planned.identity()
    if stopped and overwrite and wanted.changed_since(stopped.identity_beside(wanted)):
        stopped = None
        planned = plan(bbox, years, **choices)
    stores = {day: output.sample / planned.store_name(day) for day in planned.days}
    if not stopped:
        announce(str(planned))
        _check_keys(planned, stores, scheduler)
        # It refuses a model that the recipe cannot tune.
        starting_weights(planned.recipe, _first_weights(planned), {})

    with output.locked():
        run = output.begin(planned.today, planned.identity(), overwrite, announce)
        if not _is_gathered(run, stores):
            if run.stores:
                announce("The prepared days or your own rain files have changed, so training starts again.")
            output.forget_training()
            faults = gather(
                planned, stores, output.downloads, scheduler=scheduler, progress=progress, announce=announce
            )
            run = _with_gathered(run, stores, faults)
            output.record(run)
        stores = {day: store for day, store in stores.items() if store.name in run.stores}

        if not (output.model / CARD_FILE).exists():
            work = "Training" if planned.is_new_model else "Fine-tuning"
            announce(f"{work} on {choose_device(device)}. Days: {count_roles(list(stores))}.")
            _fine_tune(planned, stores, output.model, device, progress)
        scoring = partial(verify, device=device, scheduler=scheduler, progress=progress, announce=announce)
        scores = _score(planned, stores, output.model, scoring)

        changes = changes_table(scores)
        card = write_up(planned, list(stores), run.passed_over, read_card(output.model), scores, changes)
        _save_report(output.path, card, changes, scores)
        output.finish(run.stores)
    return Adapted(output.path, judge(changes)[0], changes, scores)


def _first_weights(planned: Plan) -> PathLike | None:
    return None if planned.is_new_model else planned.start_from


def _check_keys(planned: Plan, stores: dict[Day, Path], scheduler: str | None) -> None:
    """Refuse a missing key or package before anything is downloaded. A cluster's workers use their own keys."""
    if scheduler is None and not all(store.exists() for store in stores.values()):
        if planned.global_model:
            require("eccodes", "grib")
        for service in planned.services:
            service.request(planned.times(planned.days[-1])).source.check_key()


def _is_gathered(run: Run, stores: dict[Day, Path]) -> bool:
    """Whether every day of the sample is prepared. The sample is then fixed, and no network is needed."""
    return bool(run.stores) and set(run.stores) <= {store.name for store in stores.values() if store.exists()}


def _with_gathered(run: Run, stores: dict[Day, Path], faults: dict[Day, str]) -> Run:
    had = [day for day in stores if day not in faults]
    if lacking := lacking_roles(had):
        day, fault = next((day, fault) for day, fault in faults.items() if day.role in lacking)
        raise DownloadError(
            f"No day for {' or '.join(lacking)} could be had. {day.date}: {fault} "
            "The same command tries the missing days again."
        )
    passed_over = {day.date: fault for day, fault in faults.items()}
    return run.model_copy(update={"stores": [stores[day].name for day in had], "passed_over": passed_over})


def _fine_tune(planned: Plan, stores: dict[Day, Path], model: Path, device: str, progress: Progress) -> None:
    from npm.training.run import train  # Lightning is slow to import, and a plan does without it

    train(
        planned.recipe_for(list(stores)),
        open_scene(list(stores.values()), progress=None),
        model,
        start_from=_first_weights(planned),
        overwrite=True,  # only a checkpoint that no longer fits is ever there to be replaced
        device=device,
        processes=1,
        progress=progress,
    )


def _score(
    planned: Plan, stores: dict[Day, Path], model: Path, scoring: Callable[..., xr.Dataset]
) -> xr.Dataset:
    """Score both models on the held-back days, over the box itself. They read the margin too."""
    saved = model / "scores.nc"
    if not saved.exists():
        architecture = planned.parent.architecture
        hours = architecture.leads * architecture.step_minutes / 60
        held_back = [store for day, store in stores.items() if day.role == "test"]
        scene = open_scene(held_back, planned.box, progress=None)
        scoring(scene, [planned.start_from, model], hours=hours, by_month=True, output=saved)
    return open_scores(saved)


def _save_report(folder: Path, card: str, changes: pd.DataFrame, scores: xr.Dataset) -> None:
    save_scores(scores, folder / "scores.nc")
    write_csv(changes, folder / "changes.csv")
    save_readme(folder, card)
