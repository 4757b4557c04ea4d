"""The notebooks and the apps that come with the package."""

import importlib.metadata
from pathlib import Path

KINDS = {"notebooks": "*.ipynb", "apps": "*.py"}


def shipped_examples() -> list[Path]:
    """An installed wheel keeps them under share/; a checkout, beside the packages."""
    root = Path(__file__).parents[1]
    if (root / "pyproject.toml").is_file():
        return [path for kind, pattern in KINDS.items() for path in sorted((root / kind).glob(pattern))]
    files = importlib.metadata.files("npm-workbench") or []
    return [
        Path(file.locate())
        for file in files
        if file.parent.name in KINDS and file.match(KINDS[file.parent.name])
    ]
