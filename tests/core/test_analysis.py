import numpy as np
import pytest

from napari_activeloc.boxes import Detections, as_edges
from napari_activeloc.measure.evaluation import Corrections, Curve, Truth


def square(x, y=0, side=20):
    return [x, y, x + side, y + side]


def test_average_precision_and_work_of_a_worked_example():
    # Best first: right, a second box on the same object, one on an unsure object, right.
    found = Detections(
        as_edges([square(0), square(1), square(90), square(30)]), np.array([0.9, 0.8, 0.7, 0.6])
    )
    truth = Truth(as_edges([square(0), square(30), square(60), square(120)]), as_edges(square(90)))
    curve = Curve.of([(found, truth)])
    assert curve.right.tolist() == [True, False, True]
    assert curve.average_precision == pytest.approx((3 * 1 + 3 * 2 / 3) / 11)
    assert Corrections.of(found.edges, truth) == (1, 2, 4)
    assert curve.least_work(1, 2) == pytest.approx(5 / 8)
