import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_activeloc import ActiveLocError, Box
from napari_activeloc.boxes import as_edges, iou, match, overlaps_any, suppress


def scattered(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 200, (count, 2))
    return np.hstack([corners, corners + rng.uniform(5, 40, (count, 2))])


@pytest.mark.parametrize(
    "values",
    [(5, 0, 5, 3), (0, 4, 2, 1), (0, 0, float("nan"), 1), (0, 0, "9", 1), (0, 0, 1, 1, " "), (0, 0, 1, 1, 3)],
)
def test_a_box_that_makes_no_sense_is_refused(values):
    with pytest.raises(ActiveLocError):
        Box(*values)


def test_overlap_of_known_boxes():
    others = as_edges([[5, 0, 15, 4], [10, 0, 12, 4], [0, 0, 10, 4]])
    assert iou(as_edges([0, 0, 10, 4]), others)[0] == pytest.approx([1 / 3, 0, 1])


def test_the_closer_of_two_boxes_gets_the_object():
    assert match(as_edges([[1, 0, 11, 10], [0, 0, 10, 10]]), as_edges([0, 0, 10, 10])).tolist() == [-1, 0]


@given(st.integers(0, 999), st.integers(0, 600))
def test_strips_find_what_the_full_table_finds(seed, count):
    a, b = scattered(seed, count), scattered(seed + 1, 50)
    assert (overlaps_any(a, b, 0.3) == (iou(a, b) > 0.3).any(1)).all()


@given(st.integers(0, 999), st.integers(0, 300))
def test_suppression_equals_the_plain_greedy_loop(seed, count):
    edges, scores = scattered(seed, count), np.random.default_rng(seed).random(count)
    overlap, kept = iou(edges, edges), []
    for row in np.argsort(-scores):
        if not (overlap[row, kept] > 0.3).any():
            kept.append(row)
    assert suppress(edges, scores, 0.3).tolist() == kept
