"""Work as people do it: a few frames, one correction at a time, and then a look at the count."""

import labelled_sets
import numpy as np
import pytest

from napari_activeloc import Project
from napari_activeloc.boxes import edges_of, match, overlaps_any

MOST_ERRORS = {"nuclei": 0.36, "crowd": 0.12}
"""Wrong and missed boxes for each object, after two frames. It was measured at 0.29 and 0.06."""


def errors(boxes, truth):
    """The wrong boxes, and the objects that none of them marks."""
    objects = [box for box in truth if not box.unsure]
    partners = match(edges_of(boxes), edges_of(objects))
    is_wrong = (partners < 0) & ~overlaps_any(edges_of(boxes), edges_of(b for b in truth if b.unsure))
    wrong = [box for box, each in zip(boxes, is_wrong, strict=True) if each]
    return wrong, [box for row, box in enumerate(objects) if row not in partners]


def check_by_hand(project, frame, truth, rng):
    """Returns the number of errors before each correction, and after the last."""
    counts = []
    while True:
        boxes = project.boxes(frame) + project.propose(frame)
        wrong, missed = errors(boxes, truth)
        counts.append(len(wrong) + len(missed))
        if not counts[-1]:
            project.commit(frame, boxes + [box for box in truth if box.unsure])
            return counts
        chosen = rng.integers(counts[-1])
        if chosen < len(missed):
            project.add(frame, missed[chosen])
        else:
            project.reject(frame, wrong[chosen - len(missed)])


@pytest.mark.parametrize("name", MOST_ERRORS)
def test_each_correction_helps_and_the_count_is_what_is_shown(name, tmp_path):
    images, truth = getattr(labelled_sets, name)(0)
    rng = np.random.default_rng(0)
    shares = []
    with Project.create(tmp_path / "p", images, ordered=False, detector="hough") as project:
        for done in range(1, 5):
            frame = project.next_frame()
            counts = check_by_hand(project, frame, truth[frame], rng)
            assert done == 1 or max(np.diff(counts), default=0) <= 0
            if done % 2:
                continue
            total = project.counts.total()
            assert total.low <= sum(not box.unsure for boxes in truth for box in boxes) <= total.high
            rest = [row for row in project.counts.table() if row.status != "checked"]
            shown = {row.frame: project.propose(row.frame) for row in rest}
            assert all(row.count == row.objects == len(shown[row.frame]) for row in rest)
            mistaken = sum(len(each) for frame in shown for each in errors(shown[frame], truth[frame]))
            shares.append(mistaken / sum(len(truth[frame]) for frame in shown))
    assert shares[0] <= MOST_ERRORS[name]
    assert shares[1] <= shares[0] + 0.05
