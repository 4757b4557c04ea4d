"""Arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

from npm.errors import OutputError

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders or globs; formats may be mixed.")
]
BBox = Annotated[str | None, typer.Option(metavar="W,S,E,N", help="The area, in degrees. It may cross 180.")]
Device = Annotated[str, typer.Option(help="Where networks run: auto, cpu, cuda, cuda:1 or mps.")]


def check_suffix(output: Path, *allowed: str) -> str:
    """The output's suffix. Call it first, so that no work is lost to a bad name."""
    if output.suffix.lower() not in allowed:
        raise OutputError(
            f"Cannot tell what to write to {output}: its name must end in {' or '.join(allowed)}."
        )
    return output.suffix.lower()
