"""`nowcast study`."""

from pathlib import Path
from typing import Annotated

import typer

from npm.support.errors import InputError
from workbench.cli.options import Device, check_inputs


def study(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="paper, stage1, stage2, ablation, past-rain, or YAML files."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for all its files.")] = Path(
        "studies"
    ),
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT",
            callback=check_inputs,
            help="Images and observed rain. May be repeated. [default: the corpus]",
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(min=0.001, help="Training time for each stage of each run. [default: the study's own]"),
    ] = None,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Train again any run whose recipe, budget or data has changed."),
    ] = False,
    plan: Annotated[
        bool, typer.Option("--plan", help="List the runs and their GPU hours, and train nothing.")
    ] = False,
    run: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Train only this run of --plan, as a job of its own. Nothing is scored."
        ),
    ] = None,
    processes: Annotated[
        int, typer.Option(min=1, help="With --run, the GPUs of this machine to train on.")
    ] = 1,
    device: Device = "auto",
) -> None:
    """Train several recipes and compare them. After a kill, the same command resumes."""
    from npm.networks.runtime.memory import keep_freed_memory
    from npm.studies.hours import estimate_hours
    from npm.studies.run import study_scenes, train_one_run
    from npm.studies.study import load_study

    keep_freed_memory()
    if len({Path(file).stem for file in files}) < len(files):
        raise InputError("Two studies have the same file name, so their results would overwrite each other.")
    if run is not None and len(files) > 1:
        raise InputError("--run counts the runs of one study. Name only that.")
    if processes > 1 and run is None and not plan:
        raise InputError("Several processes train one run at a time. Name it with --run.")
    # A slip in the last should not wait for the first to train.
    studies = {file: load_study(file, seconds) for file in files}
    inputs = {file: data or _default_data(file, loaded.layout, plan) for file, (loaded, _) in studies.items()}
    if plan:
        for file, (loaded, runs) in studies.items():
            scenes = study_scenes(loaded, inputs[file]) if inputs[file] else []
            print(f"{loaded.title}\n\n{estimate_hours(loaded, runs, scenes, device, processes)}\n")
    elif run is not None:
        train_one_run(
            files[0], run, inputs[files[0]], output, seconds=seconds, device=device, processes=processes,
            overwrite=overwrite,
        )  # fmt: skip
    else:
        _run_and_report(inputs, output.expanduser(), seconds, device, overwrite)


def _default_data(study: str, layout: str, only_planning: bool) -> list[str]:
    """The corpus. The paper's layout needs Sat2Rdr, but can be planned without it."""
    from npm.support.files import cache_folder, data_folder

    if layout == "paper" and only_planning:
        return []
    if layout == "paper":
        raise InputError(f"The study {study} needs the paper's data. Give the Sat2Rdr folder with --data.")
    for home in filter(None, (data_folder(), cache_folder())):
        if (home / "corpus").is_dir():
            return [str(home / "corpus")]
    raise InputError("Give the data with --data, or get the corpus with `nowcast fetch corpus`.")


def _run_and_report(
    inputs: dict[str, list[str]], folder: Path, seconds: float | None, device: str, overwrite: bool
) -> None:
    """Finish each study of `inputs` on its data, and write its table, its text and its plot."""
    import pandas as pd

    from npm.csv_files import write_csv
    from npm.studies.run import run_study
    from npm.support.files import atomic_path
    from workbench.report.paper_tables import paper_markdown, save_monthly_plot
    from workbench.report.studies import save_study_plot, study_markdown

    writers = {"plain": (study_markdown, save_study_plot), "paper": (paper_markdown, save_monthly_plot)}
    tables = []
    for file, data in inputs.items():
        scores, table = run_study(file, data, folder, seconds=seconds, device=device, overwrite=overwrite)
        name, (write_up, save_plot) = Path(file).stem, writers[scores.attrs["layout"]]
        markdown = write_up(scores, table)
        write_csv(table, folder / f"{name}.csv")
        save_plot(scores, table, folder / f"{name}.png")
        with atomic_path(folder / f"{name}.md") as partial:
            partial.write_text(markdown, encoding="utf-8")
        print(markdown)
        tables.append(table)
    if len(tables) > 1:
        write_csv(pd.concat(tables), folder / "comparisons.csv")
