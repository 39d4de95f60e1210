"""Listeners to napari's events that can all be taken off again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Connections:
    """napari's viewer and layers outlive a project, so whatever listens to them must stop by itself."""

    def __init__(self) -> None:
        self._pairs: list[tuple[Any, Callable[..., object]]] = []

    def add(self, listener: Callable[..., object], *emitters: Any) -> None:
        for emitter in emitters:
            emitter.connect(listener)
            self._pairs.append((emitter, listener))

    def close(self) -> None:
        for emitter, listener in self._pairs:
            emitter.disconnect(listener)
        self._pairs = []
