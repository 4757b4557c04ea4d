"""`nowcast examples`."""

from pathlib import Path
from typing import Annotated

import typer

from npm.support.files import atomic_path
from workbench.examples import shipped_examples


def examples(folder: Annotated[Path, typer.Argument(help="Where to put notebooks/ and apps/.")]) -> None:
    """Copy out the notebooks and the apps. A file that is already there is left as it is."""
    for source in shipped_examples():
        target = folder.expanduser() / source.parent.name / source.name
        if target.exists():
            print(f"Kept your {target}")
            continue
        with atomic_path(target) as partial:
            partial.write_bytes(source.read_bytes())
        print(f"Wrote {target}")
