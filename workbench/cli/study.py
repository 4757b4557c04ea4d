"""`nowcast study`."""

from pathlib import Path
from typing import Annotated

import typer

from npm.errors import InputError
from workbench.cli.options import Device


def study(
    file: Annotated[str, typer.Argument(help="stage1, stage2, ablation, or a YAML file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for models and results.")],
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT", help="Images and observed rain. May be repeated. [default: the corpus]"
        ),
    ] = None,
    device: Device = "auto",
) -> None:
    """Train several recipes at one budget and compare them. After a kill, the same command resumes."""
    from npm.csv_files import write_csv
    from npm.files import atomic_path, cache_folder, data_folder
    from npm.studies.run import run_study
    from workbench.study_report import save_study_plot, study_markdown

    corpora = [
        str(home / "corpus")
        for home in (data_folder(), cache_folder())
        if home and (home / "corpus").is_dir()
    ]
    if not (data or corpora):
        raise InputError("Give the data with --data, or get the corpus with `nowcast fetch corpus`.")
    scores, table = run_study(file, data or corpora[:1], output, device=device)
    name, folder, markdown = Path(file).stem, output.expanduser(), study_markdown(scores, table)
    write_csv(table, folder / f"{name}.csv")
    save_study_plot(scores, table, folder / f"{name}.png")
    with atomic_path(folder / f"{name}.md") as partial:
        partial.write_text(markdown, encoding="utf-8")
    print(markdown)
