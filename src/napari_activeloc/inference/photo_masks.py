"""Objects in photographs, by a model that knows where things end whatever they are."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_activeloc.boxes import Detections, as_edges
from napari_activeloc.core.errors import DetectorUnavailableError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.core.regions import Window, whole_pixels
from napari_activeloc.detectors.pretrained import Pretrained, download
from napari_activeloc.inference.preparation import FramePixels, Preparation

_LONG_SIDE = 1024
_SPECK = 0.05
"""A piece of a mask with less than this share of its area does not widen its box."""
_LEAST_QUALITY = 0.3
_BACKDROP = 0.9
"""The largest mask that is at least that good, and covers no more than this of the image, comes first."""


def segmenter_notice(model: str) -> str | None:
    """What `segmenter_folder` will download, or None."""
    return (
        download.notice(model)
        if model and find_spec("transformers") and not Pretrained.unavailable()
        else None
    )


def segmenter_folder(model: str, progress: Progress) -> Path:
    """It is downloaded first if need be. Raises `DetectorUnavailableError`."""
    Pretrained.load_torch()
    if not find_spec("transformers"):
        raise DetectorUnavailableError(
            "Clicks in photographs give better boxes after `pip install transformers`."
        )
    download.weights_file(model, silent, download.CONFIGURATION)
    return download.weights_file(model, progress).parent


def photograph_of(pixels: FramePixels) -> np.ndarray:
    preparation = Preparation(3, min(_LONG_SIDE / max(pixels.size), 1), true_colours=True)
    return pixels.prepared(preparation, (0, 0, *pixels.prepared_size(preparation)))


def prepare(folder: Path, pixels: FramePixels) -> None:
    """Do the slow part now, so that a click is answered at once."""
    from napari_activeloc.detectors.pretrained.segmenter import embedding_of

    embedding_of(folder, photograph_of(pixels))


def boxes_at(folder: Path, pixels: FramePixels, x: float, y: float) -> Detections:
    """Of the whole thing at the point, and then of its parts."""
    from napari_activeloc.detectors.pretrained.segmenter import masks_at

    image = photograph_of(pixels)
    zoom = image.shape[1] / pixels.size[0]
    log_odds, qualities = masks_at(folder, image, x * zoom, y * zoom)
    masks = log_odds > 0
    shares = masks.mean((1, 2))
    is_good = (qualities > _LEAST_QUALITY) & (shares < _BACKDROP)
    order = [n for n in np.lexsort((-shares, ~is_good)) if masks[n].any()]
    scale = np.tile(np.divide(pixels.size, masks.shape[:0:-1]), 2)
    return Detections(
        as_edges([_box_of(masks[n]) for n in order]) * scale, qualities[order].astype(float).clip(0.01, 0.99)
    )


def log_odds_in_boxes(
    folder: Path, pixels: FramePixels, edges: np.ndarray, progress: Progress
) -> Iterator[tuple[Window, np.ndarray]]:
    """For each box, a window of the frame and whether its pixels belong to the boxed thing."""
    from napari_activeloc.detectors.pretrained.segmenter import mask_in

    image = photograph_of(pixels)
    size = np.tile(pixels.size, 2)
    for done, box in enumerate(edges.clip(0, size)):
        progress(done / len(edges))
        odds = mask_in(folder, image, box * image.shape[1] / pixels.size[0])
        left, top, right, bottom = window = whole_pixels(tuple(box))
        within = tuple(window / size * np.tile(odds.shape[::-1], 2))
        resized = Image.fromarray(odds).resize(
            (right - left, bottom - top), Image.Resampling.BILINEAR, within
        )
        yield window, np.asarray(resized)


def _box_of(mask: np.ndarray) -> tuple[int, int, int, int]:
    pieces, _ = ndimage.label(mask)
    sizes = np.bincount(pieces[mask])
    ys, xs = np.nonzero(
        np.isin(pieces, np.flatnonzero(sizes >= min(_SPECK * sizes.sum(), sizes.max()))) & mask
    )
    return xs.min(), ys.min(), xs.max() + 1, ys.max() + 1
