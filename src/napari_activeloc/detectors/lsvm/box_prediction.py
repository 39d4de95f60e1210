"""Bounding box prediction (section 7.1): moving a window's edges onto the object, by ridge regression.

The paper regresses on the parts' positions. Here the root's features count too, so it works without parts.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg

from napari_activeloc.boxes import sizes_of
from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.geometry import BIAS_TERMS, ComponentGeometry
from napari_activeloc.detectors.lsvm.pyramid import SCALES_PER_OCTAVE

_RIDGE = 30.0
"""Higher keeps boxes nearer to their windows, which is safer with few examples. A guess."""
_DISPLACEMENT_GAIN = 0.5
"""The weight of a part's displacement in fine cells, beside a HOG feature. A guess."""
_MAX_OFFSET = 0.35
"""The furthest that an edge moves, as a share of the window's side. A guess."""


def regressor_count(geometry: ComponentGeometry) -> int:
    return geometry.root_size + 2 * len(geometry.anchors)


def edge_offsets(boxes: np.ndarray, windows: np.ndarray, mirrored: bool) -> np.ndarray:
    """What to predict: how far each edge is from the box's, as a share of the window's side."""
    offsets = (boxes - windows) / _sides(windows)
    return _mirror_if(mirrored, offsets).clip(-_MAX_OFFSET, _MAX_OFFSET)


def predict(
    geometry: ComponentGeometry,
    weights: np.ndarray,
    features: np.ndarray,
    windows: np.ndarray,
    mirrored: bool,
) -> np.ndarray:
    """(n, 4) edges of the objects in `windows`, which have these `features`."""
    # Unlike BLAS, einsum sums alike with any number of threads.
    offsets = np.einsum("nf,ef->ne", _regressors(geometry, features), weights.T.copy())
    offsets = offsets.clip(-_MAX_OFFSET, _MAX_OFFSET)
    return windows + _mirror_if(mirrored, offsets) * _sides(windows)


def refit(
    geometry: ComponentGeometry, weights: np.ndarray, features: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Weights that predict `offsets`, and stay near the last ones. Solved in the dual: examples are few."""
    regressors = _regressors(geometry, features)
    gram = (regressors @ regressors.T).astype(float) + _RIDGE * np.eye(len(features))
    residuals = offsets - regressors @ weights
    dual = scipy.linalg.solve(gram, residuals, assume_a="pos")
    return weights + regressors.T @ dual.astype(np.float32)


def _regressors(geometry: ComponentGeometry, features: np.ndarray) -> np.ndarray:
    count = len(features)
    part_count = len(geometry.anchors)
    root_size = geometry.root_size
    deformation = features[:, geometry.size - 4 * part_count :].reshape(count, part_count, 4)
    displacements = deformation[:, :, 2:].reshape(count, 2 * part_count)
    regressors = np.hstack([features[:, :root_size], displacements]).astype(np.float32)
    regressors[:, 1:BIAS_TERMS] /= SCALES_PER_OCTAVE
    regressors[:, BIAS_TERMS:root_size] /= hog.UNIT
    regressors[:, root_size:] *= _DISPLACEMENT_GAIN
    return regressors


def _sides(windows: np.ndarray) -> np.ndarray:
    """(n, 4): the side along which each edge moves."""
    return np.tile(sizes_of(windows), 2)


def _mirror_if(mirrored: bool, offsets: np.ndarray) -> np.ndarray:
    return offsets[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] if mirrored else offsets
