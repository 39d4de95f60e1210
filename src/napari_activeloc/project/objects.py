"""`project.objects`: the table of all objects that count."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats import write_table
from napari_activeloc.measure.wells import Wells
from napari_activeloc.objects.view import ORIGINS, ROW, ObjectView
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.store.project_store import ProjectStore

if TYPE_CHECKING:
    import pandas as pd


class Objects:
    """The user's boxes and the proposals that are shown, as far as they count."""

    def __init__(
        self, store: ProjectStore, scanner: Scanner, view: Callable[[], ObjectView], wells: Wells
    ) -> None:
        self._store = store
        self._scanner = scanner
        self._view = view
        self._wells = wells

    def table(
        self, frames: Iterable[int] | int | None = None, *, wait: bool = True, progress: Progress = silent
    ) -> pd.DataFrame:
        """A row for each object in these frames, or in all. The counts are the numbers of these rows.

        The columns are frame, id, label, origin, probability, track, x_min, y_min, x_max and y_max, in z
        stacks z_min and z_max, and then file, well and condition. An object keeps its id when it is accepted,
        moved or found again. With `wait`, outdated predictions are renewed first.
        """
        import pandas as pd  # it takes a third of a second, which most calls of the program can spare

        store = self._store
        wanted = None
        if frames is not None:
            wanted = sorted(
                {store.frame(each) for each in (frames if isinstance(frames, Iterable) else [frames])}
            )
        if wait:
            stacks = (
                None
                if wanted is None
                else [plane for frame in wanted for plane in store.frames.planes(frame)]
            )
            self._scanner.renew(portion(progress, 0, 0.7), stacks)
        view = self._view()
        rows = self._rows(view, view.frames() if wanted is None else wanted, portion(progress, 0.7, 1))
        if wanted is not None:
            rows = rows[np.isin(rows["frame"], wanted)]
        columns: dict[str, Any] = {
            "frame": rows["frame"],
            "id": rows["id"],
            "label": np.array(view.labels, object)[rows["kind"]],
            "origin": np.array(ORIGINS, object)[rows["origin"]],
            "probability": rows["probability"],
            "track": pd.arrays.IntegerArray(rows["track"].copy(), ~rows["has_track"]),
            **dict(zip(("x_min", "y_min", "x_max", "y_max"), rows["edges"].T, strict=True)),
        }
        if store.frames.layout.z == "volume":
            columns |= dict(zip(("z_min", "z_max"), rows["z"].T, strict=True))
        numbers, places = np.unique(rows["frame"], return_inverse=True)
        wells = self._wells.of_frames()
        about = np.array([(store.shown_name(frame), *wells[frame]) for frame in numbers.tolist()], object)
        columns |= dict(zip(("file", "well", "condition"), about.reshape(-1, 3)[places].T, strict=True))
        return pd.DataFrame(columns)

    def export(self, path: str | os.PathLike[str], progress: Progress = silent) -> None:
        """Write `table` as CSV."""
        table = self.table(progress=progress).round(4)
        cells = table.astype(object).where(table.notna(), None)
        write_table(path, list(table.columns), cells.itertuples(index=False, name=None))

    def _rows(self, view: ObjectView, frames: list[int], progress: Progress) -> np.ndarray:
        stacks = sorted({self._store.frames.planes(frame).start for frame in frames})
        parts = [np.empty(0, ROW)]
        for done, frame in enumerate(stacks):
            for band in view.bands(frame):
                progress(done / len(stacks))
                parts.append(view.counted(frame, band))
        rows = np.concatenate(parts)
        return rows[np.lexsort((rows["id"], rows["frame"]))]
