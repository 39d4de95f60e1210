"""The deformable part model as a detector for the loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import Detections, as_edges, boxes_around, centres, inside, iou
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.common.clicks import best_offers, click_likelihood
from napari_activeloc.detectors.common.shell import DetectorShell
from napari_activeloc.detectors.common.stored import State
from napari_activeloc.detectors.lsvm import search, storage, visualisation
from napari_activeloc.detectors.lsvm.hypotheses import root_peaks
from napari_activeloc.detectors.lsvm.mixture import LOG_ODDS_PER_MARGIN, PartMixture
from napari_activeloc.detectors.lsvm.pyramid import HogPyramid, build_pyramid, cell_size
from napari_activeloc.detectors.lsvm.schedule import LearningCall
from napari_activeloc.detectors.lsvm.settings import LatentSVMSettings

_PYRAMIDS: FeatureCache[HogPyramid] = FeatureCache(600 * 2**20)
_MIN_SCORE = 1e-9
_CLICK_SPREAD = 0.3
"""How far from a box's centre people click, in its widths and heights. A guess."""
_FALLBACK_MARGIN = -3.0
"""A box of the usual size is always offered at a click, but after any that the model has found."""


class LatentSVM(DetectorShell[LatentSVMSettings, PartMixture]):
    """A mixture of deformable part models on HOG features. The package's docstring outlines it."""

    title = "Part model (latent SVM)"
    suits = "For photographs of things with a typical outline, such as cars and animals."
    Settings = LatentSVMSettings
    learns_in_batches = True
    decision_boundary = 0.5
    state_version = 2

    @classmethod
    def warm_up(cls) -> None:
        cls._run_on_toy_image(16)

    @classmethod
    def upgrade_state(cls, state: State, version: int) -> State:
        if version != 1:
            return super().upgrade_state(state, version)
        return storage.upgrade_from_version_1(state)

    def filter_picture(self) -> np.ndarray:
        """What it has learned, as a uint8 grey picture."""
        if self._model is None:
            return np.zeros((1, 1), np.uint8)
        return visualisation.filter_picture(self._model)

    def parts_of(self, image: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The (part, 4) edges of the parts of the detection that best fits the box `edges`."""
        model = self._model
        if model is None:
            return as_edges([])
        box = as_edges(edges)
        pyramid = _cached_pyramid(model, image)
        groups = search.hypotheses_at(model, pyramid, centres(box)[0])
        if not groups:
            return as_edges([])
        overlaps = iou(search.scored_boxes(model, pyramid, image, groups).edges, box)[:, 0]
        return search.part_boxes(model, pyramid, groups)[int(overlaps.argmax())]

    def _train(
        self,
        model: PartMixture | None,
        lessons: Sequence[Lesson],
        earlier: Sequence[Lesson],
        progress: Progress,
    ) -> PartMixture | None:
        return LearningCall(lessons, earlier, self._settings, _PYRAMIDS, self._seed, progress).fit(model)

    def _detect(self, model: PartMixture, image: np.ndarray) -> Detections:
        found = search.detect(model, build_pyramid(image, model.scales), image)
        return Detections(found.edges, _probabilities(found.scores))

    def _boxes_at(self, model: PartMixture, image: np.ndarray, point: np.ndarray) -> Detections:
        pyramid = _cached_pyramid(model, image)
        found = search.scored_boxes(model, pyramid, image, search.hypotheses_at(model, pyramid, point))
        fallback = inside(boxes_around(point[None], model.usual_size), image)
        edges = np.vstack([found.edges, fallback])
        margins = np.append(found.scores, _FALLBACK_MARGIN)
        scores = _probabilities(margins) * click_likelihood(edges, point, _CLICK_SPREAD)
        return best_offers(Detections(edges, scores.clip(_MIN_SCORE)), point)

    def _confidence(self, model: PartMixture, image: np.ndarray) -> np.ndarray:
        """The roots' peaks, at the resolution of the typical object's cells."""
        pyramid = _cached_pyramid(model, image)
        image_size = np.array(image.shape[1::-1])
        map_size = np.ceil(image_size / cell_size(model.usual_scale)).astype(int)
        strongest = np.zeros(map_size[::-1], np.float32)
        for group in root_peaks(model, pyramid):
            in_map = centres(group.windows(model, pyramid)) / image_size * map_size
            xs, ys = in_map.astype(int).clip(0, map_size - 1).T
            np.maximum.at(strongest, (ys, xs), _probabilities(group.scores))
        return strongest

    def _to_arrays(self, model: PartMixture, shareable: bool) -> dict[str, np.ndarray]:
        if shareable:
            model = replace(model.shrink_caches(0), inherited_objects=model.objects)
        return storage.to_arrays(model)

    def _from_arrays(self, state: State) -> PartMixture:
        return storage.from_arrays(state)


def _probabilities(margins: np.ndarray) -> np.ndarray:
    return expit(LOG_ODDS_PER_MARGIN * margins.astype(float)).clip(_MIN_SCORE, 1 - _MIN_SCORE)


def _cached_pyramid(model: PartMixture, image: np.ndarray) -> HogPyramid:
    """One image is clicked on several times."""
    return _PYRAMIDS.get(image, model.scales, lambda: build_pyramid(image, model.scales))
