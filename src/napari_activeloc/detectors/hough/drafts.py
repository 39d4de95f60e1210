"""Finding background in a frame where only a few of the objects are marked."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from napari_activeloc.boxes import overlaps_any, sizes_of
from napari_activeloc.core.compute import parallel_map
from napari_activeloc.detectors.hough.cells import block_length
from napari_activeloc.detectors.hough.crops import OWN_BOX, cut, describe
from napari_activeloc.detectors.hough.scene import Scene

_MOST_WINDOWS = 4000
_ALIKE = 0.45


def blocks_at(image: np.ndarray, edges: np.ndarray, turn: int = 0) -> np.ndarray:
    """The normalised cells of each box."""
    count = len(edges)
    descriptors = describe(
        cut(image, edges), np.arange(count), np.tile(OWN_BOX, (count, 1)), np.full(count, turn), 1
    )
    return descriptors[:, : block_length(image.shape[2])]


def likely_background(scene: Scene, turns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random windows that keep clear of anything resembling the marked objects.

    Resemblance is a linear discriminant between the objects and windows at large.
    """
    sizes = sizes_of(scene.objects)
    room = scene.image.shape[0] * scene.image.shape[1] / np.median(sizes.prod(1))
    windows = scene.random_windows(sizes, int(np.clip(30 * room, 200, _MOST_WINDOWS)), rng)
    blocks = np.vstack(parallel_map(lambda part: blocks_at(scene.image, part), np.array_split(windows, 4)))
    marked = np.vstack([blocks_at(scene.image, scene.objects[:50], turn) for turn in turns])

    def resemblance(centred: np.ndarray) -> np.ndarray:
        target = marked.mean(0) - blocks.mean(0)
        covariance = centred.T @ centred / len(centred)
        covariance += (4 * covariance.diagonal().mean() + 1e-3) * np.eye(len(covariance), dtype=np.float32)
        direction = linalg.cho_solve(linalg.cho_factor(covariance), target)
        return centred @ direction / max(target @ direction, 1e-9)

    (alike,) = parallel_map(resemblance, [blocks - blocks.mean(0)])
    suspects = np.vstack([windows[alike > _ALIKE], scene.objects, scene.unsure])
    return windows[~overlaps_any(windows, suspects, 0.3)]
