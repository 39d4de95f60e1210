"""One Shapes layer kept equal to a list of boxes, through an id that each shape carries."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from napari import Viewer
from napari.layers import Shapes

from napari_activeloc.boxes import Box
from napari_activeloc.formats import enclosing_shape
from napari_activeloc.ui.conventions import CLEAR, ROLE, from_napari, to_napari

_NEW = -1
"""The id of a shape that the user has drawn."""
_TINT_ALPHA = "38"
_SHAPES_AT_ONCE = 100
"""More are added in later turns of the event loop. This many take napari about 25 ms."""
_ROUNDING = 0.02
"""Pixels by which a shape may differ from its box, since napari keeps vertices as float32."""


class StyledBox(NamedTuple):
    """A box, and how it is drawn."""

    box: Box
    colour: str
    tint: str | None
    width: float


class ShapeChange(NamedTuple):
    """A shape that the user has drawn, changed or deleted."""

    row: int | None
    """None if it was deleted."""
    box: Box | None
    """What it stood for. None if it was drawn or pasted."""
    edges: np.ndarray | None


@cache
def compile_drawing_code() -> None:
    """napari compiles it at the first shape, which would hold up the window for seconds."""
    Shapes([_corners(Box(0, 0, 4, 4))]).get_value((1, 1))


class ShapesSync:
    """Draws boxes in a Shapes layer, and tells what the user has done to them since."""

    def __init__(self, viewer: Viewer, name: str, units: Sequence[Any]) -> None:
        """A layer that an earlier project left behind is used again. `units` are the image's."""
        layers = viewer.layers
        spare = next((each for each in layers if each.metadata.get(ROLE) == name and not each.visible), None)
        if spare is None:
            spare = viewer.add_shapes(name=name, ndim=2, opacity=1, units=units, metadata={ROLE: name})
        self.layer: Shapes = spare
        layers.move(layers.index(self.layer), len(layers))
        layers.selection.active = self.layer
        self.layer.data = []
        self.layer.visible = True
        self.layer.features = {"id": np.empty(0, int)}
        self.layer.feature_defaults = {"id": _NEW}
        self._shown: dict[int, StyledBox] = {}
        self._new_ids = count()
        self._pen = ("", 0.0)

    def selected(self) -> list[Box]:
        ids = self._ids()
        selected_ids = [ids[row] for row in self.layer.selected_data if row < len(ids)]
        return [self._shown[id].box for id in selected_ids if id in self._shown]

    def select(self, box: Box) -> None:
        shown = {row: self._shown.get(id) for row, id in enumerate(self._ids())}
        self.layer.selected_data = {row for row, styled in shown.items() if styled and styled.box == box}

    def take_changes(self) -> list[ShapeChange]:
        """A changed shape no longer stands for its box, so `show` removes it unless it is adopted."""
        changes = []
        missing = dict(self._shown)
        shapes = zip(self._ids(), self.layer.data, self.layer.shape_type, strict=True)
        for row, (id, vertices, kind) in enumerate(shapes):
            styled = missing.pop(id, None)  # a pasted shape repeats an id
            if styled is not None and np.array_equal(vertices, _corners(styled.box).astype(vertices.dtype)):
                continue
            edges = np.array(enclosing_shape(from_napari(vertices).tolist(), kind))
            if styled is None:
                changes.append(ShapeChange(row, None, edges))
            elif np.abs(edges - styled.box.edges).max() > _ROUNDING:
                del self._shown[id]
                changes.append(ShapeChange(row, styled.box, edges))
        return changes + [ShapeChange(None, styled.box, None) for styled in missing.values()]

    def adopt(self, row: int, styled: StyledBox) -> None:
        """Let a shape that the user moved go on standing for its box, so that it stays selected."""
        id = self._ids()[row]
        corners = _corners(styled.box)
        is_upright = self.layer.shape_type[row] == "rectangle" and all(
            np.abs(corners - vertex).max(1).min() < _ROUNDING for vertex in self.layer.data[row]
        )
        if is_upright and id != _NEW and id not in self._shown:
            self._shown[id] = styled

    def show(self, wanted: list[StyledBox]) -> bool:
        """False while some are still to be added."""
        missing = dict.fromkeys(wanted)
        kept = {}
        stale_rows = []
        for row, id in enumerate(self._ids()):
            styled = self._shown.get(id)
            if styled is not None and styled in missing:
                kept[id] = styled
                del missing[styled]
            else:
                stale_rows.append(row)
        self._shown = kept
        added = list(missing)[:_SHAPES_AT_ONCE]
        with self.layer.block_thumbnail_update():
            if stale_rows:
                self.layer.selected_data = set()
                self.layer.remove(stale_rows)
            if added:
                self._add(added)
        return len(added) == len(missing)

    def set_pen(self, colour: str, width: float) -> None:
        """For the next shape drawn. napari would also restyle those that are selected."""
        if self._pen != (colour, width) and not self.layer.selected_data:
            self._pen = (colour, width)
            self.layer.current_edge_color = colour
            self.layer.current_edge_width = width
            self.layer.current_face_color = CLEAR

    def _ids(self) -> list[int]:
        return self.layer.features["id"].to_numpy(int)[: self.layer.nshapes].tolist()

    def _add(self, boxes: list[StyledBox]) -> None:
        ids = self._ids()
        new = {next(self._new_ids): styled for styled in boxes}
        self.layer.add_rectangles(
            [_corners(styled.box) for styled in boxes],
            edge_color=[styled.colour for styled in boxes],
            face_color=[styled.tint + _TINT_ALPHA if styled.tint else CLEAR for styled in boxes],
            edge_width=[styled.width for styled in boxes],
        )
        self.layer.features["id"] = [*ids, *new]  # in place: a new table would redraw the layer again
        self._shown |= new


def _corners(box: Box) -> np.ndarray:
    return to_napari([box.edges[:2], (box.x_max, box.y_min), box.edges[2:], (box.x_min, box.y_max)])
