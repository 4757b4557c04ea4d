"""`nowcast examples`."""

import importlib.metadata
from pathlib import Path
from typing import Annotated

import typer

from npm.support.files import atomic_path

KINDS = {"notebooks": "*.ipynb", "apps": "*.py"}


def shipped_examples() -> list[Path]:
    """An installed wheel keeps them under share/; a checkout, beside the packages."""
    root = Path(__file__).parents[2]
    if (root / "pyproject.toml").is_file():
        return [path for kind, pattern in KINDS.items() for path in sorted((root / kind).glob(pattern))]
    files = importlib.metadata.files("npm-workbench") or []
    return [
        Path(file.locate())
        for file in files
        if file.parent.name in KINDS and file.match(KINDS[file.parent.name])
    ]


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
