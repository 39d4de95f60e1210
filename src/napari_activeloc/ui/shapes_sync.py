"""One Shapes layer kept equal to a list of boxes, through an id that each shape carries."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import numpy as np
from napari.layers import Shapes
from napari.utils.triangulation_backend import TriangulationBackend, set_backend

from napari_activeloc.boxes import Box
from napari_activeloc.formats import enclosing_shape
from napari_activeloc.ui.conventions import CLEAR, from_napari, to_napari

_NEW = -1
"""The id of a shape that the user has drawn."""
_ROUNDING = 0.02
"""Pixels by which a shape may differ from its box, since napari keeps vertices as float32."""


class ShapeChange(NamedTuple):
    """A shape that the user has drawn, changed or deleted."""

    row: int | None
    """None if it was deleted."""
    box: Box | None
    """What it stood for. None if it was drawn or pasted."""
    edges: np.ndarray | None


@contextmanager
def plain_triangulation() -> Iterator[None]:
    """napari's compiled one gains nothing on rectangles, and compiling it holds up a first launch by 5 s."""
    before = set_backend(TriangulationBackend.pure_python)
    try:
        yield
    finally:
        set_backend(before)


def compile_drawing_code() -> None:
    """The first empty layer compiles the rest, in its own thread. Later ones do not wait for that."""
    Shapes()


class ShapesSync:
    """Holds boxes as invisible shapes for napari's tools to work on, and tells what the user has done."""

    def __init__(self, layer: Shapes) -> None:
        self.layer = layer
        self.layer.data = []
        self.layer.features = {"id": np.empty(0, int)}
        self.layer.feature_defaults = {"id": _NEW}
        self._shown: dict[int, Box] = {}
        self._new_ids = count()
        self._pen = ("", 0.0)

    def selected(self) -> list[Box]:
        ids = self._ids()
        selected_ids = [ids[row] for row in self.layer.selected_data if row < len(ids)]
        return [self._shown[id] for id in selected_ids if id in self._shown]

    def select(self, box: Box) -> None:
        self.layer.selected_data = {row for row, id in enumerate(self._ids()) if self._shown.get(id) == box}

    def take_changes(self) -> list[ShapeChange]:
        """A changed shape no longer stands for its box, so `show` removes it unless it is adopted."""
        changes = []
        missing = dict(self._shown)
        shapes = zip(self._ids(), self.layer.data, self.layer.shape_type, strict=True)
        for row, (id, vertices, kind) in enumerate(shapes):
            box = missing.pop(id, None)  # a pasted shape repeats an id
            if box is not None and np.array_equal(vertices, _corners(box).astype(vertices.dtype)):
                continue
            edges = np.array(enclosing_shape(from_napari(vertices).tolist(), kind))
            if box is None:
                changes.append(ShapeChange(row, None, edges))
            elif np.abs(edges - box.edges).max() > _ROUNDING:
                del self._shown[id]
                changes.append(ShapeChange(row, box, edges))
        return changes + [ShapeChange(None, box, None) for box in missing.values()]

    def adopt(self, row: int, box: Box) -> None:
        """Let a shape that the user moved go on standing for its box, so that it stays selected."""
        id = self._ids()[row]
        corners = _corners(box)
        is_upright = self.layer.shape_type[row] == "rectangle" and all(
            np.abs(corners - vertex).max(1).min() < _ROUNDING for vertex in self.layer.data[row]
        )
        if is_upright and id != _NEW and id not in self._shown:
            self._shown[id] = box

    def show(self, wanted: list[Box]) -> None:
        missing = dict.fromkeys(wanted)
        current = {box: box for box in wanted}  # an equal box may have another id or track
        kept = {}
        stale_rows = []
        for row, id in enumerate(self._ids()):
            box = self._shown.get(id)
            if box is not None and box in missing:
                kept[id] = current[box]
                del missing[box]
            else:
                stale_rows.append(row)
        self._shown = kept
        with self.layer.block_thumbnail_update():
            if stale_rows:
                self.layer.selected_data = set()
                self.layer.remove(stale_rows)
            if missing:
                self._add(list(missing))

    def set_pen(self, colour: str, width: float) -> None:
        """For the next shape drawn. napari would also restyle those that are selected."""
        if self._pen != (colour, width) and not self.layer.selected_data:
            self._pen = (colour, width)
            self.layer.current_edge_color = colour
            self.layer.current_edge_width = width
            self.layer.current_face_color = CLEAR

    def _ids(self) -> list[int]:
        return self.layer.features["id"].to_numpy(int)[: self.layer.nshapes].tolist()

    def _add(self, boxes: list[Box]) -> None:
        ids = self._ids()
        new = {next(self._new_ids): box for box in boxes}
        self.layer.add_rectangles(list(map(_corners, boxes)), edge_color=CLEAR, face_color=CLEAR)
        self.layer.features["id"] = [*ids, *new]  # in place: a new table would redraw the layer again
        self._shown |= new


def _corners(box: Box) -> np.ndarray:
    return to_napari([box.edges[:2], (box.x_max, box.y_min), box.edges[2:], (box.x_min, box.y_max)])
