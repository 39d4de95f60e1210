"""Finding background in a draft: a frame where only a few of the objects are marked."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from scipy import linalg

from napari_activeloc.boxes import SAME_PLACE, overlaps_any, sizes_of
from napari_activeloc.core.compute import parallel_map, single_threaded_blas
from napari_activeloc.detectors.common.crops import box_blocks
from napari_activeloc.detectors.common.lessons import LoadedLesson

_WINDOWS_PER_OBJECT_AREA = 30
_FEWEST_WINDOWS = 200
_MOST_WINDOWS = 4000
"""More windows find more of the unmarked objects, and delay the first proposals."""
_MOST_MARKED = 50
_SUSPECT = 0.45
"""The resemblance from which a window may be an unmarked object. Higher gives harder background, but
teaches that more objects are background. Set by hand."""


def resemblance(samples: np.ndarray, marked: np.ndarray, shrinkage: float = 4) -> np.ndarray:
    """How like the `marked` (m, feature) rows each of the (n, feature) `samples` of an image is.

    It is 0 at the samples' mean and 1 at that of the marked rows, along a linear discriminant that takes its
    covariance from the samples (Hariharan, Malik and Ramanan, ECCV 2012). `shrinkage` is the ridge, in mean
    variances: more of it suits fewer marked rows.
    """
    mean = samples.mean(0)
    centred = samples - mean
    target = marked.mean(0) - mean
    some = centred[:: math.ceil(len(centred) / _MOST_WINDOWS)]
    with single_threaded_blas:
        covariance = some.T @ some / len(some)
        ridge = shrinkage * covariance.diagonal().mean() + 1e-3
        covariance += ridge * np.eye(len(covariance), dtype=np.float32)
        direction = linalg.cho_solve(linalg.cho_factor(covariance), target)
        return centred @ direction / max(target @ direction, 1e-9)


def likely_background(draft: LoadedLesson, transforms: Iterable[int], rng: np.random.Generator) -> np.ndarray:
    """(n, 4) random windows that keep clear of anything resembling the marked objects, of which it needs one.

    `transforms` are the dihedral transforms in which the objects may occur.
    """
    image = draft.image
    sizes = sizes_of(draft.objects)
    object_areas = image.shape[0] * image.shape[1] / np.median(sizes.prod(1))
    count = int(np.clip(_WINDOWS_PER_OBJECT_AREA * object_areas, _FEWEST_WINDOWS, _MOST_WINDOWS))
    windows = draft.random_windows(sizes, count, rng)
    samples = np.vstack(parallel_map(lambda part: box_blocks(image, part), np.array_split(windows, 4)))
    marked = np.vstack([box_blocks(image, draft.objects[:_MOST_MARKED], each) for each in transforms])
    suspects = windows[resemblance(samples, marked) > _SUSPECT]
    return windows[~overlaps_any(windows, np.vstack([suspects, draft.objects, draft.unsure]), SAME_PLACE)]
