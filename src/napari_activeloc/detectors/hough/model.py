"""All that has been learned, and how it finds objects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections, inside
from napari_activeloc.detectors.common.cell_hog import cell_grid
from napari_activeloc.detectors.hough.examples import Examples
from napari_activeloc.detectors.hough.forest import Forest
from napari_activeloc.detectors.hough.scales import Scales
from napari_activeloc.detectors.hough.scoring import Scorer, weigh_up
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.verifier import Verifier
from napari_activeloc.detectors.hough.voting import hough_space, peaks

_CELLS_PER_CANDIDATE = 30
_DRAFT_DOUBT = 1.3
"""In log odds. Until a frame is checked, look-alikes have never been shown as background."""


class Findings(NamedTuple):
    """Boxes after suppression, best first."""

    edges: np.ndarray
    scores: np.ndarray
    clues: np.ndarray
    peaks: np.ndarray
    """The forest's boxes that they came from."""


@dataclass(frozen=True)
class Model:
    settings: HoughSettings
    scales: Scales
    turns: np.ndarray
    grain: float
    """The mean over the images so far."""
    forest: Forest
    examples: Examples
    verifier: Verifier | None
    scorer: Scorer
    updates: int
    checked: int
    """How many complete lessons it has had."""

    @classmethod
    def blank(cls, settings: HoughSettings, channels: int) -> Model:
        scales, forest = Scales(np.empty((0, 2))), Forest.blank(settings, channels)
        scorer = Scorer.blank(settings.second_stage)
        return cls(settings, scales, np.zeros(1, int), 0, forest, Examples.none(channels), None, scorer, 0, 0)

    @property
    def channels(self) -> int:
        return self.examples.pixels.shape[3]

    def grids(self, image: np.ndarray) -> dict[float, np.ndarray]:
        if image.shape[2] != self.channels:
            raise ValueError(f"The model knows images of {self.channels} channels, not {image.shape[2]}.")
        return {cell: cell_grid(image, cell) for cell in self.scales.cells()}

    def candidates(self, image: np.ndarray, grids: dict[float, np.ndarray]) -> Detections:
        """The forest's peaks at all scales, scored by their votes."""
        found = []
        for cell, grid in grids.items():
            space = hough_space(self.forest, grid, self.settings.patch_fraction)
            found.append(
                peaks(space, cell).best_first().take(slice(grid[0].size // _CELLS_PER_CANDIDATE + 20))
            )
        joined = Detections.concatenate(found)
        edges, votes = joined.edges, joined.scores
        return Detections(inside(edges, image), votes).take(
            votes >= min(self.scorer.fewest_votes, votes.max(initial=0))
        )

    def find(self, image: np.ndarray, grids: dict[float, np.ndarray]) -> Findings:
        candidates = self.candidates(image, grids)
        rough, votes = candidates.edges, candidates.scores
        edges, odds = self._refined(image, rough)
        kept, clues = weigh_up(edges, odds, votes)
        scores = self.scorer.chances(clues, 0 if self.checked else _DRAFT_DOUBT)
        order = np.argsort(-scores, kind="stable")
        return Findings(edges[kept][order], scores[order], clues[order], rough[kept][order])

    def _refined(self, image: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.verifier is None:
            return edges, np.zeros(len(edges))
        edges, odds = self.verifier.refine(image, edges)
        return inside(self.scales.evened(edges), image), odds
