"""Arguments that several subcommands share."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from npm.readers.paths import expand, split_endings
from npm.support.errors import OutputError
from npm.support.files import check_suffix as check_suffix


def check_inputs(inputs: list[str] | None) -> list[str] | None:
    """Refuse a mistyped path while the arguments are parsed, before anything slow is imported."""
    for given in inputs or ():
        expand(split_endings(given)[0])
    return inputs


def check_growing_inputs(inputs: Sequence[str]) -> None:
    """As `check_inputs`, but a glob may match nothing yet."""
    check_inputs([given for given in inputs if not glob.has_magic(given)])


INPUTS_HELP = "Files, folders or globs; formats may be mixed."
Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help=INPUTS_HELP, callback=check_inputs)]
OptionalInputs = Annotated[
    list[str] | None, typer.Argument(metavar="[INPUT]...", help=INPUTS_HELP, callback=check_inputs)
]
BBox = Annotated[str | None, typer.Option(metavar="W,S,E,N", help="The area, in degrees. It may cross 180.")]
Variables = Annotated[
    list[str] | None,
    typer.Option(
        "--variable", metavar="ROLE=NAME[:UNITS]", help="Name a variable in your file: ir105=temp11."
    ),
]
SatpyReader = Annotated[
    str | None,
    typer.Option("--reader", metavar="NAME", help="One of satpy's readers, for other satellites' files."),
]
Device = Annotated[str, typer.Option(help="Where networks run: auto, cpu, cuda, cuda:1 or mps.")]


def protect_inputs(output: Path, inputs: Sequence[str], others: Sequence[Path] = ()) -> None:
    """Refuse to write over a data file among the inputs, or over `others`. An earlier result among them may go."""
    from npm.forecasts.files import is_forecast
    from npm.readers.listing import list_files
    from npm.support.netcdf import product_of

    output = output.expanduser()
    if not output.is_file():
        return
    is_data = any(map(output.samefile, list_files(inputs) if inputs else ())) and not (
        is_forecast(output) or product_of(output)
    )
    if is_data or any(path.exists() and path.samefile(output) for path in map(Path.expanduser, others)):
        raise OutputError(f"{output} is one of the inputs. Choose another name for the output.")
