"""Results that all tabs share, within a bound."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock, RLock
from typing import Any, TypeVar
from weakref import WeakValueDictionary

Result = TypeVar("Result")


class BoundedCache:
    """Drops the least recently used results once their `nbytes` or their count pass a limit.

    Two threads that ask for the same result get one run. Neither waits for any other result.
    """

    def __init__(self, max_bytes: int = 2**30, max_results: int = 512) -> None:
        self.max_bytes = max_bytes
        self.max_results = max_results
        self._results: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._computing: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()  # a lock for each key
        self._index = Lock()

    @property
    def nbytes(self) -> int:
        return sum(size for _, size in self._results.values())

    def __contains__(self, key: Hashable) -> bool:
        return key in self._results

    def get(self, key: Hashable, compute: Callable[[], Result], *, weigh: bool = True) -> Result:
        """Pass `weigh=False` for a lazy result, whose `nbytes` is not in memory."""
        with self._index:
            computing = self._computing.setdefault(key, RLock())
        with computing:
            with self._index:
                if key in self._results:
                    self._results.move_to_end(key)
                    return self._results[key][0]
            result = compute()
            self._keep(key, result, getattr(result, "nbytes", 0) if weigh else 0)
            return result

    def _keep(self, key: Hashable, result: Any, size: int) -> None:
        with self._index:
            self._results[key] = (result, size)
            while len(self._results) > 1 and (
                self.nbytes > self.max_bytes or len(self._results) > self.max_results
            ):
                self._results.popitem(last=False)
