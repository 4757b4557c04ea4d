"""`nowcast study`."""

from pathlib import Path
from typing import Annotated

import typer

from npm.support.errors import InputError
from workbench.cli.options import Device, check_inputs


def study(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="stage1, stage2, ablation, past-rain, or YAML files."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for models and results.")],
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
    device: Device = "auto",
) -> None:
    """Train several recipes at one budget and compare them. After a kill, the same command resumes."""
    import pandas as pd

    from npm.csv_files import write_csv
    from npm.networks.runtime.memory import keep_freed_memory
    from npm.studies.run import run_study
    from npm.studies.study import load_study
    from npm.support.files import atomic_path, cache_folder, data_folder
    from workbench.report.studies import save_study_plot, study_markdown

    keep_freed_memory()
    corpora = [
        str(home / "corpus")
        for home in (data_folder(), cache_folder())
        if home and (home / "corpus").is_dir()
    ]
    if not (data or corpora):
        raise InputError("Give the data with --data, or get the corpus with `nowcast fetch corpus`.")
    names, folder, tables = [Path(file).stem for file in files], output.expanduser(), []
    if len(set(names)) < len(names):
        raise InputError("Two studies have the same file name, so their results would overwrite each other.")
    for file in files:
        load_study(file)  # a slip in the last should not wait for the first to train
    for file, name in zip(files, names, strict=True):
        scores, table = run_study(
            file, data or corpora[:1], folder, seconds=seconds, device=device, overwrite=overwrite
        )
        markdown = study_markdown(scores, table)
        write_csv(table, folder / f"{name}.csv")
        save_study_plot(scores, table, folder / f"{name}.png")
        with atomic_path(folder / f"{name}.md") as partial:
            partial.write_text(markdown, encoding="utf-8")
        print(markdown)
        tables.append(table)
    if len(tables) > 1:
        write_csv(pd.concat(tables), folder / "comparisons.csv")
