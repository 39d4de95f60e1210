"""Scoring a detector's best candidates again, by their crops.

A box is described by how it differs from the look-alikes in its own image, which takes out stain, focus and
the kind of tissue. On H&E slides that alone left 0.08 less work.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import Detections, log_odds
from napari_activeloc.crops.embedder import Recipe
from napari_activeloc.crops.linear import Projection, fit_objects, log_odds_under
from napari_activeloc.detectors.common.fusion import FAINTEST

LOOK_ALIKES = 40
"""So many candidates after the likely ones are described. From 30 to 60 it did about as well."""
_LIKELY = 0.8
"""Candidates above this score are no look-alikes. In a crowded image they would cancel themselves."""
_USUAL_WEIGHT = 5
"""The other images' look-alikes count as so many of this one's, which steadies an image that has few."""
_DETECTOR_WEIGHT = 0.6
_CROP_WEIGHT = 1.2
"""Of the two log odds in a score."""
_MOST_BOOST = 2.0
"""In log odds. Without a limit, any speck on an empty slide would stand out enough to be proposed."""
_FOLDS = 4

Describe = Callable[[np.ndarray], np.ndarray]
"""From (n, 4) boxes in one image to their features."""


def worth_keeping(found: Detections) -> Detections:
    """Of a detector's candidates, best first: all that are not faint, and the look-alikes."""
    described = int((found.scores > _LIKELY).sum()) + LOOK_ALIKES
    return found.take(slice(max(described, int((found.scores > FAINTEST).sum()))))


class Shortlist(NamedTuple):
    """One image's candidates, best first, with the features of the best."""

    found: Detections
    features: np.ndarray
    likely: int
    """The rows from here on that have features are the look-alikes."""

    @classmethod
    def of(cls, found: Detections, describe: Describe) -> Shortlist:
        likely = int((found.scores > _LIKELY).sum())
        return cls(found, describe(found.edges[: likely + LOOK_ALIKES]), likely)

    @property
    def look_alikes(self) -> np.ndarray:
        """Their features, each followed by the detector's log odds."""
        rows = slice(self.likely, len(self.features))
        return np.column_stack([self.features[rows], log_odds(self.found.scores[rows])])


class ImageExamples(NamedTuple):
    """What one image teaches the scorer."""

    shortlist: Shortlist
    features: np.ndarray
    is_object: np.ndarray


@dataclass(frozen=True, eq=False)
class Scorer:
    """A logistic regression for one class. Nothing in it shows an image."""

    recipe: Recipe
    coefficients: np.ndarray
    """Of the features, and then the intercept."""
    usual: np.ndarray
    """The mean of `Shortlist.look_alikes` over the images that taught it. Its last entry may be NaN."""

    def rescored(self, shortlist: Shortlist) -> Detections:
        """Best first. Candidates that were not described pass for average look-alikes."""
        found = shortlist.found
        reference = _reference(shortlist, self.usual)
        by_crop = np.full(len(found), self.coefficients[-1])
        by_crop[: len(shortlist.features)] = log_odds_under(
            self.coefficients, shortlist.features - reference[:-1]
        )
        # Where the look-alikes score high, more of them are mistaken for objects.
        boost = min(np.nan_to_num(self.usual[-1] - reference[-1]), _MOST_BOOST)
        scores = expit(_DETECTOR_WEIGHT * (log_odds(found.scores) + boost) + _CROP_WEIGHT * by_crop)
        return replace(found, scores=scores.clip(1e-9, 1 - 1e-9), finder_scores=found.scores).best_first()


def fit_scorer(
    recipe: Recipe, images: Sequence[ImageExamples], start: Scorer | None
) -> tuple[Scorer, list[Detections]] | None:
    """The scorer, and each image's candidates as scored without that image. None without both answers.

    What `start` knows stays, as far as the images do not contradict it.
    """
    is_object = np.concatenate([np.empty(0, bool), *(each.is_object for each in images)])
    look_alikes = [each.shortlist.look_alikes for each in images]
    if is_object.all() or not is_object.any() or not sum(map(len, look_alikes)):
        return None
    usual = np.vstack(look_alikes).mean(0).astype(np.float32).astype(float)  # as a model file holds it
    features = np.vstack([each.features - _reference(each.shortlist, usual)[:-1] for each in images])
    known = np.zeros(recipe.length + 1) if start is None else start.coefficients
    offsets = log_odds_under(known, features)
    projection = Projection.fit(features, recipe.column_weights())
    vectors = projection(features)

    def fitted(rows: np.ndarray) -> Scorer:
        coefficients = fit_objects(vectors[rows], is_object[rows], np.ones(rows.sum()), offsets[rows])
        return Scorer(recipe, known + projection.on_features(coefficients), usual)

    folds = np.repeat(np.arange(len(images)) % _FOLDS, [len(each.features) for each in images])
    without_fold = [fitted(folds != fold) for fold in range(min(_FOLDS, len(images)))]
    held_out = [without_fold[n % _FOLDS].rescored(each.shortlist) for n, each in enumerate(images)]
    return fitted(np.ones(len(folds), bool)), held_out


def _reference(shortlist: Shortlist, usual: np.ndarray) -> np.ndarray:
    """The image's average look-alike."""
    own = shortlist.look_alikes
    return (own.sum(0) + _USUAL_WEIGHT * usual) / (len(own) + _USUAL_WEIGHT)
