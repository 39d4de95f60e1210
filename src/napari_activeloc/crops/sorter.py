"""Sorting objects into classes by their crops: the guesses, how far to trust them, and what to ask next."""

from __future__ import annotations

import numpy as np

from napari_activeloc.crops.classifier import class_probabilities, fit_classes

_FOLDS = 3
_VARIED_ANSWERS = 48
"""Until there are so many, pages are only varied, so that rare classes turn up."""
_SHORTLIST = 3
"""A later page is the most varied among this many pages of the most doubtful."""
_CANDIDATES_FOR_VARIETY = 3000


def guess_classes(vectors: np.ndarray, answers: np.ndarray, count: int) -> np.ndarray:
    """(object, class) probabilities. `answers` are the classes' numbers, and -1 where there is none."""
    known = answers >= 0
    if not known.any():
        return np.full((len(vectors), count), 1 / count)
    return class_probabilities(_fitted(vectors[known], answers[known], count), vectors)


def share_errors(vectors: np.ndarray, answers: np.ndarray, count: int) -> list[float]:
    """By class, how far its share of the guesses may be off, going by answers that were held out.

    The answered objects are the hardest, so this errs on the wide side.
    """
    vectors, answers = vectors[answers >= 0], answers[answers >= 0]
    if len(answers) < _FOLDS:
        return [1.0] * count
    folds = np.argsort(np.argsort(answers, kind="stable")) % _FOLDS
    guesses = np.empty(len(answers), int)
    for fold in range(_FOLDS):
        coefficients = _fitted(vectors[folds != fold], answers[folds != fold], count)
        guesses[folds == fold] = class_probabilities(coefficients, vectors[folds == fold]).argmax(1)
    gained = np.bincount(guesses[guesses != answers], minlength=count)
    lost = np.bincount(answers[guesses != answers], minlength=count)
    return (
        ((np.abs(gained - lost) + 2 * np.sqrt(gained + lost + 2)) / len(answers))
        .clip(max=1)
        .round(4)
        .tolist()
    )


def most_useful(vectors: np.ndarray, answers: np.ndarray, chances: np.ndarray, count: int) -> np.ndarray:
    """Rows of unanswered objects."""
    rows = np.flatnonzero(answers < 0)
    if (answers >= 0).sum() >= _VARIED_ANSWERS and chances.shape[1] > 1:
        best_two = np.sort(chances[rows], 1)[:, -2:]
        rows = rows[np.argsort(best_two[:, 1] - best_two[:, 0], kind="stable")[: _SHORTLIST * count]]
    rng = np.random.default_rng(len(rows) + int((answers >= 0).sum()))
    rows = rng.permutation(rows)[:_CANDIDATES_FOR_VARIETY]
    return rows[_varied(vectors[rows], vectors[answers >= 0], count, rng)]


def _fitted(vectors: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    sizes = np.bincount(classes, minlength=count)[classes]
    weights = sizes**-0.5
    return fit_classes(vectors, classes, count, weights / weights.mean())


def _varied(vectors: np.ndarray, seen: np.ndarray, count: int, rng: np.random.Generator) -> list[int]:
    """Drawn in turn by their squared distance from all before, as k-means++ starts (Arthur and Vassilvitskii
    2007).
    """
    from scipy.spatial.distance import cdist

    distances = cdist(vectors, seen[-500:], "sqeuclidean").min(1, initial=1e9) + 1e-9
    chosen: list[int] = []
    for _ in range(min(count, len(vectors))):
        chosen.append(int(rng.choice(len(vectors), p=distances / distances.sum())))
        distances = np.minimum(distances, ((vectors - vectors[chosen[-1]]) ** 2).sum(1) + 1e-9)
        distances[chosen] = 0
    return chosen
