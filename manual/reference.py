"""The reference pages, made from the docstrings, the command's help and the recipe's schema."""

import ast
import dataclasses
import inspect
import pkgutil
import re
import textwrap
from collections import Counter
from itertools import pairwise
from typing import Literal, get_args, get_origin, get_type_hints

import pydantic
import typer
import yaml
from public_names import PUBLIC_NAMES

from npm.training.recipe import Recipe
from workbench.cli import app
from workbench.cli.options import INPUTS_HELP

NOTICE = "<!-- `make docs` writes this page from the source. Edit that, not this. -->"
SHARED_FROM = 3  # commands that have one option, or settings that two sections have alike
PLACEHOLDERS = {"int": "N", "float": "NUMBER", "path": "PATH"}
GAUGE_PREFIX = "For gauges: "


def _bullets(entries):
    return "\n".join(f"- {entry}" for entry in entries)


def _in_code(names):
    return ", ".join(f"`{name}`" for name in names)


def python_page():
    parts = [
        "# Python reference",
        "The site gives each name's parameters and an example, as `help(name)` does.",
    ]
    for heading, names in PUBLIC_NAMES.items():
        summaries = {name: inspect.getdoc(pkgutil.resolve_name(name)).splitlines()[0] for name in names}
        parts += [
            f"## {heading}",
            _bullets(f"[`{name}`](#{name}): {text}" for name, text in summaries.items()),
        ]
        parts += [f"::: {name}" for name in names]
    return parts


def _with_placeholder(label):
    """`--hours <float>` as `--hours NUMBER`. An argument's name is its placeholder."""
    name, _, python_type = label.partition(" <")
    if not (python_type and name.startswith("-")):
        return name
    return (
        f"{name} {next((word for kind, word in PLACEHOLDERS.items() if kind in python_type.lower()), 'TEXT')}"
    )


def _without_brackets(text):
    """Markdown would take `[default: 1]` for a link. Ranges such as `x>=0` are left to the command's errors."""
    text = re.sub(r"; [\d.<=]*x[<>=\d.]+(?=\])| \[[\d.<=]*x[<>=\d.]+\]", "", text)
    return re.sub(r"\[(default|required|env var)(.*?)\]", r"(\1\2)", text)


def _options(command):
    """The text for each argument and option, as `--help` has it, by its flags and placeholder."""
    found = {}
    for parameter in command.params:
        label, text = parameter.get_help_record(typer.Context(command))
        found[_with_placeholder(label)] = _without_brackets(" ".join(text.split()))
    return found


def _flag(label):
    return re.search(r"--[\w-]+", label)[0]


def _shared_options(by_command):
    """The labels and texts that several commands have alike. Of two meanings of a flag, the commoner is shared."""
    counts = Counter(entry for options in by_command for entry in options.items() if entry[0].startswith("-"))
    by_flag = {}
    for (label, text), count in counts.most_common():
        if count >= SHARED_FROM:
            by_flag.setdefault(_flag(label), (label, text))
    return dict(by_flag.values())


def command_page():
    commands = typer.main.get_command(app).commands
    options = {name: _options(command) for name, command in commands.items()}
    shared = _shared_options(options.values())
    for_gauges = {label: text for label, text in shared.items() if text.startswith(GAUGE_PREFIX)}
    parts = [
        "# Command reference",
        "`nowcast COMMAND --help` prints the same. An INPUT is a file, a folder or a glob, in any format.",
    ]
    for name, command in commands.items():
        arguments = [label for label in options[name] if not label.startswith("-")]
        usage = " ".join(["nowcast", name, *arguments])
        own = {label: text for label, text in options[name].items() if shared.get(label) != text}
        others = [_flag(label) for label in options[name] if label not in own and label not in for_gauges]
        entries = [f"`{label}`: {text}" for label, text in own.items() if not text.startswith(INPUTS_HELP)]
        if others:
            entries.append(f"[Shared options](#shared-options): {_in_code(others)}.")
        if for_gauges.items() <= options[name].items():
            entries.append("The [options for gauge tables](#options-for-gauge-tables).")
        parts += [f"## nowcast {name}", f"`{usage}`", " ".join(command.help.split()), _bullets(entries)]
    general = (f"`{label}`: {text}" for label, text in shared.items() if label not in for_gauges)
    gauges = (f"`{label}`: {text.removeprefix(GAUGE_PREFIX)}" for label, text in for_gauges.items())
    return [*parts, "## Shared options", _bullets(general), "## Options for gauge tables", _bullets(gauges)]


def descriptions(section):
    """The text that stands under each setting in the source of `section` and of its bases."""
    found = {}
    for base in reversed(section.__mro__):
        if base.__module__.startswith("npm."):
            body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body
            for setting, below in pairwise(body):
                if isinstance(setting, ast.AnnAssign) and isinstance(below, ast.Expr):
                    found[setting.target.id] = " ".join(below.value.value.split())
    return found


def _is_section(kind):
    return inspect.isclass(kind) and (dataclasses.is_dataclass(kind) or issubclass(kind, pydantic.BaseModel))


def _sections_in(kind):
    return [kind] if _is_section(kind) else [part for part in get_args(kind) if _is_section(part)]


def _choices(kind):
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for part in get_args(kind) for choice in _choices(part)]


def _settings(section, schema):
    """The table row of each setting, by its name. A setting with no description raises a KeyError."""
    described, kinds, entries = descriptions(section), get_type_hints(section), {}
    for name, properties in schema.items():
        if name != "kind":
            default = properties.get("default", {})
            shown = yaml.safe_dump([default], default_flow_style=True).strip()[1:-1]
            cell = "" if isinstance(default, dict) else f"`{shown}`"
            choices = f" Choices: {_in_code(_choices(kinds[name]))}." if _choices(kinds[name]) else ""
            entries[name] = f"| `{name}` | {cell} | {described[name]}{choices} |"
    return entries


def _places(section, prefix, found):
    """Where in a recipe each kind of section may stand."""
    for name, kind in get_type_hints(section).items():
        for inner in _sections_in(kind):
            found.setdefault(inner, []).append(prefix + name)
            _places(inner, f"{prefix}{name}.", found)
    return found


def recipe_page():
    parts = ["# Recipe reference", "Every setting of a [recipe](../training.md#recipes)."]
    first_kinds = {}  # for each place in a recipe, the name and the settings of its first kind
    for section, places in _places(Recipe, "", {Recipe: []}).items():
        schema = pydantic.TypeAdapter(section).json_schema()["properties"]
        entries, summary = _settings(section, schema), " ".join(inspect.getdoc(section).split())
        heading = _in_code(places) or "The top level"
        if "kind" in schema:
            kind = schema["kind"]["default"]
            first_kind, first_entries = first_kinds.setdefault(heading, (kind, entries))
            alike = [name for name, entry in entries.items() if first_entries.get(name) == entry]
            if kind != first_kind and len(alike) >= SHARED_FROM:
                summary += f" As in the kind `{first_kind}`, it has {_in_code(alike)}."
                entries = {name: entry for name, entry in entries.items() if name not in alike}
            heading += f", of kind `{kind}`"
        table = ["| Setting | Default | Meaning |", "|---|---|---|", *entries.values()] if entries else []
        parts += [f"## {heading}", summary, "\n".join(table)]
    return parts


def pages():
    """The text of each page, by its path."""
    made = {"python": python_page(), "command": command_page(), "recipe": recipe_page()}
    return {
        f"docs/reference/{name}.md": "\n\n".join(filter(None, [NOTICE, *parts])) + "\n"
        for name, parts in made.items()
    }
