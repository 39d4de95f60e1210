"""Features that were already computed, kept up to a size cap."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

import numpy as np
from cachetools import LRUCache


class HasSize(Protocol):
    """Anything that can say how much memory it takes."""

    @property
    def nbytes(self) -> int: ...


FeaturesT = TypeVar("FeaturesT", bound=HasSize)


class FeatureCache(Generic[FeaturesT]):
    """Entries are named by the pixels themselves, so a hit can never change a result. Thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self._entries: LRUCache[Hashable, FeaturesT] = LRUCache(max_bytes, attrgetter("nbytes"))
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return int(self._entries.currsize)

    def get(self, image: np.ndarray, parameters: Hashable, compute: Callable[[], FeaturesT]) -> FeaturesT:
        """What `compute` gives. `parameters` stand for all that it depends on besides `image`."""
        digest = hashlib.sha256(np.ascontiguousarray(image).data).digest()
        key = digest, image.shape, image.dtype, parameters
        with self._lock:
            features = self._entries.get(key)
        if features is None:
            features = compute()
            with self._lock, suppress(ValueError):  # larger than the whole cache
                self._entries[key] = features
        return features
