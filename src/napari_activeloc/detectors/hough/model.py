"""All that the Hough detector has learned, and how it finds objects."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections, inside
from napari_activeloc.detectors.common.cell_hog import cell_grid
from napari_activeloc.detectors.common.dihedral import IDENTITY
from napari_activeloc.detectors.common.reranker import RARE_COVER, Reranker, RerankerOptions, Shortlist
from napari_activeloc.detectors.hough.examples import CropExamples
from napari_activeloc.detectors.hough.forest import Forest
from napari_activeloc.detectors.hough.scoring import (
    LOG_ODDS,
    LOG_VOTES,
    RELATIVE_VOTES,
    TEXTURE,
    BoxScorer,
    suppress_and_featurise,
)
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.sizes import ObjectSizes
from napari_activeloc.detectors.hough.texture import texture_features, texture_length
from napari_activeloc.detectors.hough.verifier import Verifier
from napari_activeloc.detectors.hough.voting import hough_space, peak_boxes

_CELLS_PER_PEAK = 30
_EXTRA_PEAKS = 20
"""With the above, the most peaks that go to the second stage: about four for each object that would fit."""
_CELLS_PER_RARE_PEAK = 120
"""Rare objects get one peak for each that would fit, which saves the time that the reranker takes."""
RERANKER_OPTIONS = RerankerOptions(most_look_alikes=120, copies=8, most_examples=6000, spread=0.15)
"""On frames with room for 700 objects, 40 and 80 look-alikes measured alike, and 20 clearly worse. So did
spreads from 0.1 to 0.2."""
_MOST_RELATIVE_VOTES = 2.0
"""In logs. Without a limit, any speck on an empty slide would stand out enough to be proposed."""
_LIKELY_LOG_ODDS = 1.0
"""From here the verifier takes a box for an object, and the reranker does not for a look-alike."""
_DRAFT_PENALTY = 1.3
"""In log odds. Until a frame is checked, look-alikes have never been shown as background."""


class ScoredPeaks(NamedTuple):
    """Detections after suppression, best first, with what training needs to know of them."""

    edges: np.ndarray
    scores: np.ndarray
    features: np.ndarray
    """As `scoring` names them."""
    peak_edges: np.ndarray
    """The forest's boxes, before the verifier moved them."""
    shortlist: Shortlist | None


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
    reranker: Reranker
    scorer: BoxScorer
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
            reranker=Reranker.blank(RERANKER_OPTIONS, texture_length(channels)),
            scorer=BoxScorer.blank(settings.second_stage),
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
    def needs_reranker(self) -> bool:
        return self.objects_are_rare and not self.scorer.verifier_suffices

    def without(self, sources: np.ndarray) -> HoughModel:
        """Less the sizes and examples of some lessons. The verifier's weights stay as they are."""
        return replace(
            self,
            sizes=self.sizes.without(sources),
            forest=self.forest.without(sources),
            examples=self.examples.without(sources),
            reranker=self.reranker.without(sources),
        )

    def cell_grids(self, image: np.ndarray) -> dict[float, np.ndarray]:
        """The image's cells at each scale, by the cell's size in pixels. The typical scale is first."""
        if image.shape[2] != self.channels:
            raise ValueError(f"The model knows images of {self.channels} channels, not {image.shape[2]}.")
        return {cell: cell_grid(image, cell) for cell in self.sizes.cell_sizes()}

    def find(self, image: np.ndarray, grids: dict[float, np.ndarray]) -> ScoredPeaks:
        """Vote, verify, rerank and score."""
        peaks = self._peaks(image, grids)
        edges, log_odds = self._verify(image, peaks.edges)
        kept, features = suppress_and_featurise(edges, log_odds, peaks.scores)
        shortlist = self._rerank(image, edges[kept], features) if self.needs_reranker else None
        scores = self.scorer.probabilities(features, 0 if self.complete_lessons else _DRAFT_PENALTY)
        order = np.argsort(-scores, kind="stable")
        return ScoredPeaks(
            edges[kept][order], scores[order], features[order], peaks.edges[kept][order], shortlist
        )

    def _peaks(self, image: np.ndarray, grids: dict[float, np.ndarray]) -> Detections:
        """The forest's boxes at all scales, scored by their votes."""
        cells_per_peak = _CELLS_PER_RARE_PEAK if self.objects_are_rare else _CELLS_PER_PEAK
        by_scale = []
        for cell, grid in grids.items():
            space = hough_space(self.forest, grid, self.settings.patch_fraction)
            most = grid[0].size // cells_per_peak + _EXTRA_PEAKS
            by_scale.append(peak_boxes(space, cell).best_first().take(slice(most)))
        peaks = Detections.concatenate(by_scale)
        fewest_votes = min(self.scorer.fewest_votes, peaks.scores.max(initial=0))
        return Detections(inside(peaks.edges, image), peaks.scores).take(peaks.scores >= fewest_votes)

    def _verify(self, image: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.verifier is None:
            return edges, np.zeros(len(edges))
        edges, log_odds = self.verifier.refine(image, edges)
        return inside(self.sizes.snap_to_uniform_size(edges), image), log_odds

    def _rerank(self, image: np.ndarray, edges: np.ndarray, features: np.ndarray) -> Shortlist:
        """Fill in the last two of the boxes' `features`, once the reranker is trained."""
        is_likely = features[:, LOG_ODDS] > _LIKELY_LOG_ODDS
        shortlist = self.reranker.shortlist(
            texture_features, image, edges, int(is_likely.sum()), self.sizes.typical_side()
        )
        if self.reranker.is_trained:
            features[:, TEXTURE] = self.reranker.log_odds(shortlist, len(edges))
            features[:, RELATIVE_VOTES] = _relative_votes(features[:, LOG_VOTES], shortlist)
        return shortlist


def _relative_votes(log_votes: np.ndarray, shortlist: Shortlist) -> np.ndarray:
    """How far each box stands out from the image's look-alikes. Where those are strong, more are mistaken.

    Unlike the votes themselves, this changes little as the forest grows.
    """
    look_alikes = log_votes[shortlist.look_alikes]
    if not len(look_alikes):
        return np.full(len(log_votes), _MOST_RELATIVE_VOTES)
    return np.minimum(log_votes - look_alikes.mean(), _MOST_RELATIVE_VOTES)
