"""The one way that long work reports how far it has come."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

Report = Callable[[int, int], None]  # called with how much is done, and how much there is in all
Progress = bool | Report | None  # what a caller passes: True for a bar, a function of their own, or nothing


@contextmanager
def reporting(progress: Progress, label: str) -> Iterator[Report]:
    """The function to report to. A bar appears on standard error, at the first report."""
    if progress is not True:
        yield progress or (lambda done, total: None)
        return
    from rich import console
    from rich import progress as bars

    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        refresh_per_second=2,
    )
    task = bar.add_task(label)

    def report(done: int, total: int) -> None:
        bar.start()
        bar.update(task, completed=done, total=total)

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()


def track(
    items: Iterable[Item], label: str, total: int, *, done: int = 0, progress: Progress = True
) -> Iterator[Item]:
    """Yield `items`, reporting each as one more of `total`, of which `done` were finished before."""
    with reporting(progress, label) as report:
        report(done, total)
        for count, item in enumerate(items, start=done + 1):
            yield item
            report(count, total)
