"""Write the reference pages, and build the manual into site/. A broken link fails the build.

python manual/build.py [FOLDER]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import reference
from mkdocs.commands.build import build
from mkdocs.config import load_config

ROOT = Path(__file__).parents[1]
# They keep their places, so that one relative link serves the repository and the site.
PAGES = ("*.md", "LICENSE", "CITATION.cff", "docs/**/*", "npm/models/*/README.md")


def build_site(site):
    with tempfile.TemporaryDirectory() as gathered:
        for path in (path for pattern in PAGES for path in ROOT.glob(pattern) if path.is_file()):
            target = Path(gathered, path.relative_to(ROOT))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
        build(load_config(str(ROOT / "manual/mkdocs.yml"), docs_dir=gathered, site_dir=str(site)))


if __name__ == "__main__":
    import logging

    logging.basicConfig(format="%(message)s")
    for name, text in reference.pages().items():
        (ROOT / name).write_text(text, encoding="utf-8")
    build_site(Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "site").absolute())
