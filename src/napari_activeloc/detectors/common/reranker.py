"""Where objects are rare, another opinion on a detector's best boxes, by logistic regression.

A box is described by how it differs from the look-alikes in its own image, which takes out stain, focus and
the kind of tissue. On H&E slides that alone measured 0.08 less work left, at the best threshold.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, overlaps_any, sizes_of
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.common.logistic import fit_logistic
from napari_activeloc.detectors.common.sources import source_of, unknown_sources
from napari_activeloc.detectors.common.stored import State, read_array

RARE_COVER = 0.015
"""Objects are rare when they cover less of an image than this. Its best boxes are then mostly look-alikes."""

_OBJECT_AREAS_PER_LOOK_ALIKE = 8
_USUAL_WEIGHT = 5
"""The other images' look-alikes count as so many of this one's, which steadies an image that has few."""
_JITTER = 0.04
"""Each object is learned from copies of its box, shifted by this much of its side, and zoomed by twice it."""
_OBJECT_WEIGHT = 2
_MOST_OBJECTS = 16
_MOST_NEGATIVES = 160
"""From one lesson. With the above, it bounds an update's time."""
_CLEAR_OVERLAP = 0.3
_INTERCEPT_SPREAD = 3.0

Describe = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From an image and (n, 4) boxes to float32 (n, feature)."""


class RerankerOptions(NamedTuple):
    """What depends on the number of features, and on the time that they take."""

    most_look_alikes: int
    copies: int
    """Of each object."""
    most_examples: int
    spread: float
    """The prior, in log odds for each standard deviation of a feature."""


class Shortlist(NamedTuple):
    """The best boxes of one image."""

    edges: np.ndarray
    features: np.ndarray
    """Less `reference`."""
    reference: np.ndarray
    """The mean features of the image's look-alikes."""
    look_alikes: slice
    """Their rows."""


class RerankerExamples(NamedTuple):
    """The reranker's training rows."""

    features: np.ndarray
    is_object: np.ndarray
    sources: np.ndarray


@dataclass(frozen=True)
class Reranker:
    """The regression, with the examples that it was fitted to. The last coefficient is the intercept."""

    options: RerankerOptions
    examples: RerankerExamples
    coefficients: np.ndarray
    prior: np.ndarray
    """The coefficients that a shared model came with, or zeros."""
    usual_reference: np.ndarray
    """That of the latest lesson; zeros before the first."""

    @classmethod
    def blank(cls, options: RerankerOptions, length: int) -> Reranker:
        examples = RerankerExamples(np.empty((0, length), np.float32), np.empty(0, bool), unknown_sources(0))
        return cls(
            options, examples, np.zeros(length + 1), np.zeros(length + 1), np.zeros(length, np.float32)
        )

    @classmethod
    def from_arrays(cls, options: RerankerOptions, length: int, state: State) -> Reranker:
        features = read_array(state, "reranker.features", np.float32, (None, length))
        is_object = read_array(state, "reranker.is_object", bool, (len(features),))
        sources = read_array(state, "reranker.sources", np.int64, (len(features),), 0, np.inf)
        return cls(
            options,
            RerankerExamples(features, is_object, sources),
            read_array(state, "reranker.coefficients", np.float64, (length + 1,)),
            read_array(state, "reranker.prior", np.float64, (length + 1,)),
            read_array(state, "reranker.usual_reference", np.float32, (length,)),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "reranker.coefficients": self.coefficients,
            "reranker.prior": self.prior,
            "reranker.usual_reference": self.usual_reference,
            **{f"reranker.{name}": column for name, column in self.examples._asdict().items()},
        }

    @property
    def is_trained(self) -> bool:
        return bool(self.coefficients.any())

    def shortlist(
        self, describe: Describe, image: np.ndarray, edges: np.ndarray, likely: int, object_side: float
    ) -> Shortlist:
        """Of boxes that are best first: the `likely` objects, and the look-alikes that follow them.

        Likely objects stay out of the reference, or in a crowded image they would cancel themselves.
        """
        object_areas = image.shape[0] * image.shape[1] / object_side**2
        look_alikes = min(int(object_areas / _OBJECT_AREAS_PER_LOOK_ALIKE) + 1, self.options.most_look_alikes)
        edges = edges[: likely + look_alikes]
        features = describe(image, edges)
        usual_weight = _USUAL_WEIGHT if self.usual_reference.any() else 1e-3
        total = features[likely:].sum(0) + usual_weight * self.usual_reference
        reference = total / (len(features[likely:]) + usual_weight)
        return Shortlist(edges, features - reference, reference, slice(likely, len(edges)))

    def log_odds(self, shortlist: Shortlist, count: int) -> np.ndarray:
        """For all `count` boxes of the image. Those beyond the shortlist pass for average look-alikes."""
        log_odds = np.full(count, self.coefficients[-1])
        log_odds[: len(shortlist.edges)] += (shortlist.features * self.coefficients[:-1]).sum(1)
        return log_odds

    def examples_of(
        self, describe: Describe, lesson: LoadedLesson, shortlist: Shortlist, rng: np.random.Generator
    ) -> RerankerExamples:
        """The lesson's objects, its rejections and, if it is complete, the wrong boxes of its shortlist."""
        objects = rng.permutation(lesson.objects)[:_MOST_OBJECTS].repeat(self.options.copies, axis=0)
        shifts = rng.normal(0, _JITTER, (len(objects), 2)) * sizes_of(objects)
        zooms = np.exp(rng.normal(0, 2 * _JITTER, (len(objects), 1)))
        copies = boxes_around(centres(objects) + shifts, zooms * sizes_of(objects))
        answered = np.vstack([copies, lesson.rejected[:_MOST_NEGATIVES]])
        marked = np.vstack([lesson.objects, lesson.unsure])
        is_wrong = lesson.complete & ~overlaps_any(shortlist.edges, marked, _CLEAR_OVERLAP)
        features = np.vstack(
            [
                describe(lesson.image, answered) - shortlist.reference,
                shortlist.features[is_wrong][:_MOST_NEGATIVES],
            ]
        )
        is_object = np.arange(len(features)) < len(copies)
        return RerankerExamples(features, is_object, np.full(len(features), source_of(lesson.key), np.int64))

    def with_lessons(self, new: Sequence[RerankerExamples], reference: np.ndarray) -> Reranker:
        """Refitted. When it is full, the oldest examples go."""
        columns = (
            np.concatenate(parts)[-self.options.most_examples :]
            for parts in zip(self.examples, *new, strict=True)
        )
        return replace(self, usual_reference=reference)._fit(RerankerExamples(*columns))

    def without(self, sources: np.ndarray) -> Reranker:
        kept = ~np.isin(self.examples.sources, sources)
        if kept.all():
            return self
        return self._fit(RerankerExamples(*(column[kept] for column in self.examples)))

    def without_examples(self) -> Reranker:
        """For sharing. What it has learned becomes the prior for what it learns next."""
        return replace(
            self, examples=RerankerExamples(*(c[:0] for c in self.examples)), prior=self.coefficients
        )

    def _fit(self, examples: RerankerExamples) -> Reranker:
        if examples.is_object.all() or not examples.is_object.any():
            return replace(self, examples=examples, coefficients=self.prior)
        features = np.column_stack([examples.features, np.ones(len(examples.features))])
        spread = np.r_[self.options.spread / (features[:, :-1].std(0) + 1e-3), _INTERCEPT_SPREAD]
        weights = np.where(examples.is_object, _OBJECT_WEIGHT / self.options.copies, 1)
        coefficients = fit_logistic(features, examples.is_object, weights, self.prior, spread)
        return replace(self, examples=examples, coefficients=coefficients)
