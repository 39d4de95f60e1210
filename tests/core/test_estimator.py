"""The statistics behind counts, on numbers alone."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import scene
from scipy import ndimage, stats

from napari_activeloc.boxes import as_edges
from napari_activeloc.core.scan import Outcome
from napari_activeloc.measure import appearance, intervals
from napari_activeloc.measure.audit_estimator import AuditEstimator, draw_order
from napari_activeloc.measure.counting_error import CountingError
from napari_activeloc.measure.error_prior import ErrorPrior, error_scale
from napari_activeloc.measure.estimator import HeldOutEstimator
from napari_activeloc.measure.event_rates import restricted_mean
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.two_samples import Arm, compare_arms
from napari_activeloc.objects.planes import link_planes


def square(x):
    return [x, 0, x + 20, 20]


def unaudited(predicted, conditions=None):
    nothing = np.zeros(len(predicted))
    conditions = nothing.astype(int) if conditions is None else conditions
    scales = error_scale(predicted, predicted / 10)
    prior = ErrorPrior(0.4, 0.4, 8)
    common = nothing, nothing > 0, predicted, scales, conditions, nothing > 0, prior
    return HeldOutEstimator("cell", *common, nothing, nothing, {})


def audited(first, true, order, weights, count):
    is_checked = np.isin(np.arange(len(true)), order[:count])
    common = first.predicted, first.scales, first.strata, first.is_unfamiliar, first.prior
    return AuditEstimator(
        "cell", true * is_checked, is_checked, *common, weights[np.argsort(order)], order[:count]
    )


def until_within(first, true, rng):
    drawn = draw_order([first], (), rng)
    totals = (audited(first, true, *drawn, count).total() for count in range(5, len(true) + 1))
    return next(total for total in totals if total.is_within(0.1))


def colonies(rng):
    return np.full(100, 9.0), 9.0 + 16 * (np.arange(100) < 10)


def biased(rng):
    true = rng.poisson(rng.gamma(3, 10, 150))
    return 0.7 * rng.binomial(true, 0.9) + rng.poisson(1, 150), true


def rare(rng):
    true = rng.poisson(1.5, 60)
    return rng.binomial(true, 0.5) + rng.random(60), true


@pytest.mark.parametrize("errors", [colonies, biased, rare])
def test_an_audit_that_stops_as_soon_as_it_looks_good_still_covers(errors):
    rng = np.random.default_rng(0)
    predicted, true = errors(rng)
    totals = [until_within(unaudited(predicted), true, rng) for _ in range(100)]
    assert sum(total.low <= true.sum() <= total.high for total in totals) >= 92


def test_an_audit_draws_from_each_condition_and_corrects_each():
    rng = np.random.default_rng(0)
    conditions = np.repeat([0, 1], 100)
    first = unaudited(np.full(200, 50.0), conditions)
    true = rng.normal(np.where(conditions, 35, 50), 2)
    order, weights = draw_order([first], (0, 1), rng)
    assert conditions[order[:10]].sum() == 5
    estimator = audited(first, true, order, weights, 10)
    for rows in np.split(np.arange(200), 2):
        total = estimator.total(rows)
        assert total.low < true[rows].sum() < total.high
    assert estimator.values[:100].mean() - estimator.values[100:].mean() == pytest.approx(15, abs=2)


def test_an_audit_is_unbiased_over_all_the_orders_that_it_can_draw():
    first = unaudited(np.array([9.0, 12, 7, 10, 14]))
    true = np.array([6.0, 13, 5, 9, 20])
    weights = np.array([1, 2, 0.5, 1, 3])
    mean = 0
    for order in map(np.array, permutations(range(5))):
        chance = np.prod(weights[order] / weights[order][::-1].cumsum()[::-1])
        mean += chance * audited(first, true, order, weights[order], 3).total().value
    assert mean == pytest.approx(true.sum())


def test_an_audit_of_a_rare_class_is_not_drawn_toward_its_look_alikes():
    rng = np.random.default_rng(0)
    true = rng.poisson(0.15, 300)
    first = unaudited(true + rng.poisson(0.4, 300) + 0.0)
    totals = [audited(first, true, *draw_order([first], (), rng), 30).total() for _ in range(400)]
    assert np.mean([total.value for total in totals]) == pytest.approx(true.sum(), rel=0.06)
    assert np.mean([total.low <= true.sum() <= total.high for total in totals]) > 0.92


def test_the_restricted_mean_is_the_area_under_kaplan_meier():
    lengths = np.array([20.0, 30, 30, 45, 60, 100])
    has_ended = np.array([1, 1, 0, 1, 0, 0], bool)
    survival = stats.ecdf(stats.CensoredData.right_censored(lengths, ~has_ended)).sf
    assert restricted_mean(lengths, has_ended, 80) == pytest.approx(
        survival.evaluate(np.arange(0.5, 80)).sum()
    )
    assert restricted_mean(lengths, lengths > 0, 200) == lengths.mean()


@given(*[st.floats(0, 1e4)] * 4)
def test_a_share_and_its_bounds_stay_between_0_and_1(part, part_error, rest, rest_error):
    def around(value, error):
        return Interval(value, max(value - error, 0), value + error)

    share = intervals.share(around(part, part_error), around(rest + 1, rest_error))
    assert 0 <= share.low <= share.value + 1e-12
    assert share.value <= share.high + 1e-12 <= 1 + 2e-12
    assert share.value == pytest.approx(part / (part + rest + 1))


def test_the_interval_across_wells_is_students():
    values = [4.0, 6.5, 5.0, 7.0]
    expected = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
    assert intervals.across(values)[1:] == pytest.approx(expected)
    assert intervals.across([3.0]) == (3.0, None, None)


def test_the_tests_are_welchs_and_the_paired_one_and_agree_with_the_ratio():
    treated = np.array([5.1, 7.3, 6.2, 9.0])
    control = np.array([2.0, 3.1, 2.2, 4.5])
    welch = compare_arms(Arm.exact(treated), Arm.exact(control))
    assert welch.p_value == pytest.approx(stats.ttest_ind(treated, control, equal_var=False).pvalue)
    for bound in welch.ratio[1:]:
        assert stats.ttest_ind(treated, bound * control, equal_var=False).pvalue == pytest.approx(0.05)
    paired = compare_arms(Arm.exact(treated, np.arange(4)), Arm.exact(control, np.arange(4)))
    assert paired.p_value == pytest.approx(stats.ttest_rel(treated, control).pvalue)
    shared = [CountingError({"one detector": np.array([2.0])})] * 4
    miscounted = Arm.exact(treated)._replace(errors=shared)
    assert compare_arms(miscounted, Arm.exact(control)).p_value > 0.05 > welch.p_value
    assert compare_arms(miscounted, Arm.exact(control)._replace(errors=shared)).p_value == welch.p_value


def test_what_cannot_be_tested_says_so():
    def compared(treated, control):
        return compare_arms(Arm.exact(np.array(treated, float)), Arm.exact(np.array(control, float)))

    assert "too few" in compared([3], [1, 2]).note
    assert compared([0.3] * 3, [0.1] * 3).p_value is None
    from_nothing = compared([4, 5, 6], [0] * 3)
    assert (from_nothing.ratio, from_nothing.p_value < 0.05) == (None, True)


@pytest.mark.parametrize(("is_checked", "objects"), [(False, [0, 0, 2, 0, 4]), (True, [0, 0, 2, 3, 4])])
def test_a_cell_may_be_missed_in_one_plane_unless_that_was_checked(is_checked, objects):
    planes = [[square(0)], [square(2), square(50)], [], [square(3)], [], [], [square(50)]]
    assert link_planes([as_edges(plane) for plane in planes], [is_checked] * 7).tolist() == objects


def frame_interval(shown, outcomes, checked_counts):
    prior = ErrorPrior.fit(outcomes, len(outcomes), has_checked=bool(checked_counts))
    estimator = unaudited(np.array([float(shown)]))
    return replace(
        estimator, prior=prior.knowing(np.array(checked_counts)), doubt=np.ones(1), novelty=np.zeros(1)
    ).total()


def test_a_frames_interval_fits_it_however_badly_the_detector_did():
    good = frame_interval(40, [Outcome(40, 1, 1)] * 8, [41] * 9)
    assert 32 < good.low < good.value == 40 < good.high < 48
    poor = frame_interval(4, [Outcome(9, 0, 34)], [16, 43])
    assert (poor.low, poor.value) == (0, 4)
    assert 20 < poor.high < 50


def test_with_no_checked_frame_the_count_has_no_upper_bound():
    assert frame_interval(634, [], []) == (634, 0, np.inf)


def test_blank_blurred_and_stained_frames_are_unfamiliar():
    images = [np.dstack([scene(seed, 6)[0]] * 3) for seed in range(8)]
    blank = np.dstack([scene(9, 0)[0]] * 3)
    blurred = ndimage.gaussian_filter(images[0], (4, 4, 0))
    stained = images[0] * [1, 0.6, 0.9]
    looks = np.array([appearance.describe(image) for image in [*images, blank, blurred, stained]])
    is_unfamiliar = appearance.novelty(looks[3:], looks[:3]) >= appearance.UNFAMILIAR
    assert is_unfamiliar.tolist() == [False] * 5 + [True] * 3
