"""Caches of tile results, keyed by their inputs, with which a preview recomputes only what an edit changed."""

import hashlib
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unwire.runtime.raformer import NetworkOutput, Raformer, Stack

MAX_CACHED_FILLS = 256  # about 1 MB each


class ResultCache:
    """A thread-safe LRU cache, keyed by a hash of the pickled arguments."""

    def __init__(self, max_count: int) -> None:
        self._max_count = max_count
        self._lock = threading.Lock()
        self._results: OrderedDict[bytes, Any] = OrderedDict()

    def map_cached(self, function: Callable[[list[Any]], list[Any]], items: list[Any], context: object) -> list[Any]:
        """Return `function(items)`, passing it only the items that are not cached."""
        keys = [hashlib.sha256(pickle.dumps((context, item), pickle.HIGHEST_PROTOCOL)).digest() for item in items]
        with self._lock:
            results = {key: self._results[key] for key in keys if key in self._results}
        if uncached := {key: item for key, item in zip(keys, items, strict=True) if key not in results}:
            results |= zip(uncached, function(list(uncached.values())), strict=True)
        with self._lock:
            for key, result in results.items():
                self._results[key] = result
                self._results.move_to_end(key)
            while len(self._results) > self._max_count:
                self._results.popitem(last=False)
        return [results[key] for key in keys]

    def call_cached(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self.map_cached(lambda _: [function(*arguments)], [arguments], function.__qualname__)[0]


class CachingRaformer(Raformer):
    def __init__(self, path: Path, device: str) -> None:
        super().__init__(path, device)
        self._cache = ResultCache(MAX_CACHED_FILLS)

    def fill_stacks(self, stacks: list[Stack]) -> list[NetworkOutput]:
        return self._cache.map_cached(super().fill_stacks, stacks, None)
