"""The account of some input: what was found in it, as what, and what was left out and why."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.readers.discovery import Inputs, survey
from npm.readers.global_rain import DELAY
from npm.readers.remarks import Remark, summarise
from npm.readers.runs.run import Runs
from npm.scenes.area import area_of
from npm.scenes.scene import BoxLike, assemble, stacks_of
from npm.scenes.stack import FrameStack, unread_stack
from npm.support.errors import NowcastError
from npm.support.quantities import GLOBAL_RAIN
from npm.support.times import HOUR, format_duration, format_time

COPIES_COMPARED = 500  # frames of each variable
GAPS_LISTED = 5
FILES_LISTED = 20  # of those that are left out for one reason


class Account(NamedTuple):
    scenes: list[xr.DataTree]  # of all that can be read
    remarks: list[Remark]
    error: NowcastError | None  # that `open_scenes` would raise


def account_of(
    paths: Inputs,
    bbox: BoxLike | None = None,
    *,
    variables: Mapping[str, str] | None = None,
    reader: str | None = None,
) -> Account:
    """What `open_scenes` makes of the same arguments. It goes on past a file that cannot be read."""
    box = None if bbox is None else Box.parse(bbox)
    findings = survey(paths, variables, past_faults=True, reader=reader)
    error: NowcastError | None = None
    scenes: list[xr.DataTree] = []
    remarks = findings.remarks
    try:
        findings.check(variables or {})
    except NowcastError as fault:
        error = fault
    try:
        if findings.frames:
            scenes, remarks = assemble(findings, box)
    except NowcastError as fault:
        error = error or fault
    for stack in (stack for scene in scenes for stack in stacks_of(scene)):
        remarks += stack.compare_copies(COPIES_COMPARED)
    return Account(scenes, remarks, error)


def describe_times(times: pd.DatetimeIndex) -> str:
    """How many, from when to when, how far apart, and where the gaps are."""
    if len(times) == 1:
        return f"1 time, {format_time(times[0])}"
    steps = (times[1:] - times[:-1]).round("min")
    usual = min(Counter(steps).most_common(), key=lambda counted: (-counted[1], counted[0]))[0]
    before_gaps = np.flatnonzero(steps > 1.5 * usual)
    gaps = [f"{format_time(times[at])} and {format_time(times[at + 1])}" for at in before_gaps[:GAPS_LISTED]]
    if len(before_gaps) > GAPS_LISTED:
        gaps.append("and others")
    return (
        f"{len(times):,} times, {format_time(times[0])} to {format_time(times[-1])}, every {format_duration(usual)}; "
        + (f"{len(before_gaps):,} gap(s), between {'; '.join(gaps)}" if gaps else "no gaps")
    )


def _describe_grid(child: xr.Dataset) -> str:
    grid = Grid.of(child)
    cells = f"{grid.dy:.4g} x {grid.dx:.4g} degrees"
    if not grid.geographic:
        projection = child["crs"].attrs.get("grid_mapping_name", "projected")
        cells = f"{grid.dy / 1000:.3g} x {grid.dx / 1000:.3g} km ({projection})"
    return f"{grid.ny} x {grid.nx} cells of {cells}, over {area_of(grid, child.attrs)} (W,S,E,N)"


def _describe_files(stack: FrameStack) -> str:
    parts = list({frames: None for slot in stack.slots for frames, _ in slot})
    files = list({str(file): None for part in parts for file in part.files or [part.origin]})
    names = {
        f"{part.attrs['variable']} in {part.attrs['stored_units']}"
        for part in parts
        if "stored_units" in part.attrs
    }
    which = files[0] if len(files) == 1 else f"{len(files):,} files, {files[0]} to {Path(files[-1]).name}"
    return f"{' and '.join(sorted(names))}, from {which}" if names else f"from {which}"


def describe_scene(scene: xr.DataTree) -> Iterator[str]:
    """Indented lines on each child and variable of a scene that has just been opened."""
    for name, node in scene.children.items():
        child = node.to_dataset()
        yield f"  {name} ({child.attrs['source']}): {_describe_grid(child)}"
        if "satellite_longitude" in child.coords:
            longitudes = ", ".join(
                f"{value:g}" for value in np.unique(child["satellite_longitude"].dropna("time"))
            )
            yield f"    not corrected for viewing angle; seen from longitude {longitudes}"
        if name == GLOBAL_RAIN:
            delay = format_duration(pd.Timedelta(minutes=child.attrs[DELAY]))
            yield f"    {len(child.data_vars)} hours of forecast rain; a run arrives {delay} after it starts"
            yield f"      {describe_times(child.indexes['time'])}"
            continue
        for variable, field in child.data_vars.items():
            stack = unread_stack(field.variable)
            assert stack
            yield f"    {variable} ({field.attrs.get('units', 'no units')}): {_describe_files(stack)}"
            yield f"      {describe_times(child.indexes['time'][[bool(slot) for slot in stack.slots]])}"
        if "period" in child.coords:
            periods = pd.TimedeltaIndex(np.unique(child["period"]))
            lengths = " or ".join(format_duration(period) for period in periods[:3])
            yield f"      each is the mean of the {lengths} from its time"
        elif "rain" in child:
            yield "      each is the rate at an instant"


def describe_runs(runs: Runs) -> Iterator[str]:
    """Lines on another program's forecasts, as they would be scored."""
    newest = runs.runs[-1]
    step = format_duration(newest.usual_step)
    rain = f"means over steps of {step}" if newest.holds_means else f"rates at instants, {step} apart"
    members = f", in {newest.members} members" if newest.members > 1 else ""
    yield f"Forecasts of {runs.name}, to give as --model: {_describe_grid(xr.Dataset(coords=runs.grid.coords()))}"
    yield f"  runs start at {describe_times(runs.reference_times)}"
    yield f"  rain up to +{runs.longest_lead / HOUR:g} h, as {rain}{members}"
    yield f"  a run counts from {runs.arrival_in_words}"


def describe_remarks(remarks: Sequence[Remark]) -> Iterator[str]:
    """The assumptions, and then all that is left out, with its files named."""
    assumed = [remark for remark in remarks if remark.kind == "assumed"]
    if assumed:
        yield "Assumed"
        yield from (f"  {line}" for line in summarise(assumed, None))
    files: dict[str, dict[str, None]] = {}
    for remark in sorted(remarks, key=lambda remark: remark.kind == "stray"):
        if remark.kind != "assumed":
            files.setdefault(remark.text, {})[remark.origin] = None
    yield "Left out" if files else "Nothing is left out."
    for text, origins in files.items():
        yield f"  {text}"
        yield from (f"    {origin}" for origin in list(origins)[:FILES_LISTED])
        if len(origins) > FILES_LISTED:
            yield f"    and {len(origins) - FILES_LISTED:,} more"
