"""`nowcast prepare`."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import npm
from npm.readers.paths import split_endings
from npm.support.cluster import connect
from npm.support.errors import InputError
from workbench.cli.options import BBox, Inputs, SatpyReader, Variables, check_suffix


def prepare(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .zarr store, new or to add to.")],
    bbox: BBox = None,
    resolution: Annotated[
        float | None, typer.Option(help="Degrees; 0.1 for the starter. Without it the cells are kept.")
    ] = None,
    variable: Variables = None,
    reader: SatpyReader = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Threads. Without it, one for each core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster to run on.")
    ] = None,
) -> None:
    """Turn files into a Zarr scene. Run it again to resume, or to add new times."""
    check_suffix(output, ".zarr")

    from npm.prepare import prepare as prepare_scene
    from npm.readers.cf_names import parse_variables
    from npm.readers.listing import list_files

    # The store may lie in the folder that it is made from.
    files = [path for path in list_files(inputs, reader) if path.resolve() != output.expanduser().resolve()]
    if not files:
        raise InputError(f"{output} is the only input. Choose another name for the output.")
    with_endings = [given for given in inputs if split_endings(given)[1]]  # such as +delay=5h
    scene = npm.open_scene(
        [*files, *with_endings], bbox, variables=parse_variables(variable or []), reader=reader
    )
    cluster = connect(scheduler) if scheduler else nullcontext()
    with cluster as client:
        say = partial(print, flush=True)
        done = prepare_scene(
            scene, output, resolution, workers=workers, client=client, progress=True, announce=say
        )
    print(f"{output}: {done.written:,} frames written, {done.kept:,} already there, {done.empty:,} empty.")
