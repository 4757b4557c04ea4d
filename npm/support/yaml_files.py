"""The one reader of YAML that users write: recipes, studies and cases."""

from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from npm.support.errors import InputError, LimitError
from npm.support.files import PathLike
from npm.support.versions import check_format

MAX_BYTES = 256_000
MAX_DEPTH = 20
MAX_NODES = 20_000
MAX_CHARACTERS = 4 * MAX_BYTES  # once every alias is written out

Model = TypeVar("Model", bound=pydantic.BaseModel)


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text, for the schema to convert.

    YAML's own guesses misread what people type: 1e-4 is text to it, 010 is 8, 17:00 is 1020 and
    NO is false. It also lets a repeated key silently win.
    """

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self.depth = 0

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        guessed = kind is yaml.ScalarNode and not tag.endswith((":null", ":merge"))
        return self.DEFAULT_SCALAR_TAG if guessed else tag

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise LimitError(f"it is nested more than {MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, _ in node.value:
                # Before the key is looked at: through aliases, a list may stand for gigabytes.
                if not isinstance(key, yaml.ScalarNode):
                    raise yaml.MarkedYAMLError(
                        problem="a list or a mapping is used as the name of a setting",
                        problem_mark=key.start_mark,
                    )
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return node


def _check_size(root: yaml.Node) -> None:
    """Aliases let a small file stand for a vast or endless one."""
    waiting = [root]
    count = 0
    characters = 0
    while waiting:
        node = waiting.pop()
        if (count := count + 1) > MAX_NODES:
            raise LimitError(f"it holds more than {MAX_NODES:,} values")
        if (
            isinstance(node, yaml.ScalarNode)
            and (characters := characters + len(node.value)) > MAX_CHARACTERS
        ):
            raise LimitError(f"its aliases stand for more than {MAX_CHARACTERS:,} characters")
        if isinstance(node, yaml.MappingNode):
            waiting += [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value


def readable_up_to(latest: int) -> pydantic.AfterValidator:
    """For a file's `format_version`."""

    def check(version: int) -> int:
        check_format(version, latest, "it", ValueError)  # the schema adds the name of the file
        return version

    return pydantic.AfterValidator(check)


def load_yaml(path: PathLike) -> dict[str, Any]:
    """The mapping in a file, with every value as text, a list, a mapping or None."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise LimitError(f"it is larger than {MAX_BYTES // 1000} kB")
        loader = _Loader(content)
        if root := loader.get_single_node():
            _check_size(root)
        settings = root and loader.construct_document(root)
    except LimitError as error:
        raise LimitError(f"Cannot read {path}: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}.") from error
    except ValueError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold settings, one `name: value` to a line.")
    return settings


def validate(settings: dict[str, Any], schema: type[Model], origin: PathLike) -> Model:
    """Check settings against a schema, naming each fault and where it is."""
    try:
        checked = schema.model_validate(settings)
    except pydantic.ValidationError as error:
        faults = []
        for fault in error.errors()[:10]:
            unknown = fault["type"] in ("extra_forbidden", "unexpected_keyword_argument")
            message = "no such setting" if unknown else fault["msg"].removeprefix("Value error, ")
            given = f" (found {fault['input']!r})" if isinstance(fault["input"], str) and not unknown else ""
            faults.append(f"\n  {'.'.join(map(str, fault['loc'])) or 'settings'}: {message}{given}")
        raise InputError(f"{origin} cannot be used:{''.join(faults)}") from None
    _refuse_grouped_digits(settings, checked.model_dump(), f"{origin} cannot be used:\n  ")
    return checked


def _refuse_grouped_digits(typed: Any, read: Any, where: str) -> None:
    """The schema takes a count of 8.000 for 8, but much of the world means 8000."""
    if isinstance(typed, dict) and isinstance(read, dict):
        for key in typed.keys() & read.keys():
            _refuse_grouped_digits(typed[key], read[key], f"{where}{key}.")
    elif isinstance(typed, str) and type(read) is int and "." in typed:
        raise InputError(f"{where.rstrip('.')}: write this whole number with digits only (found {typed!r})")


def load_yaml_model(path: PathLike, schema: type[Model]) -> Model:
    return validate(load_yaml(path), schema, path)
