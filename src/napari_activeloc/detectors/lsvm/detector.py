"""The deformable part model as a detector for the loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import (
    Detections,
    as_edges,
    boxes_around,
    centres,
    inside,
    iou,
    sizes_of,
    suppress,
)
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.detectors.base import Detector, DetectorSettings, Lesson
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.lsvm import search
from napari_activeloc.detectors.lsvm.model import Model, root_peaks
from napari_activeloc.detectors.lsvm.picture import filter_picture
from napari_activeloc.detectors.lsvm.pyramid import Pyramid, build_pyramid, cell_size
from napari_activeloc.detectors.lsvm.schedule import Course, trimmed
from napari_activeloc.detectors.lsvm.settings import LatentSVMSettings
from napari_activeloc.detectors.lsvm.storage import from_arrays, to_arrays

_CACHE: FeatureCache[Pyramid] = FeatureCache(600 * 2**20)
_ODDS_PER_MARGIN = 3.0
_CLICK_SPREAD = 0.3
"""How far from an object's centre people click, in its widths and heights."""


def _chances(margins: np.ndarray) -> np.ndarray:
    return expit(_ODDS_PER_MARGIN * margins.astype(float)).clip(1e-9, 1 - 1e-9)


class LatentSVM(Detector):
    title = "Part model (latent SVM)"
    suits = (
        "For photographs of things with a typical outline, such as cars and animals. Wants 50 boxes or more."
    )
    Settings = LatentSVMSettings
    learns_in_batches = True
    decision_boundary = 0.5

    def __init__(self, settings: DetectorSettings, seed: int) -> None:
        self._settings = LatentSVMSettings.model_validate(settings.model_dump())
        self._seed = seed
        self._model: Model | None = None

    @classmethod
    def warm_up(cls) -> None:
        image = np.zeros((48, 64, 1), np.uint8)
        image[16:32, 16:32] = 255
        none = as_edges([])
        lesson = Lesson("", lambda: image, as_edges([12, 12, 36, 36]), none, none, complete=True)
        cls(LatentSVMSettings(), 0).learn([lesson], [], silent).detect(image)

    def learn(self, lessons: Sequence[Lesson], earlier: Sequence[Lesson], progress: Progress) -> Self:
        learned = type(self)(self._settings, self._seed)
        learned._model = Course(lessons, earlier, self._settings, _CACHE, self._seed, progress).taught(
            self._model
        )
        return learned

    def detect(self, image: np.ndarray) -> Detections:
        if self._model is None:
            return Detections.none()
        found = search.detections(self._model, build_pyramid(image, self._model.steps), image)
        return Detections(found.edges, _chances(found.margins))

    def boxes_at(self, image: np.ndarray, x: float, y: float) -> Detections:
        if self._model is None or not (0 <= x <= image.shape[1] and 0 <= y <= image.shape[0]):
            return Detections.none()
        point, layout = np.array([x, y], float), self._model.components[0].layout
        found = search.around(self._model, _pyramid(self._model, image), image, point)
        usual = inside(boxes_around(point[None], cell_size(layout.usual_step) * np.flip([layout.box])), image)
        edges = np.vstack([found.edges, usual])
        off_centre = np.square((centres(edges) - point) / sizes_of(edges) / _CLICK_SPREAD).sum(1)
        scores = (_chances(np.r_[found.margins, -3]) * np.exp(-off_centre / 2)).clip(1e-9)
        return Detections(edges, scores).take(suppress(edges, scores, 0.6)[:6])

    def confidence(self, image: np.ndarray) -> np.ndarray:
        """The roots' peaks, at the resolution of the typical object's cells."""
        if self._model is None:
            return np.zeros((1, 1), np.float32)
        pyramid, size = _pyramid(self._model, image), np.array(image.shape[1::-1])
        shape = np.ceil(size / cell_size(self._model.components[0].layout.usual_step)).astype(int)
        strongest = np.zeros(shape[::-1], np.float32)
        for group in root_peaks(self._model, pyramid):
            windows = self._model.components[group.component].layout.edges(pyramid, group.places)
            xs, ys = (centres(windows) / size * shape).astype(int).clip(0, shape - 1).T
            np.maximum.at(strongest, (ys, xs), _chances(group.scores))
        return strongest

    def filter_picture(self) -> np.ndarray:
        """What it has learned, as a uint8 grey picture."""
        return filter_picture(self._model) if self._model else np.zeros((1, 1), np.uint8)

    def parts_of(self, image: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The (part, 4) edges of the parts of the detection that best fits the box `edges`."""
        if self._model is None:
            return as_edges([])
        found = search.around(self._model, _pyramid(self._model, image), image, centres(as_edges(edges))[0])
        fit = iou(found.edges, as_edges(edges))[:, 0]
        return found.parts[int(fit.argmax())] if len(fit) else as_edges([])

    def state(self, shareable: bool = False) -> dict[str, np.ndarray]:
        if self._model is None:
            return {"blank": np.ones(1, bool)}
        if shareable:
            return to_arrays(replace(trimmed(self._model, 0), inherited=self._model.objects))
        return to_arrays(self._model)

    @classmethod
    def restore(cls, settings: DetectorSettings, seed: int, state: Mapping[str, np.ndarray]) -> Self:
        restored = cls(settings, seed)
        if "blank" not in state:
            restored._model = from_arrays(state)
        return restored


def _pyramid(model: Model, image: np.ndarray) -> Pyramid:
    """Cached: one image is clicked on several times."""
    return _CACHE.get(image, model.steps, lambda: build_pyramid(image, model.steps))
