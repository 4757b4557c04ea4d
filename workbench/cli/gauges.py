"""The options that describe a table of gauge readings, for the subcommands that take one."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from npm.support.errors import InputError

if TYPE_CHECKING:
    from npm.nowcasters.registry import ModelLike
    from npm.readers.gauges.read import GaugeRecord


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"For gauges: {text}")


Correcting = Annotated[
    Path | None,
    typer.Option("--gauges", metavar="FILE", help="Readings that correct npm-local, or a model +local."),
]
# By the name of its parameter. All but `stations` and `column` are fields of `TableOptions`.
PARAMETERS = {
    "stations": Annotated[Path | None, _option("FILE", "a table of names, latitudes and longitudes.")],
    "time_zone": Annotated[
        str | None, _option("ZONE", "the time zone of the stamps, as UTC, +09:00 or Asia/Seoul.")
    ],
    "stamp": Annotated[str | None, _option("start|end", "whether a stamp starts or ends its period.")],
    "period": Annotated[
        str | None, _option("LENGTH", "how long each amount took to fall, as 3h. [default: their step]")
    ],
    "date_order": Annotated[str | None, _option("dmy|mdy|ymd", "how to read dates such as 04/08/2016.")],
    "read_at": Annotated[str | None, _option("HH:MM", "the time of day of readings that have only a date.")],
    "amounts": Annotated[
        str | None, _option("KIND", "what each amount is: period, running, tips or overlapping.")
    ],
    "absent": Annotated[
        str | None, _option("dry|missing", "whether a period with no row was dry or is missing.")
    ],
    "units": Annotated[str | None, _option("UNITS", "the units of the amounts, as mm, in, 0.1mm or mm/h.")],
    "column": Annotated[
        list[str] | None,
        _option("ROLE=HEADING", "name a column, as rain=pluie. May be repeated.", "--column"),
    ],
    "encoding": Annotated[str | None, _option("NAME", "the table's encoding, as cp1252. [default: UTF-8]")],
}


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all of `PARAMETERS`, after its own options. It reads them from its `typer.Context`."""

    @wraps(command)
    def extended(**given: Any) -> None:
        command(**{name: value for name, value in given.items() if name not in PARAMETERS})

    own = signature(command)
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in PARAMETERS.items()
    ]
    extended.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
    extended.__annotations__ = {**command.__annotations__, **PARAMETERS}
    return extended


def refuse_gauge_options(context: typer.Context, where: str) -> None:
    """For a command that was given no table. `where` says how to give one."""
    if given := [name for name in PARAMETERS if context.params[name]]:
        raise InputError(f"--{given[0].replace('_', '-')} is for a table of gauges, {where}.")


def read_gauges(path: str | Path, context: typer.Context) -> "GaugeRecord":
    """The table at `path`, read with the options that the command was given."""
    from npm.readers.gauges.options import TableOptions
    from npm.readers.gauges.read import read_gauge_record
    from npm.totals import read_places

    options = {name: context.params[name] for name in PARAMETERS}
    stations = options.pop("stations")
    pairs = (pair.partition("=") for pair in options.pop("column") or ())
    columns = {role.strip().lower(): heading.strip() for role, _, heading in pairs}
    return read_gauge_record(
        path, stations and read_places(stations), TableOptions(**options, columns=columns)
    )


def corrected_by(
    table: Path | None, models: list[str], device: str, context: typer.Context
) -> "list[ModelLike]":
    """`models`, of which those that observed rain corrects are given the readings in `table`."""
    if table is None:
        return list(models)

    from npm.nowcasters.registry import load_model, takes_gauges
    from npm.readers.remarks import warn_of

    if not any(map(takes_gauges, models)):
        raise InputError("--gauges correct --model npm-local, or a name or folder with +local after it.")
    record = read_gauges(table, context)
    warn_of(record.remarks)
    return [
        load_model(model, device, gauges=record.rain) if takes_gauges(model) else model for model in models
    ]
