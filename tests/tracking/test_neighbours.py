"""Neighbouring frames as evidence about one frame."""

import numpy as np

from napari_activeloc.boxes import Detections, as_edges, iou
from napari_activeloc.inference.neighbours import nothing_checked, with_neighbours


def square(x, y=0, side=20):
    return [x, y, x + side, y + side]


def each(detections):
    return lambda frames: list(map(detections, frames))


def walkers(frame, hidden=()):
    edges = as_edges([square(3 * frame, 40 * n) for n in range(12) if n not in hidden])
    return Detections(edges, np.full(len(edges), 0.95))


def test_neighbours_stand_in_for_a_hidden_object_and_doubt_a_flicker():
    def detections(frame):
        if frame != 10:
            return walkers(frame)
        seen = walkers(frame, hidden=[0])
        return Detections(np.vstack([seen.edges, square(300)]), np.r_[seen.scores, 0.6])

    found = with_neighbours(10, range(21), each(detections), nothing_checked)
    shown = found.edges[found.scores > 0.4]
    assert len(shown) == 12
    assert (iou(walkers(10).edges, shown).max(1) > 0.95).all()


def test_neighbours_are_ignored_for_objects_that_do_not_last():
    def scattered(frame):
        return Detections(as_edges(square(100 * frame)), np.array([0.6]))

    assert with_neighbours(10, range(21), each(scattered), nothing_checked).scores == [0.6]


def test_debris_that_the_user_passed_over_is_doubted_next_door():
    def detections(frame):
        return Detections(
            as_edges([square(0), *(square(100 * frame, 40 * n) for n in range(4))]), np.full(5, 0.7)
        )

    found = with_neighbours(
        10,
        range(21),
        each(detections),
        lambda f: detections(f).edges[1:] if f == 9 else None,
    )
    assert (found.scores > 0.5).tolist() == (found.edges[:, 0] > 0).tolist() == [True] * 4 + [False]
