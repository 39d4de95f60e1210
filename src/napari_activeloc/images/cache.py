"""The pixels read most recently."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable

import numpy as np
from cachetools import LRUCache

_MAX_BYTES = 96 * 2**20
_MAX_ENTRIES = 512
"""Enough for the neighbours of a frame, or the planes of a stack. More spares decoding. Both are guesses."""


class PixelCache:
    """Arrays that are shared between readers, so a caller copies what it hands on."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent = LRUCache[Hashable, np.ndarray](_MAX_BYTES, _charge)
        self._oversize: dict[Hashable, np.ndarray] = {}

    def get(self, key: Hashable, read: Callable[[], np.ndarray], keep_oversize: bool = False) -> np.ndarray:
        """`keep_oversize` holds one picture over the budget, whose every region would decode it anew."""
        with self._lock:
            pixels = self._recent.get(key, self._oversize.get(key))
        if pixels is not None:
            return pixels
        pixels = read()
        with self._lock:
            if pixels.nbytes <= _MAX_BYTES:
                self._recent[key] = pixels
            elif keep_oversize:
                self._oversize = {key: pixels}
        return pixels

    def clear(self) -> None:
        with self._lock:
            self._recent.clear()
            self._oversize.clear()


def _charge(pixels: np.ndarray) -> int:
    return max(pixels.nbytes, _MAX_BYTES // _MAX_ENTRIES)
