"""Moving a window's edges onto the object, by ridge regression on its parts' shifts and root features."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.layout import HEAD, Layout

_RIDGE = 30.0
_SHIFT_SCALE = 0.5
_FURTHEST = 0.35


def feature_count(layout: Layout) -> int:
    return layout.root_size + 2 * len(layout.anchors)


def _features(layout: Layout, rows: np.ndarray) -> np.ndarray:
    count = len(layout.anchors)
    shifts = rows[:, layout.size - 4 * count :].reshape(len(rows), count, 4)[:, :, 2:]
    features = np.hstack([rows[:, : layout.root_size], shifts.reshape(len(rows), 2 * count)]).astype(
        np.float32
    )
    features[:, 1:HEAD] /= 8
    features[:, HEAD : layout.root_size] /= hog.UNIT
    features[:, layout.root_size :] *= _SHIFT_SCALE
    return features


def _sides(windows: np.ndarray) -> np.ndarray:
    return np.tile(windows[:, 2:] - windows[:, :2], 2)


def _turned(offsets: np.ndarray, mirrored: bool) -> np.ndarray:
    return offsets[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] if mirrored else offsets


def offsets_to(boxes: np.ndarray, windows: np.ndarray, mirrored: bool) -> np.ndarray:
    """What to predict: how far each edge is from the box's, as a share of the window's side."""
    return _turned((boxes - windows) / _sides(windows), mirrored).clip(-_FURTHEST, _FURTHEST)


def predicted(
    layout: Layout, weights: np.ndarray, rows: np.ndarray, windows: np.ndarray, mirrored: bool
) -> np.ndarray:
    offsets = np.einsum("nf,ef->ne", _features(layout, rows), weights.T.copy()).clip(-_FURTHEST, _FURTHEST)
    return windows + _turned(offsets, mirrored) * _sides(windows)


def refitted(layout: Layout, weights: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Weights that predict `offsets`, and stay near the last ones."""
    features = _features(layout, rows)
    gram = (features @ features.T).astype(float) + _RIDGE * np.eye(len(rows))
    pulls = scipy.linalg.solve(gram, offsets - features @ weights, assume_a="pos")
    return weights + features.T @ pulls.astype(np.float32)
