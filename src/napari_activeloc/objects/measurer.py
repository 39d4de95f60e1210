"""The outlines and measurements of a project's objects, frame by frame."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache

from napari_activeloc.core.progress import Progress, step_of
from napari_activeloc.objects.measurements import ON_BORDER, measured
from napari_activeloc.objects.outliner import Outliner
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.store.project_store import ProjectStore

if TYPE_CHECKING:
    import pandas as pd

_CACHED_NUMBERS = 30_000_000


class Measurer:
    """A frame is measured again only when its objects or their outlines have changed."""

    def __init__(self, store: ProjectStore, outliner: Outliner) -> None:
        self._store = store
        self.outliner = outliner
        self._cache: LRUCache[Hashable, pd.DataFrame] = LRUCache(
            _CACHED_NUMBERS, lambda table: min(table.size + 1000, _CACHED_NUMBERS)
        )
        self._lock = threading.Lock()
        for signal in (store.events.images, store.events.settings):
            signal.connect(self._forget)

    def columns(self, view: ObjectView, rows: np.ndarray, progress: Progress) -> pd.DataFrame:
        """For `ROW`s that are in the order of their frames. An unreadable frame's are empty."""
        import pandas as pd

        tables = list(self._tables(view, rows, progress))
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"area_px": []})
        return table.assign(**{ON_BORDER: table.get(ON_BORDER, pd.Series(0, table.index)) == 1})

    def _tables(self, view: ObjectView, rows: np.ndarray, progress: Progress) -> Iterator[pd.DataFrame]:
        import pandas as pd

        frames, starts = np.unique(rows["frame"], return_index=True)
        for done, (frame, own) in enumerate(zip(frames.tolist(), np.split(rows, starts[1:]), strict=False)):
            key = self.outliner.key(view, frame, own)
            with self._lock:
                table = self._cache.get(key)
            if table is None:
                table = pd.DataFrame(index=range(len(own)))
                with self._store.skipping_unreadable(frame):
                    masks = self.outliner.masks(view, frame, own, step_of(progress, done, len(frames)))
                    table = pd.DataFrame(measured(self._store.frames, frame, masks), table.index, dtype=float)
                    with self._lock:
                        self._cache[key] = table
            yield table

    def _forget(self) -> None:
        with self._lock:
            self._cache.clear()
