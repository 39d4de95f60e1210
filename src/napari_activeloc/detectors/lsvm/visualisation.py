"""A picture of the learned filters: in each cell, a stroke along every edge that the model looks for."""

from __future__ import annotations

import numpy as np

from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.geometry import PART_SIDE
from napari_activeloc.detectors.lsvm.mixture import MixtureComponent, PartMixture

_FINE_CELL_PIXELS = 12
_GAP_PIXELS = 12
_FRAME_GREY = 0.6


def filter_picture(model: PartMixture) -> np.ndarray:
    """uint8 (y, x). Each component is a row: its root, then its parts at their anchors."""
    rows = [np.pad(_draw_component(component), _GAP_PIXELS) for component in model.components]
    width = max(row.shape[1] for row in rows)
    picture = np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]))) for row in rows])
    return (255 * picture).astype(np.uint8)


def _draw_component(component: MixtureComponent) -> np.ndarray:
    filters = component.geometry.filters(component.stages[-1].weights)
    root = _draw_filter(filters.root, 2 * _FINE_CELL_PIXELS)
    if not len(filters.parts):
        return root
    parts = np.zeros_like(root)
    side = PART_SIDE * _FINE_CELL_PIXELS
    for part, (y, x) in zip(filters.parts, component.geometry.anchors * _FINE_CELL_PIXELS, strict=True):
        framed = np.pad(_draw_filter(part, _FINE_CELL_PIXELS)[1:-1, 1:-1], 1, constant_values=_FRAME_GREY)
        target = parts[y : y + side, x : x + side]
        target[:] = framed[: target.shape[0], : target.shape[1]]
    return np.hstack([root, np.zeros((len(root), _GAP_PIXELS)), parts])


def _draw_filter(weights: np.ndarray, cell_pixels: int) -> np.ndarray:
    """The positive weights of a (y, x, depth) filter, from 0 to 1."""
    rows, columns, _ = weights.shape
    positive = np.maximum(weights[..., : hog.ENERGY], 0)
    # Two signed bins and an unsigned one share each stroke.
    strengths = positive.reshape(rows, columns, 3, hog.UNSIGNED_BINS).sum(2)
    cells = (strengths[..., None, None] ** 2 * _strokes(cell_pixels)).max(2)
    picture = cells.swapaxes(1, 2).reshape(rows * cell_pixels, -1)
    return np.sqrt(picture / max(picture.max(), 1e-30))


def _strokes(side: int) -> np.ndarray:
    """(orientation, y, x): a line through the middle of a cell, across each gradient."""
    y, x = np.indices((side, side)) - (side - 1) / 2
    angles = np.arange(hog.UNSIGNED_BINS)[:, None, None] * np.pi / hog.UNSIGNED_BINS
    distance = np.abs(x * np.cos(angles) + y * np.sin(angles))
    return (1 - distance).clip(0) * (np.hypot(x, y) < side / 2)
