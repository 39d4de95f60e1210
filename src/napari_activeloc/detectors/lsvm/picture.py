"""A picture of the learned filters: in each cell, a stroke along every edge that the model looks for."""

from __future__ import annotations

import numpy as np

from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.layout import PART
from napari_activeloc.detectors.lsvm.model import Component, Model

_FINE_CELL = 12
_GAP = 12


def filter_picture(model: Model) -> np.ndarray:
    """uint8 (y, x). Each component is a row: its root, then its parts in their places."""
    rows = [np.pad(_root_and_parts(component), _GAP) for component in model.components]
    width = max(row.shape[1] for row in rows)
    return (255 * np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]))) for row in rows])).astype(
        np.uint8
    )


def _root_and_parts(component: Component) -> np.ndarray:
    filters = component.layout.filters(component.stages[-1].weights)
    root = _strokes(filters.root, 2 * _FINE_CELL)
    if not len(filters.parts):
        return root
    parts, side = np.zeros_like(root), PART * _FINE_CELL
    for part, (y, x) in zip(filters.parts, component.layout.anchors * _FINE_CELL, strict=True):
        framed = np.pad(_strokes(part, _FINE_CELL)[1:-1, 1:-1], 1, constant_values=0.6)
        room = parts[y : y + side, x : x + side]
        room[:] = framed[: room.shape[0], : room.shape[1]]
    return np.hstack([root, np.zeros((len(root), _GAP)), parts])


def _strokes(weights: np.ndarray, cell: int) -> np.ndarray:
    liking = np.maximum(weights[..., : hog.ENERGY], 0).reshape(*weights.shape[:2], 3, hog.UNSIGNED).sum(2)
    y, x = np.ogrid[:cell, :cell]
    y, x = y - (cell - 1) / 2, x - (cell - 1) / 2
    angles = np.arange(hog.UNSIGNED)[:, None, None] * np.pi / hog.UNSIGNED
    # An edge runs across its gradient.
    glyphs = (1 - np.abs(x * np.cos(angles) + y * np.sin(angles))).clip(0) * (np.hypot(x, y) < cell / 2)
    picture = (liking[..., None, None] ** 2 * glyphs).max(2).swapaxes(1, 2).reshape(len(weights) * cell, -1)
    return np.sqrt(picture / max(picture.max(), 1e-30))
