"""The frames read most recently."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

import numpy as np

_MAX_BYTES = 96 * 2**20
_MAX_FRAMES = 64


class FrameCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._frames: OrderedDict[Hashable, np.ndarray] = OrderedDict()

    def get(self, key: Hashable, read: Callable[[], np.ndarray]) -> np.ndarray:
        """The result is the caller's own, to change at will."""
        with self._lock:
            if key in self._frames:
                self._frames.move_to_end(key)
                return self._frames[key].copy()
        pixels = read()
        if pixels.nbytes <= _MAX_BYTES:
            with self._lock:
                self._frames[key] = pixels.copy()
                while len(self._frames) > _MAX_FRAMES or self._bytes() > _MAX_BYTES:
                    self._frames.popitem(last=False)
        return pixels

    def clear(self) -> None:
        with self._lock:
            self._frames.clear()

    def _bytes(self) -> int:
        return sum(frame.nbytes for frame in self._frames.values())
