"""One Shapes layer kept equal to a list of boxes, through an id that each shape carries."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
from napari import Viewer
from napari.layers import Shapes

from napari_activeloc.boxes import Box
from napari_activeloc.formats import enclosing_shape
from napari_activeloc.ui.stage import from_napari, to_napari

ROLE = "activeloc role"
"""In the metadata of the plugin's own layers."""

_NEW = -1
_CLEAR = "#00000000"
_TINT = "38"
_SHAPES_AT_ONCE = 100
"""More are added in later turns of the event loop, which keeps the window alive."""
_ROUNDING = 0.02


class Look(NamedTuple):
    box: Box
    colour: str
    tint: str | None
    width: float


def _corners(box: Box) -> np.ndarray:
    return to_napari([box.edges[:2], (box.x_max, box.y_min), box.edges[2:], (box.x_min, box.y_max)])


@cache
def warm_up() -> None:
    """napari compiles its drawing code at the first shape, which would hold up the window for seconds."""
    Shapes([_corners(Box(0, 0, 4, 4))]).get_value((1, 1))


class Mirror:
    def __init__(self, viewer: Viewer, name: str) -> None:
        # Layers are reused and carry no text: with Mesa, napari can crash after such layers are removed.
        spare = [layer for layer in viewer.layers if layer.metadata.get(ROLE) == name and not layer.visible]
        self.layer = (
            spare[0] if spare else viewer.add_shapes(name=name, ndim=2, opacity=1, metadata={ROLE: name})
        )
        viewer.layers.move(viewer.layers.index(self.layer), len(viewer.layers))
        viewer.layers.selection.active = self.layer
        self.layer.data, self.layer.visible = [], True
        self.layer.features, self.layer.feature_defaults = {"id": np.empty(0, int)}, {"id": _NEW}
        self._shown: dict[int, Look] = {}
        self._new_ids, self._pen = count(), ("", 0.0)

    def selected(self) -> list[Box]:
        ids = self._ids()
        return [
            self._shown[ids[row]].box
            for row in self.layer.selected_data
            if row < len(ids) and ids[row] in self._shown
        ]

    def differences(self) -> Iterator[tuple[int | None, Box | None, np.ndarray | None]]:
        """The row, the box that was shown and the edges now, of each shape drawn, changed or deleted."""
        unseen = dict(self._shown)
        shapes = zip(self._ids(), self.layer.data, self.layer.shape_type, strict=True)
        for row, (id, vertices, kind) in enumerate(shapes):
            look = unseen.pop(id, None)  # a pasted shape repeats an id
            if look is not None and np.array_equal(vertices, _corners(look.box).astype(vertices.dtype)):
                continue
            edges = np.array(enclosing_shape(from_napari(vertices).tolist(), kind))
            if look is None or np.abs(edges - look.box.edges).max() > _ROUNDING:
                self._shown.pop(id if look else _NEW, None)
                yield row, look and look.box, edges
        yield from ((None, look.box, None) for look in unseen.values())

    def adopt(self, row: int, look: Look) -> None:
        """Let a shape that the user moved go on standing for its box, so that it stays selected."""
        id, vertices = self._ids()[row], self.layer.data[row]
        upright = self.layer.shape_type[row] == "rectangle" and all(
            np.abs(_corners(look.box) - vertex).max(1).min() < _ROUNDING for vertex in vertices
        )
        if upright and id != _NEW and id not in self._shown:
            self._shown[id] = look

    def show(self, looks: list[Look]) -> bool:
        """False while some are still to be added."""
        missing, kept, stale = dict.fromkeys(looks), {}, []
        for row, id in enumerate(self._ids()):
            if (look := self._shown.get(id)) in missing and look is not None:
                kept[id] = look
                del missing[look]
            else:
                stale.append(row)
        self._shown, added = kept, list(missing)[:_SHAPES_AT_ONCE]
        with self.layer.block_thumbnail_update():
            if stale:
                self.layer.selected_data = set()
                self.layer.remove(stale)
            if added:
                self._add(added)
        return len(added) == len(missing)

    def set_pen(self, colour: str, width: float) -> None:
        """For the next shape drawn. napari would also restyle those that are selected."""
        if self._pen != (colour, width) and not self.layer.selected_data:
            self._pen = colour, width
            self.layer.current_edge_color, self.layer.current_edge_width = colour, width
            self.layer.current_face_color = _CLEAR

    def _ids(self) -> list[int]:
        return self.layer.features["id"].to_numpy(int)[: self.layer.nshapes].tolist()

    def _add(self, looks: list[Look]) -> None:
        ids, new = self._ids(), {next(self._new_ids): look for look in looks}
        self.layer.add_rectangles(
            [_corners(look.box) for look in looks],
            edge_color=[look.colour for look in looks],
            face_color=[look.tint + _TINT if look.tint else _CLEAR for look in looks],
            edge_width=[look.width for look in looks],
        )
        self.layer.features["id"] = [*ids, *new]  # in place: a new table would redraw the layer again
        self._shown |= new
