"""How unlike the checked frames the others look: blank, blurred, or of another stain."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_activeloc.core.progress import Progress
from napari_activeloc.inference.predictor import is_slide
from napari_activeloc.store.project_store import ProjectStore

UNFAMILIAR = 0.5
"""A frame with this much novelty is brought to the user."""

_TOLERANCES = np.array([0.5, 0.5, 0.2, 0.12, 0.12, 0.12])
"""For each number in a description, a difference that is still usual. Smaller ones flag more frames. They
were set so that few frames of a uniform public set are flagged, and its blurred or blank ones are."""
_WHOLLY_NEW = 4.0
"""In tolerances. Novelty rises from 0 at one tolerance to 1 here."""
_MOST_PIXELS = 512 * 512
_BAND_ROWS = 32
_BLOB = "appearance"


def describe(image: np.ndarray) -> np.ndarray:
    """Six logarithms from (y, x, channel) pixels: two of contrast, two of sharpness, and two of colour."""
    if image.shape[0] * image.shape[1] > _MOST_PIXELS:  # bands of rows keep the finest detail
        step = image.shape[0] * image.shape[1] // _MOST_PIXELS
        image = image[np.arange(len(image)) // _BAND_ROWS % step == 0]
    image = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    grey = image.mean(2)
    tiny = 1e-4 * float(np.abs(grey).mean()) + 1e-12
    smooth = ndimage.uniform_filter1d(grey, 3, axis=1)
    darkest, typical, brightest = np.quantile(smooth[::2, ::2], [0.002, 0.5, 0.998])
    fine = _step_size(np.diff(smooth, axis=1), 2) + tiny
    middle = _step_size(smooth, 4) + tiny
    coarse = _step_size(smooth, 16) + tiny
    span = brightest - darkest + tiny
    contrast = [span, (brightest - typical + span / 4) / (typical - darkest + span / 4)]
    first, *others = np.abs(image[::4, ::4]).mean((0, 1))[:3] + tiny
    colour = [other / first for other in others] + [1.0] * (2 - len(others))
    return np.log([*contrast, fine / middle, middle / coarse, *colour])


def novelty(descriptions: np.ndarray, checked: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each row, by the nearest checked frame, or without any by the usual frame."""
    if not len(descriptions):
        return np.empty(0)
    familiar = checked if len(checked) else np.median(descriptions, axis=0, keepdims=True)
    distances, _ = KDTree(familiar / _TOLERANCES).query(descriptions / _TOLERANCES, p=np.inf)
    return np.clip((distances - 1) / (_WHOLLY_NEW - 1), 0, 1)


def _step_size(grey: np.ndarray, pixels: int) -> float:
    """The root mean square difference between pixels this far apart in a row."""
    steps = grey[:, pixels:] - grey[:, :-pixels]
    return float(np.sqrt(np.mean(np.square(steps)))) if steps.size else 0.0


class Appearances:
    """The descriptions of a project's frames. They are kept in its file, since each needs the pixels."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store

    def novelty(self, frames: Sequence[int], checked: Sequence[int]) -> dict[int, float]:
        """By frame, for those that have been described."""
        stored = self._stored(self._setup) if frames else {}
        ids = {frame: str(self._store.frame_index.id(frame)) for frame in [*frames, *checked]}
        described = {frame: stored[id] for frame, id in ids.items() if id in stored}
        frames = [frame for frame in frames if frame in described]

        def rows(some: Sequence[int]) -> np.ndarray:
            return np.reshape([described[each] for each in some if each in described], (-1, len(_TOLERANCES)))

        return dict(zip(frames, novelty(rows(frames), rows(checked)).tolist(), strict=True))

    @property
    def _setup(self) -> str:
        store = self._store
        return repr([store.frames.layout.axes, store.frames.layout.z, store.settings.channels])

    def describe_new(self, frames: Sequence[int], progress: Progress) -> None:
        """Slides are left out: they are checked by regions, and never read whole."""
        store = self._store
        setup = self._setup
        stored = self._stored(setup)
        count_before = len(stored)
        try:
            for done, frame in enumerate(frames):
                progress(done / len(frames))
                id = str(store.frame_index.id(frame))
                with store.skipping_unreadable(frame):
                    if id not in stored and not is_slide(store.frames, frame):
                        stored[id] = describe(self._pixels(frame)).round(3).tolist()
        finally:
            if len(stored) > count_before:
                store.model_store.set_blob(_BLOB, json.dumps({setup: stored}).encode())

    def _stored(self, setup: str) -> dict[str, list[float]]:
        """By frame id. What is damaged is described again."""
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            stored = json.loads(self._store.model_store.blob(_BLOB) or b"")[setup]
            if np.isfinite(np.reshape(list(stored.values()), (len(stored), len(_TOLERANCES)))).all():
                return dict(stored)
        return {}

    def _pixels(self, frame: int) -> np.ndarray:
        frames = self._store.frames
        image = frames.read(frame)
        image = np.atleast_3d(image.max(0) if frames.layout.z == "volume" else image)
        chosen = [each for each in self._store.settings.channels or () if each < image.shape[2]]
        return image[..., chosen] if chosen else image
