"""The papers' equations, against values worked out another way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit, logit

from napari_activeloc.boxes import Detections, as_edges
from napari_activeloc.core import costs as cost
from napari_activeloc.core.costs import EQUAL, STUDY, Costs
from napari_activeloc.inference.calibration import Gamma, GammaScores, HeldOutScores, score_frame
from napari_activeloc.inference.threshold import ScoreCalibration, gamma_threshold
from napari_activeloc.learning.effort import Stopwatch, measured_costs
from napari_activeloc.learning.query import distance_to_boundary, drawn_at_random, evenly, farthest, novelty

SCORES = GammaScores(Gamma(6, 0.4), Gamma(1.5, 0.25), 0.3)
OBJECTS, WRONG = stats.gamma(6, scale=0.4), stats.gamma(1.5, scale=0.25)


def test_gamma_by_moments():
    # Mean 3 and variance 3.5.
    assert Gamma.by_moments(np.array([1, 2, 3, 6]), np.ones(4)) == pytest.approx((9 / 3.5, 3.5 / 3))


@pytest.mark.parametrize("costs", [STUDY, EQUAL])
def test_the_gamma_threshold_minimises_the_expected_cost(costs):
    def expected(value):
        return costs.delete_s * 0.7 * WRONG.sf(value) + costs.draw_s * 0.3 * OBJECTS.cdf(value)

    best = optimize.minimize_scalar(expected, bounds=(0.1, 4), method="bounded").x
    threshold = gamma_threshold(SCORES, costs)
    assert threshold == pytest.approx(1 - np.exp(-best), abs=0.003)
    assert SCORES.probability(np.array(threshold)) == pytest.approx(costs.break_even, abs=0.01)


def test_the_posterior_follows_bayes_rule():
    values = np.array([0.3, 1.0, 2.5])
    wanted = 0.3 * OBJECTS.pdf(values) / (0.3 * OBJECTS.pdf(values) + 0.7 * WRONG.pdf(values))
    assert SCORES.probability(1 - np.exp(-values)) == pytest.approx(wanted)


def test_the_cost_of_a_frame():
    # Shown: wrong with probabilities 0.1 and 0.6. Hidden: an object with probability 0.2.
    found = cost.expected_cost(np.array([0.9, 0.6, 0.3]), np.array([0.9, 0.4, 0.2]), 0.5, STUDY)
    assert found == pytest.approx(0.78 * 0.7 + 1.69 * 0.2)


def test_the_logistic_threshold_recovers_a_known_calibration():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.05, 0.999, 20_000)
    right = rng.random(len(scores)) < expit(2 * logit(scores) - 1)
    frames = [
        HeldOutScores(some[are_right].tolist(), some[~are_right].tolist(), 0)
        for some, are_right in zip(np.split(scores, 400), np.split(right, 400), strict=True)
    ]
    calibration = ScoreCalibration.fit(frames, "logistic", STUDY, 0.5)
    assert calibration.threshold == pytest.approx(expit((np.log(0.78 / 1.69) + 1) / 2), abs=0.01)


def test_one_frame_of_a_young_model_hardly_lowers_the_threshold():
    young = HeldOutScores(np.linspace(0.06, 0.3, 200).tolist(), [], 0)
    assert 0.2 < ScoreCalibration.fit([young], "logistic", STUDY, 0.5).threshold < STUDY.break_even


few_scores = st.lists(st.sampled_from([0.05, 0.5, 0.5, 1.0]), max_size=4)


@given(
    st.lists(st.builds(HeldOutScores, few_scores, few_scores, st.integers(0, 3), st.booleans()), max_size=4),
    st.sampled_from(["gamma", "logistic"]),
)
def test_few_or_equal_scores_give_a_usable_threshold(held_out, model):
    calibration = ScoreCalibration.fit(held_out, model, STUDY, 0.5)
    assert 0.04 < calibration.threshold < 1
    assert (
        0
        <= calibration.correction_s(
            calibration.calibrate(Detections(np.ones((3, 4)), np.array([1.0, 0.5, 0.01])))
        )
        < 100
    )


def test_a_held_out_frame_sorts_candidates_and_counts_the_missed():
    found = Detections(as_edges([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9]]), np.array([0.9, 0.6, 0.3]))
    objects, unsure = as_edges([[0, 0, 9, 9], [60, 0, 69, 9]]), as_edges([40, 0, 49, 9])
    assert score_frame(found, objects, unsure) == ([0.9], [0.6], 1, True)


@pytest.mark.parametrize("model", ["logistic", "gamma"])
def test_one_flood_does_not_silence_the_frames_after_it(model):
    flood = HeldOutScores([0.9], np.linspace(0.3, 0.95, 430).tolist(), 1)
    fair = HeldOutScores([0.8, 0.7], [0.3, 0.1], 0)
    assert ScoreCalibration.fit([flood], model, STUDY, 0.5).threshold > 0.6
    assert 0.2 < ScoreCalibration.fit([flood, fair, fair], model, STUDY, 0.5).threshold < 0.7


def test_a_plateau_is_called_good_only_when_little_work_is_left():
    def trend(held_out):
        return ScoreCalibration.fit(held_out, "fixed", STUDY, 0.5).trend

    good, bad = HeldOutScores([0.9] * 9, [], 1), HeldOutScores([0.9] * 2, [], 8)
    assert trend([bad] * 5 + [good] * 5) == "improving"
    assert trend([good] * 10) == "good"
    assert trend([bad] * 10) == "stuck"
    assert trend([HeldOutScores([0.9] * 9, [], 0)] * 5) == "good"
    assert trend([HeldOutScores([], [], 0)] * 5) == "improving"


def test_measured_costs_move_from_the_studys_to_the_users():
    counts = np.random.default_rng(0).integers(0, 12, (100, 2)).tolist()
    efforts = [(0.4 * deleted + 3 * drawn + 5, deleted, drawn) for deleted, drawn in counts]
    assert measured_costs([]) == STUDY
    assert measured_costs([*efforts, (200, 1, 1)]) == pytest.approx(Costs(0.4, 3, 5), rel=0.1)


def test_pauses_are_not_timed():
    watch = Stopwatch(100)
    watch.tick(102, deleted=1)
    watch.tick(400)
    assert watch.tick(403, drawn=2) == (5, 1, 2)


def test_query_modes():
    assert farthest(np.array([1, 2, 3, 4, 5, 7]), np.array([0, 6, 8])) == 3
    assert evenly(range(12), 3) == [2, 6, 10]
    drawn = drawn_at_random(np.arange(50), 10, 1, 2)
    assert len(set(drawn)) == 10
    assert drawn == drawn_at_random(np.arange(50), 10, 1, 2) != drawn_at_random(np.arange(50), 10, 1, 3)
    assert distance_to_boundary(expit(np.array([-2, 0.5])), 0.5) == pytest.approx([2, 0.5])


def test_frames_beside_a_checked_one_are_less_novel():
    done = np.array([10, 50, 200])
    assert [novelty(frame, range(100), done) for frame in (11, 20, 90)] == pytest.approx([0.04, 0.4, 1])
    assert novelty(11, range(11, 12), done) == 1


def test_probabilities_add_up_to_the_count_of_a_rare_class_with_overconfident_scores():
    frame = HeldOutScores([0.9, 0.8, 0.6], [0.9, 0.8, 0.7, 0.7, 0.6, 0.5, 0.3, 0.2, 0.2, 0.1], 0)
    calibration = ScoreCalibration.fit([frame] * 10, "logistic", STUDY, 0.5)
    count = calibration.probabilities(np.array(frame.objects + frame.wrong)).sum()
    assert count == pytest.approx(3, rel=0.1)
