"""The reference pages, made from the docstrings, the command's help and the recipe's schema."""

import ast
import dataclasses
import inspect
import pkgutil
import textwrap
from itertools import pairwise
from typing import Literal, get_args, get_origin, get_type_hints

import pydantic
import typer
import yaml
from public_names import PUBLIC_NAMES
from typer.testing import CliRunner

from npm.training.recipe import Recipe
from workbench.cli import app

NOTICE = "<!-- `make docs` writes this page from the source. Edit that, not this. -->"


def python_page():
    parts = ["# Python reference", "In Python, `help(name)` gives the same text as the site."]
    for heading, names in PUBLIC_NAMES.items():
        found = {name: pkgutil.resolve_name(name) for name in names}
        rows = [f"| `{name}` | {inspect.getdoc(thing).splitlines()[0]} |" for name, thing in found.items()]
        parts += [f"## {heading}", "\n".join(["| Name | Is |", "|---|---|", *rows])]
        parts += [
            f"::: {thing.__module__}.{thing.__name__}\n    options:\n      heading: {name}\n      toc_label: {name}"
            for name, thing in found.items()
        ]
    return parts


def command_page():
    parts = [
        "# Command reference",
        "This is the help of each subcommand. [The command](../command.md) is an overview.",
    ]
    for name in typer.main.get_command(app).commands:
        shown = CliRunner().invoke(app, [name, "--help"], prog_name="nowcast", terminal_width=100).output
        parts += [f"## nowcast {name}", f"```text\n{shown.strip()}\n```"]
    return parts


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


def _section_parts(section, places):
    """A heading and a table. A setting with no description raises a KeyError."""
    defaults, described = pydantic.TypeAdapter(section).json_schema(), descriptions(section)
    defaults, kinds = defaults["properties"], get_type_hints(section)
    rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name in defaults:
        if name != "kind":
            default = defaults[name].get("default", {})
            shown = yaml.safe_dump([default], default_flow_style=True).strip()[1:-1]
            choices = ", ".join(f"`{choice}`" for choice in _choices(kinds[name]))
            meaning = described[name] + (f" Choices: {choices}." if choices else "")
            rows.append(f"| `{name}` | {'' if isinstance(default, dict) else f'`{shown}`'} | {meaning} |")
    kind = f", of kind `{defaults['kind']['default']}`" if "kind" in defaults else ""
    heading = ", ".join(f"`{place}`" for place in places) + kind if places else "The top level"
    return [f"## {heading}", " ".join(inspect.getdoc(section).split()), "\n".join(rows)]


def _places(section, prefix, found):
    """Where in a recipe each kind of section may stand."""
    for name, kind in get_type_hints(section).items():
        for inner in _sections_in(kind):
            found.setdefault(inner, []).append(prefix + name)
            _places(inner, f"{prefix}{name}.", found)
    return found


def recipe_page():
    parts = ["# Recipe reference", "These are all the settings of a [recipe](../training.md#recipes)."]
    for section, places in _places(Recipe, "", {Recipe: []}).items():
        parts += _section_parts(section, places)
    return parts


def pages():
    """The text of each page, by its path."""
    made = {"python": python_page(), "command": command_page(), "recipe": recipe_page()}
    return {f"docs/reference/{name}.md": "\n\n".join([NOTICE, *parts]) + "\n" for name, parts in made.items()}
