"""Progress bars, on standard error."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn as Bar
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

Item = TypeVar("Item")


def track(
    items: Iterable[Item], label: str, total: int, *, done: int = 0, show: bool = True
) -> Iterator[Item]:
    """Yield `items` under a bar that starts at `done` of `total`."""
    columns = (
        TextColumn("{task.description}", markup=False),
        Bar(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), disable=not show, refresh_per_second=2) as progress:
        task = progress.add_task(label, total=total, completed=done)
        for item in items:
            yield item
            progress.advance(task)
