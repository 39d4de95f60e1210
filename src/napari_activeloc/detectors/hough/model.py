"""All that the Hough detector has learned, and how it finds objects."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import Detections, inside
from napari_activeloc.detectors.common.cell_hog import cell_grid
from napari_activeloc.detectors.common.dihedral import IDENTITY
from napari_activeloc.detectors.common.lessons import RARE_COVER
from napari_activeloc.detectors.hough.examples import CropExamples
from napari_activeloc.detectors.hough.forest import Forest
from napari_activeloc.detectors.hough.scoring import suppress_and_featurise, usual_coefficients
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.sizes import ObjectSizes
from napari_activeloc.detectors.hough.verifier import Verifier
from napari_activeloc.detectors.hough.voting import hough_space, peak_boxes

_CELLS_PER_PEAK = 30
_EXTRA_PEAKS = 20
"""With the above, the most peaks that go to the second stage: about four for each object that would fit."""
_CELLS_PER_RARE_PEAK = 120
"""Rare objects get one peak for each that would fit."""
_VOTE_FLOOR = 0.15
"""A peak needs this share of the votes that the weakest objects have had. Higher is quicker."""
_OBJECTS_FOR_VOTE_FLOOR = 10
_DRAFT_PENALTY = 0.6
"""In log odds. Until a frame is checked, look-alikes have never been shown as background."""


class ScoredPeaks(NamedTuple):
    """Detections after suppression, best first, with what training needs to know of them."""

    edges: np.ndarray
    scores: np.ndarray
    features: np.ndarray
    """As `scoring` names them."""
    peak_edges: np.ndarray
    """The forest's boxes, before the verifier moved them."""


@dataclass(frozen=True)
class HoughModel:
    """The stages, and the examples from which they go on learning."""

    settings: HoughSettings
    sizes: ObjectSizes
    transforms: np.ndarray
    """The dihedral transforms that the objects allow."""
    anisotropy: float
    """The mean over the images so far."""
    forest: Forest
    examples: CropExamples
    verifier: Verifier | None
    coefficients: np.ndarray
    """Of the features in `scoring`. A model of an earlier release has its own until it next learns."""
    object_votes: np.ndarray
    """Those of the latest objects, in frames that it had not learned from."""
    updates: int
    complete_lessons: int
    object_cover: float
    """The mean share of a complete lesson's image that its objects cover. 1 until there is one."""

    @classmethod
    def blank(cls, settings: HoughSettings, channels: int) -> HoughModel:
        return cls(
            settings=settings,
            sizes=ObjectSizes.none(),
            transforms=np.array([IDENTITY]),
            anisotropy=0,
            forest=Forest.blank(settings, channels),
            examples=CropExamples.none(channels),
            verifier=None,
            coefficients=usual_coefficients(settings.second_stage),
            object_votes=np.empty(0),
            updates=0,
            complete_lessons=0,
            object_cover=1,
        )

    @property
    def channels(self) -> int:
        return self.examples.pixels.shape[3]

    @property
    def objects_are_rare(self) -> bool:
        return self.settings.second_stage and self.object_cover < RARE_COVER

    @property
    def fewest_votes(self) -> float:
        """A peak far weaker than almost any object has been is not worth verifying."""
        if len(self.object_votes) < _OBJECTS_FOR_VOTE_FLOOR:
            return 0.0
        return _VOTE_FLOOR * float(np.percentile(self.object_votes, 5))

    def without(self, sources: np.ndarray) -> HoughModel:
        """Less the sizes and examples of some lessons. The verifier's weights stay as they are."""
        return replace(
            self,
            sizes=self.sizes.without(sources),
            forest=self.forest.without(sources),
            examples=self.examples.without(sources),
        )

    def cell_grids(self, image: np.ndarray) -> dict[float, np.ndarray]:
        """The image's cells at each scale, by the cell's size in pixels. The typical scale is first."""
        if image.shape[2] != self.channels:
            raise ValueError(f"The model knows images of {self.channels} channels, not {image.shape[2]}.")
        return {cell: cell_grid(image, cell) for cell in self.sizes.cell_sizes()}

    def find(self, image: np.ndarray, grids: dict[float, np.ndarray]) -> ScoredPeaks:
        """Vote, verify and score."""
        peaks = self._peaks(image, grids)
        edges, log_odds = self._verify(image, peaks.edges)
        kept, features = suppress_and_featurise(edges, log_odds, peaks.scores)
        penalty = 0 if self.complete_lessons else _DRAFT_PENALTY
        scores = expit((features * self.coefficients).sum(1) - penalty).clip(1e-6, 1 - 1e-6)
        order = np.argsort(-scores, kind="stable")
        return ScoredPeaks(edges[kept][order], scores[order], features[order], peaks.edges[kept][order])

    def _peaks(self, image: np.ndarray, grids: dict[float, np.ndarray]) -> Detections:
        """The forest's boxes at all scales, scored by their votes."""
        cells_per_peak = _CELLS_PER_RARE_PEAK if self.objects_are_rare else _CELLS_PER_PEAK
        by_scale = []
        for cell, grid in grids.items():
            space = hough_space(self.forest, grid, self.settings.patch_fraction)
            most = grid[0].size // cells_per_peak + _EXTRA_PEAKS
            by_scale.append(peak_boxes(space, cell).best_first().take(slice(most)))
        peaks = Detections.concatenate(by_scale)
        fewest_votes = min(self.fewest_votes, peaks.scores.max(initial=0))
        return Detections(inside(peaks.edges, image), peaks.scores).take(peaks.scores >= fewest_votes)

    def _verify(self, image: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.verifier is None:
            return edges, np.zeros(len(edges))
        edges, log_odds = self.verifier.refine(image, edges)
        return inside(self.sizes.snap_to_uniform_size(edges), image), log_odds
