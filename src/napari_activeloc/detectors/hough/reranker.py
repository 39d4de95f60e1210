"""Where objects are rare, a third opinion on the best boxes: a logistic regression on their `texture`.

A box is described by how it differs from the look-alikes in its own image, which takes out stain, focus and
the kind of tissue. On H&E slides that alone measured 0.08 less work left, at the best threshold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, overlaps_any, sizes_of
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.hough.logistic import fit_logistic
from napari_activeloc.detectors.hough.sources import source_of, unknown_sources
from napari_activeloc.detectors.hough.texture import texture_features, texture_length

_OBJECT_AREAS_PER_LOOK_ALIKE = 8
_MOST_LOOK_ALIKES = 120
"""On frames with room for 700 objects, 40 and 80 look-alikes measured alike, and 20 clearly worse."""
_USUAL_WEIGHT = 5
"""The other images' look-alikes count as so many of this one's, which steadies an image that has few."""
_COPIES = 8
_JITTER = 0.04
"""Each object is learned from copies of its box, shifted by this much of its side, and zoomed by twice it."""
_OBJECT_WEIGHT = 2
_MOST_OBJECTS = 16
_MOST_NEGATIVES = 160
"""From one lesson. With the above, it bounds an update's time."""
_MOST_EXAMPLES = 6000
_CLEAR_OVERLAP = 0.3
_COEFFICIENT_SPREAD = 0.15
"""The prior, in log odds for each standard deviation of a feature. From 0.1 to 0.2 measured alike."""
_INTERCEPT_SPREAD = 3.0
_MOST_RELATIVE_VOTES = 2.0
"""In logs. Without a limit, any speck on an empty slide would stand out enough to be proposed."""


class Shortlist(NamedTuple):
    """The best boxes of one image."""

    edges: np.ndarray
    features: np.ndarray
    """Their textures, less `reference`."""
    reference: np.ndarray
    """The mean texture of the image's look-alikes."""
    look_alikes: slice
    """Their rows."""


class TextureExamples(NamedTuple):
    """The reranker's training rows."""

    features: np.ndarray
    is_object: np.ndarray
    sources: np.ndarray


@dataclass(frozen=True)
class Reranker:
    """The regression, with the examples that it was fitted to. The last coefficient is the intercept."""

    examples: TextureExamples
    coefficients: np.ndarray
    prior: np.ndarray
    """The coefficients that a shared model came with, or zeros."""
    usual_reference: np.ndarray
    """That of the latest lesson; zeros before the first."""

    @classmethod
    def blank(cls, channels: int) -> Reranker:
        length = texture_length(channels)
        examples = TextureExamples(np.empty((0, length), np.float32), np.empty(0, bool), unknown_sources(0))
        return cls(examples, np.zeros(length + 1), np.zeros(length + 1), np.zeros(length, np.float32))

    @property
    def is_trained(self) -> bool:
        return bool(self.coefficients.any())

    def shortlist(self, image: np.ndarray, edges: np.ndarray, likely: int, object_side: float) -> Shortlist:
        """Of boxes that are best first: the `likely` objects, and the look-alikes that follow them.

        Likely objects stay out of the reference, or in a crowded image they would cancel themselves.
        """
        object_areas = image.shape[0] * image.shape[1] / object_side**2
        look_alikes = min(int(object_areas / _OBJECT_AREAS_PER_LOOK_ALIKE) + 1, _MOST_LOOK_ALIKES)
        edges = edges[: likely + look_alikes]
        textures = texture_features(image, edges)
        usual_weight = _USUAL_WEIGHT if self.usual_reference.any() else 1e-3
        total = textures[likely:].sum(0) + usual_weight * self.usual_reference
        reference = total / (len(textures[likely:]) + usual_weight)
        return Shortlist(edges, textures - reference, reference, slice(likely, len(edges)))

    def log_odds(self, shortlist: Shortlist, count: int) -> np.ndarray:
        """For all `count` boxes of the image. Those beyond the shortlist pass for average look-alikes."""
        log_odds = np.full(count, self.coefficients[-1])
        log_odds[: len(shortlist.edges)] += (shortlist.features * self.coefficients[:-1]).sum(1)
        return log_odds

    def with_lessons(self, new: Sequence[TextureExamples], reference: np.ndarray) -> Reranker:
        """Refitted. When it is full, the oldest examples go."""
        columns = (np.concatenate(parts)[-_MOST_EXAMPLES:] for parts in zip(self.examples, *new, strict=True))
        return replace(self, usual_reference=reference)._fit(TextureExamples(*columns))

    def without(self, sources: np.ndarray) -> Reranker:
        kept = ~np.isin(self.examples.sources, sources)
        if kept.all():
            return self
        return self._fit(TextureExamples(*(column[kept] for column in self.examples)))

    def without_examples(self) -> Reranker:
        """For sharing. What it has learned becomes the prior for what it learns next."""
        return replace(
            self, examples=TextureExamples(*(c[:0] for c in self.examples)), prior=self.coefficients
        )

    def _fit(self, examples: TextureExamples) -> Reranker:
        if examples.is_object.all() or not examples.is_object.any():
            return replace(self, examples=examples, coefficients=self.prior)
        features = np.column_stack([examples.features, np.ones(len(examples.features))])
        spread = np.r_[_COEFFICIENT_SPREAD / (features[:, :-1].std(0) + 1e-3), _INTERCEPT_SPREAD]
        weights = np.where(examples.is_object, _OBJECT_WEIGHT / _COPIES, 1)
        coefficients = fit_logistic(features, examples.is_object, weights, self.prior, spread)
        return replace(self, examples=examples, coefficients=coefficients)


def texture_examples(lesson: LoadedLesson, shortlist: Shortlist, rng: np.random.Generator) -> TextureExamples:
    """The lesson's objects, its rejected boxes and, if it is complete, the wrong boxes of its shortlist."""
    objects = rng.permutation(lesson.objects)[:_MOST_OBJECTS].repeat(_COPIES, axis=0)
    shifts = rng.normal(0, _JITTER, (len(objects), 2)) * sizes_of(objects)
    zooms = np.exp(rng.normal(0, 2 * _JITTER, (len(objects), 1)))
    copies = boxes_around(centres(objects) + shifts, zooms * sizes_of(objects))
    answered = np.vstack([copies, lesson.rejected[:_MOST_NEGATIVES]])
    marked = np.vstack([lesson.objects, lesson.unsure])
    is_wrong = lesson.complete & ~overlaps_any(shortlist.edges, marked, _CLEAR_OVERLAP)
    features = np.vstack(
        [
            texture_features(lesson.image, answered) - shortlist.reference,
            shortlist.features[is_wrong][:_MOST_NEGATIVES],
        ]
    )
    is_object = np.arange(len(features)) < len(copies)
    return TextureExamples(features, is_object, np.full(len(features), source_of(lesson.key), np.int64))


def relative_votes(log_votes: np.ndarray, shortlist: Shortlist) -> np.ndarray:
    """How far each box stands out from the image's look-alikes. Where those are strong, more are mistaken.

    Unlike the votes themselves, this changes little as the forest grows.
    """
    look_alikes = log_votes[shortlist.look_alikes]
    if not len(look_alikes):
        return np.full(len(log_votes), _MOST_RELATIVE_VOTES)
    return np.minimum(log_votes - look_alikes.mean(), _MOST_RELATIVE_VOTES)
