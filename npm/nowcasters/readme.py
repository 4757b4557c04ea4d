"""A model's README.md: its card for people, under the metadata that the Hugging Face Hub reads."""

import datetime as dt
import hashlib
import logging
import re
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

import yaml

from npm.geo.grid import Box
from npm.networks.past_rain.prediff import PreDiffConfig
from npm.nowcasters.card import ModelCard
from npm.nowcasters.hub import HUB_FORM, repository_of
from npm.support import markdown
from npm.support.files import PathLike, atomic_path
from npm.support.quantities import GLOBAL_RAIN

README_FILE = "README.md"
# The Hub refuses an upload whose licence is not on its list. These are the usual ones for weights.
HUB_LICENCES = re.compile(
    r"apache-2\.0|mit|isc|unlicense|openrail|bsd(-[23]-clause)?|[al]?gpl-3\.0|gpl-2\.0|lgpl-2\.1|mpl-2\.0"
    r"|eupl-1\.1|etalab-2\.0|odc-by|odbl|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0"
)
_ADDRESS = re.compile(r"\b(?!hf:)[a-z][a-z0-9+]*://\S*", re.I)
_FOLDERS = re.compile(r"(?<![\w:/\\.])(?:[A-Za-z]:|~|\.\.?)?[/\\]+(?:[^/\\:\n]*[^/\\:\s~][/\\]+)+")


def public_text(text: str) -> str:
    """Text from a user's files or from an error, fit to publish: escaped, and with no folders or addresses.

    A folder may name its owner, and an address may hold a key.
    """
    return markdown.escaped(_FOLDERS.sub("", _ADDRESS.sub("(an address)", text)))


def name_of_parent(model: PathLike) -> str:
    """How a card names the model that it was tuned from."""
    return markdown.escaped(str(model) if repository_of(model) else Path(model).name)


def hub_metadata(card: ModelCard, parent: PathLike | None = None) -> dict[str, object]:
    """The YAML at the top of a card. `parent` is the model that it was tuned from."""
    licence = re.sub(r"[^a-z0-9.]+", "-", card.licence.lower()).strip("-")
    metadata: dict[str, object] = {"license": licence}
    if not HUB_LICENCES.fullmatch(licence):
        metadata = {"license": "other", "license_name": licence or "other"}
    tags = ["weather", "precipitation-nowcasting", "geostationary-satellite"]
    if any(region.simulated for region in card.regions):
        tags.append("simulated-data")
    metadata |= {"library_name": "npm-workbench", "pipeline_tag": "time-series-forecasting", "tags": tags}
    return metadata | ({"base_model": repository_of(parent)} if repository_of(parent) else {})


def _days(days: Sequence[dt.date]) -> str:
    return f"{len(days):,}, from {min(days)} to {max(days)}" if days else "none"


def _network_rows(card: ModelCard, parent: PathLike | None) -> list[list[str]]:
    model = card.architecture
    inputs = [*model.channels, "terrain", *(extra.name for extra in model.extras)]
    if model.global_rain:
        inputs[inputs.index(GLOBAL_RAIN)] += f" (learnt from {' and '.join(card.global_models)})"
    networks: list[str] = [model.stage1.kind, model.stage2.kind]
    if isinstance(model.past_rain, PreDiffConfig):
        inputs, networks = [], []
    if model.past_rain is not None:
        inputs.append("observed rain")
        networks.append(model.past_rain.kind)
    hours = model.leads * model.step_minutes / 60
    started = f"{name_of_parent(parent or '')} ({card.parent[:12]})" if card.parent else "random weights"
    return [
        ["What", "Is"],
        ["Takes", public_text(", ".join(inputs))],
        ["Gives", f"rain{' and its probabilities' if model.rates else ''}, to +{hours:g} h"],
        ["Grid and step", f"{model.resolution:g} degree, {model.step_minutes} minutes"],
        ["Networks", ", then ".join(networks)],
        ["Started from", started.strip()],
        ["Licence", markdown.escaped(card.licence)],
        ["Made by", markdown.escaped(card.software)],
        ["Weights", f"SHA-256 {card.checksum}"],
    ]


def _region_rows(card: ModelCard) -> list[list[str]]:
    rows = [
        [
            f"{Box(*region.box)}{' (simulated)' if region.simulated else ''}",
            public_text(region.images),
            public_text(region.truth),
            _days(region.days),
            _days(region.test_days),
        ]
        for region in card.regions
    ]
    return [["West, south, east, north", "Images", "Observed rain", "Days learnt from", "Test days"], *rows]


def _simulation_warning(card: ModelCard) -> str:
    if card.simulated:
        return "**Trained on simulated weather only. Never use it for a real forecast.**"
    partly = any(region.simulated for region in card.regions)
    return "**Some of its training data is simulated,** as marked below." if partly else ""


def _general_findings(card: ModelCard) -> list[str]:
    seasons = "" if card.whole_year else "- In the seasons that its training days leave out.\n"
    return [
        "## Scores",
        "This card has none. `nowcast verify` scores the model, and marks any day that it learnt from.",
        "## Where not to trust it",
        f"{seasons}- Outside the regions above, and on images from another satellite.\n"
        "- Wherever its observed rain is wrong, since it learnt those errors.",
    ]


def model_readme(
    card: ModelCard,
    parent: PathLike | None = None,
    *,
    title: str = "A model that forecasts rain",
    summary: str = "",
    findings: Sequence[str] = (),
) -> str:
    """The text of a card. `findings` are blocks of Markdown on its scores and limits, if those are known."""
    blocks = [
        f"---\n{yaml.safe_dump(hub_metadata(card, parent), sort_keys=False)}---",
        f"# {title}",
        _simulation_warning(card),
        summary,
        "It runs in NPM Workbench. Name its folder, or its place on the Hugging Face Hub:",
        f"```sh\nnowcast forecast IMAGES --model {HUB_FORM} -o forecast.nc\n```",
        "## The model",
        markdown.table(_network_rows(card, parent)),
        "## Training data",
        markdown.table(_region_rows(card)),
        "`model.json` lists every day, and holds the recipe.",
        *(findings or _general_findings(card)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _signed(text: str) -> str:
    """`text` and a hidden last line with its checksum, by which a later run knows whether it was edited."""
    return f"{text}\n<!-- generated: {hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n"


def _may_replace(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    text = path.read_text(encoding="utf-8", errors="replace")
    return text == _signed(text.rpartition("\n<!-- generated: ")[0])


def save_readme(folder: Path, text: str) -> None:
    """Write README.md. One that the user has written or edited stays, and the new card goes beside it."""
    names = chain([README_FILE], (f"README-{number}.md" for number in count(2)))
    name = next(name for name in names if _may_replace(folder / name))
    with atomic_path(folder / name) as partial:
        partial.write_text(_signed(text), encoding="utf-8")
    if name != README_FILE:
        logging.getLogger("npm").warning(
            "%s may hold your own text, and is left as it is. The new model's card is %s.",
            folder / README_FILE,
            name,
        )
