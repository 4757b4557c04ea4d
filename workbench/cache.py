"""Results that all tabs share, within a bound."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock, RLock
from typing import Any, TypeVar

Result = TypeVar("Result")


class BoundedCache:
    """Drops the least recently used results once their `nbytes` or their count pass a limit.

    One result is computed at a time: the NetCDF library is not safe in threads, and two tabs that ask
    for the same forecast then get one run. Reading a kept result never waits for that.
    """

    def __init__(self, max_bytes: int = 2**30, max_results: int = 256) -> None:
        self.max_bytes, self.max_results = max_bytes, max_results
        self._results: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._index, self._computing = Lock(), RLock()

    @property
    def nbytes(self) -> int:
        return sum(size for _, size in self._results.values())

    def _kept(self, key: Hashable) -> tuple[Any, int] | None:
        with self._index:
            if key in self._results:
                self._results.move_to_end(key)
            return self._results.get(key)

    def get(self, key: Hashable, compute: Callable[[], Result], *, weigh: bool = True) -> Result:
        """Pass `weigh=False` for a lazy result, whose `nbytes` is not in memory."""
        if kept := self._kept(key):
            return kept[0]
        with self._computing:
            if kept := self._kept(key):
                return kept[0]
            result = compute()
            with self._index:
                self._results[key] = result, getattr(result, "nbytes", 0) if weigh else 0
                while len(self._results) > 1 and (
                    self.nbytes > self.max_bytes or len(self._results) > self.max_results
                ):
                    self._results.popitem(last=False)
            return result

    def exclusively(self, work: Callable[[], Result]) -> Result:
        """Run work that reads or writes NetCDF, and keep nothing."""
        with self._computing:
            return work()

    def clear(self) -> None:
        with self._computing, self._index:
            self._results.clear()
