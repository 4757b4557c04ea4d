"""`nowcast inspect`."""

from typing import TYPE_CHECKING

import typer

from npm.support.errors import InputError, NowcastError
from workbench.cli import gauges
from workbench.cli.options import BBox, Inputs, SatpyReader, Variables

if TYPE_CHECKING:
    import xarray as xr

HOURS = 6  # of the forecasts that could be scored


def _forecast_times(scene: "xr.DataTree") -> str:
    from npm.forecasts.inputs import complete_issue_times, model_grid
    from npm.nowcasters.protocol import Needs
    from npm.scenes.account import describe_times
    from npm.scenes.scene import images_of

    images, needs = images_of(scene), Needs()
    if absent := [name for name in needs.channels if name not in images]:
        return f"never. The shipped model needs {', '.join(absent)}."
    model_grid(images, needs)  # refuses an area that is too large
    times = complete_issue_times(images, needs)
    if times.empty:
        return f"never. A forecast needs {needs.input_in_words()}."
    return describe_times(times)


def _scoring_times(scene: "xr.DataTree", truth: str | None) -> str:
    import pandas as pd

    from npm.scenes.account import describe_times
    from npm.scenes.scene import truth_name
    from npm.verification.candidates import candidates, shared_leads
    from npm.verification.plan import plan_regions

    models = candidates("persistence", "cpu")
    (plan,) = plan_regions(
        [scene],
        models,
        truth_name(scene, truth),
        (pd.Timestamp.min, pd.Timestamp.max),
        shared_leads(models, None),
    )
    return describe_times(plan.issue_times)


def _issue_times(scene: "xr.DataTree") -> list[str]:
    from functools import partial

    from npm.scenes.scene import rain_names

    truths: list[str | None] = [*rain_names(scene)]
    questions = {"Can be forecast from": partial(_forecast_times, scene)}
    for truth in truths or [None]:
        questions[f"Can be scored against {truth or 'rain'} from"] = partial(_scoring_times, scene, truth)
    lines = []
    for question, answer in questions.items():
        try:
            lines.append(f"  {question}: {answer()}")
        except NowcastError as error:
            lines.append(f"  {question}: never. {' '.join(str(error).split())}")
    return lines


@gauges.with_table_options
def inspect(
    context: typer.Context,
    inputs: Inputs,
    bbox: BBox = None,
    variable: Variables = None,
    reader: SatpyReader = None,
) -> None:
    """Say what files or a gauge table hold, what is left out and why, and which times can be forecast and scored."""
    from npm.readers.cf_names import parse_variables
    from npm.readers.gauges.account import describe_gauges
    from npm.readers.gauges.sheets import is_table
    from npm.readers.runs.opening import names_runs, open_runs
    from npm.scenes.account import account_of, describe_remarks, describe_runs, describe_scene

    # Among other files, as from a shell's `*`, a table is read only if some option shows that it is meant.
    tables = list(filter(is_table, inputs))
    if tables != inputs and not any(context.params[name] for name in gauges.PARAMETERS):
        tables = []
    if not tables:
        gauges.refuse_gauge_options(context, "given by its own name")
    for table in tables:
        record = gauges.read_gauges(table, context)
        print(f"Gauges in {table}", *describe_gauges(record), *describe_remarks(record.remarks), sep="\n")
    if not (inputs := [given for given in inputs if given not in tables]):
        return
    account = account_of(inputs, bbox, variables=parse_variables(variable or []), reader=reader)
    if not account.scenes and all(map(names_runs, inputs)):
        print(*describe_runs(open_runs(inputs)), sep="\n")
        return
    for number, scene in enumerate(account.scenes, 1):
        print(
            f"Region {number} of {len(account.scenes)}",
            *describe_scene(scene),
            *_issue_times(scene),
            sep="\n",
        )
    for line in describe_remarks(account.remarks):
        print(line)
    if account.error:
        raise InputError(f"Other commands cannot open this input. {account.error}")
