"""Measuring detectors on labelled images: a simulated user, a test against the truth, a comparison."""

from napari_activeloc.simulate.compare import Comparison, compare_detectors
from napari_activeloc.simulate.scoring import Evaluation, evaluate
from napari_activeloc.simulate.user import LearningPoint, correct, scratch_project, simulate

__all__ = [
    "Comparison",
    "Evaluation",
    "LearningPoint",
    "compare_detectors",
    "correct",
    "evaluate",
    "scratch_project",
    "simulate",
]
