"""`project.objects`: the table of all objects that count."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.masks import Mask, label_image
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats import write_table
from napari_activeloc.measure.wells import Wells
from napari_activeloc.objects.measurer import Measurer
from napari_activeloc.objects.view import ORIGINS, ObjectView
from napari_activeloc.project.editor import Editor
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.store.project_store import ProjectStore

if TYPE_CHECKING:
    import pandas as pd

_MOST_LABELLED_PIXELS = 400_000_000


class Objects:
    """The user's boxes and the proposals that are shown, as far as they count."""

    def __init__(
        self,
        store: ProjectStore,
        scanner: Scanner,
        view: Callable[[], ObjectView],
        wells: Wells,
        measurer: Measurer,
        editor: Editor,
    ) -> None:
        self._measurer = measurer
        self._outliner = measurer.outliner
        self._editor = editor
        self._store = store
        self._scanner = scanner
        self._view = view
        self._wells = wells

    def table(
        self,
        frames: Iterable[int] | int | None = None,
        measure: bool = False,
        *,
        wait: bool = True,
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """A row for each object in these frames, or in all. The counts are the numbers of these rows.

        The columns are frame, id, label, origin, probability, track, x_min, y_min, x_max and y_max, in z
        stacks z_min and z_max, and then file, well and condition. An object keeps its id when it is accepted,
        moved or found again. With `wait`, outdated predictions are renewed first.

        `measure` adds each object's size, shape and intensities. `on_border` marks those that are cut off.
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
            self._scanner.renew(portion(progress, 0, 0.3), stacks)
        view = self._view()
        rows = view.all_counted(wanted, portion(progress, 0.3, 0.4))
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
        table = pd.DataFrame(columns)
        if not measure:
            return table
        if wait:
            self._outliner.learn(portion(progress, 0.4, 0.5))
        return table.join(self._measurer.columns(view, rows, portion(progress, 0.5, 1)))

    def outlines(
        self, frame: int, region: Edges | None = None, *, wait: bool = True, progress: Progress = silent
    ) -> dict[int, Mask]:
        """By id, those of the objects in the frame or centred in the region.

        With `wait`, outdated predictions are renewed first, and the outliner learns from the user's outlines.
        """
        frame = self._store.frame(frame)
        if wait:
            self._scanner.renew(portion(progress, 0, 0.3), [frame], region)
            self._outliner.learn(portion(progress, 0.3, 0.6))
        view = self._view()
        rows = view.all_counted([frame], silent) if region is None else view.counted(frame, region)
        rows = rows[rows["frame"] == frame]
        masks = self._outliner.masks(view, frame, rows, portion(progress, 0.6, 1))
        return {id: mask for id, mask in zip(rows["id"].tolist(), masks, strict=True) if mask is not None}

    def labels(self, frame: int, *, wait: bool = True, progress: Progress = silent) -> np.ndarray:
        """A label image of the frame's shape, whose values are the objects' ids.

        Where classes nest, the smaller object lies on top.
        """
        shape = self._shape(frame)
        if math.prod(shape) > _MOST_LABELLED_PIXELS:
            raise ActiveLocError("This frame is too large for one label image. Use `outlines` with a region.")
        return label_image(self.outlines(frame, wait=wait, progress=progress), shape)

    def set_outline(self, frame: int, box: Box, mask: ArrayLike | Mask) -> Box:
        """The user's own outline: a bool array of the frame's shape. It is one step of undo.

        A proposal becomes the user's box by it. Returns the box as stored.
        """
        shape = self._shape(frame)
        if isinstance(mask, Mask):
            outline: Mask | None = mask
        elif np.shape(mask) in (shape, shape[-2:]):
            outline = Mask.of(np.asarray(mask) != 0)
        else:
            raise ActiveLocError(f"The mask has the shape {np.shape(mask)}, and its frame has {shape}.")
        if outline is None:
            raise ActiveLocError("The mask is empty. To take the object away, remove its box.")
        if not isinstance(box, Box) or not box.contains(*Box(*outline.edges).centre):
            raise ActiveLocError(f"The outline around {outline.edges} does not lie on the box {box!r:.120}.")
        with self._store.history.edit("outline an object", is_correction=True):
            stored = self._editor.add(frame, box)
            assert stored.id is not None
            self._store.annotations.outlines.put(
                self._store.frame_index.register(frame), {stored.id: outline}
            )
        return stored

    def learn_outlines(self, progress: Progress = silent) -> None:
        """Let the outliner catch up with the user's outlines now, not when a result is next needed."""
        self._outliner.learn(progress)

    def export(
        self, path: str | os.PathLike[str], progress: Progress = silent, measure: bool = False
    ) -> None:
        """Write `table` as CSV."""
        table = self.table(measure=measure, progress=progress).round(4)
        cells = table.astype(object).where(table.notna(), None)
        write_table(path, list(table.columns), cells.itertuples(index=False, name=None))

    def _shape(self, frame: int) -> tuple[int, ...]:
        info = self._store.frames.info(self._store.frame(frame))
        return (*[info.depth] * (self._store.frames.layout.z == "volume"), info.height, info.width)
