"""The starter for mitotic figures in H&E: the darkest spots, and a small network that looks at each."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import Detections, boxes_around, inside
from napari_activeloc.detectors.base import DetectorSettings
from napari_activeloc.detectors.pretrained import Pretrained
from napari_activeloc.detectors.pretrained.pixels import as_rgb
from napari_activeloc.detectors.starters.base import Starter
from napari_activeloc.detectors.starters.dark_spots import PIXEL_UM, dark_spots, tissue_share

WEIGHTS = Path(__file__).parents[2] / "weights" / "mitoses.safetensors"
BOX_SIDE = 13 / PIXEL_UM
_SPOTS_PER_MM2 = 600
_FEWEST_SPOTS = 4
_USUAL_RANK = 100
"""In spots for each mm² of tissue. A figure's odds are taken to fall in proportion to its spot's rank."""
_SECOND_LOOK = -2.0
"""Spots above these log odds are turned three more ways, and the results averaged."""
_SAME_FIGURE = 0.15
"""The two halves of an anaphase are two spots, whose boxes overlap by more than this."""


FEATURES = 321
"""Of each candidate. The last is the network's log odds."""


class Mitoses(Starter):
    """It needs colour images at `PIXEL_UM`. Its model card is in the manual."""

    title = "Mitotic figures"
    suits = "Knows mitotic figures in tissue that is stained with H&E. It is not for diagnosis."
    is_strong = False

    def __init__(self, settings: DetectorSettings, seed: int) -> None:
        pass

    def detect(self, image: np.ndarray) -> Detections:
        return _find(image if image.shape[2] == 3 else as_rgb(image))

    def boxes_at(self, image: np.ndarray, x: float, y: float) -> Detections:
        """A figure has no edges that are worth finding."""
        return Detections(
            inside(boxes_around(np.array([[x, y]]), np.full((1, 2), BOX_SIDE)), image), np.array([0.5])
        )

    def state(self, shareable: bool = False) -> dict[str, np.ndarray]:
        return {"shipped": np.ones(1, bool)}

    @classmethod
    def restore(cls, settings: DetectorSettings, seed: int, state: Mapping[str, np.ndarray]) -> Self:
        Pretrained.load_torch()
        return cls(settings, seed)


def describe(image: np.ndarray, spots: np.ndarray, turns: int = 0) -> np.ndarray:
    """(n, FEATURES) for (x, y) places in an image at `PIXEL_UM`."""
    from napari_activeloc.detectors.pretrained.figures import describe_spots, load_weights

    return describe_spots(load_weights(WEIGHTS), image, spots, turns)


def _find(image: np.ndarray) -> Detections:
    tissue_mm2 = max(tissue_share(image), 0.01) * image.shape[0] * image.shape[1] * PIXEL_UM**2 / 1e6
    spots = dark_spots(image)[: max(round(_SPOTS_PER_MM2 * tissue_mm2), _FEWEST_SPOTS)]
    by_rank = -np.log((np.arange(len(spots)) + 1) / tissue_mm2 / _USUAL_RANK).clip(min=-1)
    features = describe(image, spots)
    again = features[:, -1] + by_rank > _SECOND_LOOK
    features[again] = np.mean([features[again], *(describe(image, spots[again], n) for n in (1, 2, 3))], 0)
    edges = inside(boxes_around(spots, np.full(spots.shape, BOX_SIDE)), image)
    scores = expit(features[:, -1] + by_rank).clip(1e-6, 1 - 1e-6)
    return Detections(edges, scores, features=features.astype(np.float16)).suppressed(_SAME_FIGURE)
