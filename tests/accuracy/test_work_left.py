"""Bounds on the correction work that each detector leaves, so that a change which makes one worse is noticed.

Work left is the time to correct the proposals over the time to draw every box: 1 is no help, 0 is perfect.
It is scored here, with none of the package's own code, so that a fault there cannot hide a worse detector.
"""

import re
from pathlib import Path

import labelled_sets
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from napari_activeloc import Project
from napari_activeloc.detectors import ENTRY_POINTS, detector_class
from napari_activeloc.settings import detectors_of

DELETE_S = 0.78
DRAW_S = 1.69
"""To remove a wrong box and to add a missed one (Yao et al. 2012, table 1)."""
SEED = 0
"""Of both the images and the detector."""

BOUNDS = {
    # Beside each bound is the range measured over seeds 0 to 3, or 0 to 2 for nuclei and the other detectors.
    ("hough", "timelapse"): 0.2,  # 0.00 to 0.10
    ("hough", "crowd"): 0.15,  # 0.00 to 0.07
    ("hough", "galaxies"): 0.4,  # 0.08 to 0.26
    ("hough", "nuclei"): 0.27,  # 0.13 to 0.21
    ("auto", "nuclei"): 0.18,  # 0.07 to 0.14
    ("auto", "crowd"): 0.06,  # 0.00 to 0.02
    ("lsvm", "timelapse"): 0.55,  # 0.16 to 0.37
    ("pretrained", "crowd"): 0.35,  # 0.03 to 0.19
}


def overlaps(some, others):
    """Intersection over union of every pair."""
    a = np.reshape([box.edges for box in some], (-1, 1, 4))
    b = np.reshape([box.edges for box in others], (1, -1, 4))
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    return shared / ((a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared)


def labels_of(boxes):
    return np.array([box.label for box in boxes], str)


def correction_seconds(proposals, truth):
    """A proposal is kept if it overlaps a true box by more than half. One on an unsure box costs nothing."""
    objects = [box for box in truth if not box.unsure]
    same_class = labels_of(proposals)[:, None] == labels_of(objects)
    fits = same_class & (overlaps(proposals, objects) > 0.5)
    rows, columns = linear_sum_assignment(fits, maximize=True)
    kept = rows[fits[rows, columns]]
    wrong = ~(overlaps(proposals, [box for box in truth if box.unsure]) > 0.5).any(1)
    wrong[kept] = False
    return DELETE_S * wrong.sum() + DRAW_S * (len(objects) - len(kept))


def work_left(folder, detector, images, truth, seed):
    """Check the first frames, and score the proposals for the rest."""
    checked = {"pretrained": 1, "auto": 4}.get(detector, 3)  # each frame costs the network many seconds
    options = {"detector": detector, "seed": seed, "ordered": False}
    with Project.create(folder / f"{detector}.activeloc", images, **options) as project:
        for frame in range(checked):
            project.commit(frame, truth[frame])
        rest = range(checked, len(truth))
        seconds = sum(correction_seconds(project.propose(frame), truth[frame]) for frame in rest)
    return seconds / (DRAW_S * sum(not box.unsure for frame in rest for box in truth[frame]))


def install_template_matcher(folder):
    """The toy detector of the docs, as a package in a folder that then has to be on the import path."""
    page = (Path(__file__).parents[2] / "docs" / "own-detector.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (folder / "toy_matcher.py").write_text(code, encoding="utf-8")
    metadata = folder / "toy_matcher-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: toy_matcher\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[{ENTRY_POINTS}]\ntoy = toy_matcher:Template\n")


@pytest.mark.parametrize(("detector", "name"), BOUNDS)
def test_the_work_left_is_within_its_bound(detector, name, tmp_path):
    if reason := detector_class(detectors_of(detector)[-1]).unavailable():
        pytest.skip(reason)
    images, truth = getattr(labelled_sets, name)(SEED)
    assert work_left(tmp_path, detector, images, truth, SEED) <= BOUNDS[detector, name]


@pytest.mark.parametrize("name", ["crowd", "galaxies"])
def test_a_template_matcher_fails_every_bound(name, tmp_path, monkeypatch):
    """So the sets can tell a good detector from a poor one. On the time-lapse it takes a minute to fail."""
    install_template_matcher(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    images, truth = getattr(labelled_sets, name)(SEED)
    assert work_left(tmp_path, "toy", images, truth, SEED) > max(BOUNDS.values())
