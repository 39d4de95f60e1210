"""The starter for photographs: a DETR from the hub, which knows people, vehicles, animals and furniture."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from scipy.special import expit

from napari_activeloc.boxes import SAME_OBJECT, Detections, boxes_around, inside, log_odds
from napari_activeloc.core.errors import DetectorUnavailableError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.detectors.base import DetectorSettings
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.common.fusion import fuse
from napari_activeloc.detectors.common.stored import read_array, require
from napari_activeloc.detectors.pretrained import Pretrained, download
from napari_activeloc.detectors.pretrained.pixels import IMAGENET_MEAN, IMAGENET_STD, as_rgb
from napari_activeloc.detectors.starters.base import Starter

_SHORT_SIDE = 480
_LONG_SIDE = 960
"""In the network's pixels. A short side of 672 left 0.02 less work, and took twice as long."""
_SLOPE = 0.7
_OFFSET = -2.7
"""Of the log odds. DETR is far too sure: its boxes are worth showing from a score of about 0.94."""


class _Queries(NamedTuple):
    """What the network says of an image and of its mirror image."""

    probabilities: np.ndarray
    """(2, query, class)"""
    edges: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.probabilities.nbytes + self.edges.nbytes


_RECENT: FeatureCache[_Queries] = FeatureCache(64 * 2**20)
"""One pass serves all classes."""


class Everyday(Starter):
    """One of the user's classes, as some of the model's."""

    title = "Everyday objects"
    suits = "Knows people, vehicles, animals and other everyday objects in photographs."
    is_strong = True

    def __init__(
        self, settings: DetectorSettings, seed: int, model: str = download.DETR, classes: Sequence[str] = ()
    ) -> None:
        self.model = model
        self.classes = tuple(classes)

    @staticmethod
    def fetch(model: str, progress: Progress) -> list[str]:
        """Download the model if need be, and return the names of its classes."""
        Pretrained.load_torch()
        download.weights_file(model, progress)
        return [name for name in _class_numbers(model) if name != "N/A"]

    def detect(self, image: np.ndarray) -> Detections:
        queries = _RECENT.get(image, self.model, lambda: _run(self.model, image))
        numbers = [_class_numbers(self.model)[name] for name in self.classes]
        scores = expit(_SLOPE * log_odds(queries.probabilities[..., numbers].sum(2).astype(float)) + _OFFSET)
        views = [
            Detections(*each).suppressed(SAME_OBJECT) for each in zip(queries.edges, scores, strict=True)
        ]
        return fuse(views, (0.5, 0.5))

    def state(self, shareable: bool = False) -> dict[str, np.ndarray]:
        return {"names": np.frombuffer(json.dumps([self.model, *self.classes]).encode(), np.uint8)}

    @classmethod
    def restore(cls, settings: DetectorSettings, seed: int, state: Mapping[str, np.ndarray]) -> Self:
        model, *classes = map(str, json.loads(read_array(state, "names", np.uint8, (None,)).tobytes()))
        require(set(classes) <= set(cls.fetch(model, silent)), "names")
        return cls(settings, seed, model, classes)


@cache
def _class_numbers(model: str) -> dict[str, int]:
    path = download.weights_file(model, silent, download.CONFIGURATION)
    try:
        configuration = json.loads(path.read_bytes())
        if configuration["model_type"] != "detr" or configuration.get("dilation"):
            raise ValueError("it is of another kind")
        return {str(name): int(number) for number, name in configuration["id2label"].items()}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DetectorUnavailableError(
            f"{model} is no DETR with a ResNet and named classes ({error})."
        ) from error


def _run(model: str, image: np.ndarray) -> _Queries:
    from napari_activeloc.detectors.pretrained.detr import run_detr

    size = np.array(image.shape[1::-1])
    width, height = (
        np.round(size * min(_SHORT_SIDE / size.min(), _LONG_SIDE / size.max())).clip(32).astype(int)
    )
    resized = Image.fromarray(np.ascontiguousarray(as_rgb(image))).resize(
        (width, height), Image.Resampling.BILINEAR
    )
    pixels = (np.asarray(resized, np.float32) - IMAGENET_MEAN) / IMAGENET_STD
    outputs = run_detr(download.weights_file(model, silent), [pixels, pixels[:, ::-1].copy()])
    probabilities, boxes = map(np.array, zip(*outputs, strict=True))
    boxes[1, :, 0] = 1 - boxes[1, :, 0]
    return _Queries(
        probabilities,
        np.array([inside(boxes_around(each[:, :2] * size, each[:, 2:] * size), image) for each in boxes]),
    )
