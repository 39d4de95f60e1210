import numpy as np
import pytest
from scipy import stats

from napari_activeloc.boxes import Detections, as_edges
from napari_activeloc.measure.counting import Weighted, area_within, once_each, within
from napari_activeloc.measure.evaluation import Corrections, Curve, Truth
from napari_activeloc.measure.intervals import Sample, across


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


def test_a_cell_in_several_planes_counts_once():
    planes = [[square(0)], [square(2), square(50)], [], [square(3)], [], [], [square(50)]]
    cells = once_each([Weighted(as_edges(plane), np.ones(len(plane))) for plane in planes])
    assert len(cells.weights) == 3


def test_regions_that_touch_share_no_object():
    left, right = (np.array([[x, 0], [x + 10, 0], [x + 10, 10], [x, 10]]) for x in (0, 10))
    on_the_line = np.array([[10.0, 5]])
    assert [within(on_the_line, [region])[0] for region in (left, right)] == [False, True]
    assert area_within([left, right, right], 15, 100) == pytest.approx(150)


def test_the_interval_across_wells_is_students():
    values = [4.0, 6.5, 5.0, 7.0]
    assert across(values)[1:] == pytest.approx(stats.t.interval(0.95, 3, np.mean(values), stats.sem(values)))
    assert across([3.0]) == (3.0, None, None)


@pytest.mark.parametrize(("mean", "audited"), [(0.3, 10), (3, 5), (9, 10), (60, 20)])
def test_audit_intervals_cover_the_truth_despite_biased_predictions(mean, audited):
    rng = np.random.default_rng(0)
    true = rng.poisson(rng.gamma(4, [mean / 4, 2 * mean], (200, 2)))
    predicted = 1.1 * rng.binomial(true, 0.85) + rng.poisson(0.1 * mean, true.shape)
    part, whole, covered = np.array([1.0, 0]), np.ones(2), np.zeros(2)
    for _ in range(200):
        order = rng.permutation(len(true))
        sample = Sample(np.zeros(2), predicted[order], true[order[:audited]])
        total, index = sample.total(part), sample.ratio(part, whole)
        covered += (
            total.low <= true[:, 0].sum() <= total.high,
            index.low <= true[:, 0].sum() / true.sum() <= index.high,
        )
    assert (covered >= 180).all()


def test_the_audit_says_how_many_more_frames_it_needs():
    rng = np.random.default_rng(1)
    true = rng.poisson(10, (300, 1))
    predicted, one = true + rng.normal(0, 2, true.shape), np.ones(1)
    more = Sample(np.zeros(1), predicted, true[:20]).frames_needed(0.04, one)
    total = Sample(np.zeros(1), predicted, true[: 20 + more]).total(one)
    assert (total.high - total.value) / total.value == pytest.approx(0.04, rel=0.3)
    assert Sample(np.zeros(1), predicted, true).total(one) == (true.sum(),) * 3
