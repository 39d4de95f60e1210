"""From sightings to tracks, without a project."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_activeloc import Box
from napari_activeloc.boxes import Detections, edges_of, iou
from napari_activeloc.core.scan import Scan
from napari_activeloc.core.work import NO_WORK
from napari_activeloc.tracking import kalman
from napari_activeloc.tracking.behaviour import fit_behaviour
from napari_activeloc.tracking.doubt import crossing_doubts, most_doubtful
from napari_activeloc.tracking.filling import Decisions, fill_tracks
from napari_activeloc.tracking.sightings import Source, Timeline, frame_sightings, is_users

LENGTH = 61


def walker(time, lane, track=None):
    x = 60 + 3 * time
    return Box(x, 60 + 60 * lane, x + 20, 100 + 60 * lane, track=track)


def filled(keyframes, detections=lambda time: []):
    parts = []
    for time in range(LENGTH):
        own = [replace(box, id=n, origin="drawn") for n, box in enumerate(keyframes.get(time, []))]
        found = [] if time in keyframes else detections(time)
        scores = np.array([box.score or 0.9 for box in found])
        candidates = Detections(
            edges_of(found), scores, probabilities=scores, ids=100 + 10 * time + np.arange(len(found))
        )
        scans = {"object": Scan(candidates, 0.4)}
        parts.append(frame_sightings(time, NO_WORK._replace(boxes=own), scans, ["object"], frozenset()))
    rows = np.concatenate(parts)
    timeline = Timeline(LENGTH, np.array(sorted(keyframes), int), (600, 600), 1)
    return fill_tracks(rows, timeline, fit_behaviour(rows[is_users(rows)], timeline), Decisions())


def four_walkers(numbered=True):
    return {t: [walker(t, n, n + 1 if numbered else None) for n in range(4)] for t in range(0, LENGTH, 10)}


@pytest.mark.parametrize("numbered", [True, False])
def test_keyframes_alone_fill_every_frame(numbered):
    result = filled(four_walkers(numbered))
    for time in range(LENGTH):
        rows = np.sort(result.at(time), order="track")
        assert rows["track"].tolist() == [1, 2, 3, 4]
        assert np.diag(iou(rows["edges"], edges_of(walker(time, n) for n in range(4)))).min() > 0.95


def test_noisy_detections_are_steadied_and_a_flicker_between_keyframes_is_dropped():
    rng = np.random.default_rng(0)

    def detections(time):
        boxes = [Box(*(walker(time, n).edges + rng.normal(0, 2, 4))) for n in range(4)]
        return boxes + [Box(500, 500, 520, 540, score=0.6)] * (time == 15)

    result = filled(four_walkers(), detections)
    assert np.diff(result.starts).tolist() == [4] * LENGTH
    overlaps = [iou(edges_of([walker(t, 0)]), result.at(t)["edges"]).max() for t in range(LENGTH)]
    assert np.mean(overlaps) > 0.93


def test_a_detour_that_only_the_detector_saw_is_followed():
    def detour(time):
        aside = 25 * np.sin(np.pi * (time - 20) / 20) * (20 < time < 40)
        return Box(*(walker(time, 0).edges + np.array([0, -aside, 0, -aside])))

    keyframes = {time: boxes for time, boxes in four_walkers().items() if time != 30}
    result = filled(keyframes, lambda time: [detour(time), *(walker(time, n) for n in (1, 2, 3))])
    rows = result.at(30)
    assert len(rows) == 4
    assert iou(rows["edges"][rows["track"] == 1], edges_of([detour(30)])) > 0.7


def test_objects_that_do_not_last_earn_motion_no_trust():
    def brief(time):
        x, y = np.random.default_rng(time).uniform(0, 570, (2, 5))
        return [Box(a, b, a + 20, b + 20) for a, b in zip(x, y, strict=True)]

    result = filled({time: brief(time) for time in range(0, LENGTH, 3)}, brief)
    assert Source.FILLED not in result.rows["source"]
    for time in range(LENGTH):
        assert sorted(result.at(time)["edges"].tolist()) == sorted(edges_of(brief(time)).tolist())


def test_the_query_goes_where_a_track_ends():
    keyframes = {t: boxes if t <= 30 else boxes[:3] for t, boxes in four_walkers().items()}
    result = filled(keyframes)
    done = np.array(sorted(keyframes))
    waiting = np.setdiff1d(np.arange(LENGTH), done)
    assert 33 <= most_doubtful(result, crossing_doubts(result.rows), waiting, done)[1] <= 37


boxes = st.builds(
    lambda x, y, side, track: Box(x, y, x + side, y + side, track=track),
    *[st.integers(0, 60)] * 2,
    st.integers(5, 40),
    st.sampled_from([None, 1, 2, -7, 2**62]),
)
by_time = st.dictionaries(st.integers(0, 20), st.lists(boxes, max_size=4), max_size=12)


@given(by_time, by_time)
def test_keyframes_are_kept_as_they_are_and_no_frame_has_a_number_twice(keyframes, detections):
    result = filled(keyframes, lambda time: detections.get(time, []))
    assert np.isfinite(result.rows["edges"]).all()
    for time in range(LENGTH):
        rows = result.at(time)
        assert len(set(rows["track"].tolist())) == len(rows)
        if time in keyframes:
            rows = np.sort(rows, order="id")
            assert rows["edges"].tolist() == edges_of(keyframes[time]).tolist()
            given_tracks = [box.track for box in keyframes[time]]
            for track in set(given_tracks) - {None}:
                assert rows["track"][given_tracks.index(track)] == track


def test_the_smoother_agrees_with_conditioning_a_gaussian():
    motion = kalman.Motion(speed=0.5, turning=0.1, wandering=0.2)
    noise = np.array([0.1, kalman.UNSEEN, kalman.UNSEEN, 0.3, kalman.UNSEEN, 0.05])
    measured = np.random.default_rng(0).normal(size=(6, 4))
    states = np.empty((6, kalman.STATE_SIZE))
    kalman.smooth(measured, noise, np.arange(6) == 0, motion, states)
    early = np.minimum.outer(np.arange(6), np.arange(6))
    late = np.maximum.outer(np.arange(6), np.arange(6))
    prior = 1e3 + 0.5 * early * late + 0.2 * early + 0.1 * early**2 * (3 * late - early) / 6
    gain = prior @ np.linalg.inv(prior + np.diag(noise))
    assert states[:, 0] == pytest.approx(measured[0, 0] + gain @ (measured[:, 0] - measured[0, 0]), abs=1e-5)
    assert states[:, kalman.PLACE_VARIANCE] == pytest.approx(np.diag(prior - gain @ prior), abs=1e-5)


def test_no_box_is_made_up_beyond_a_tracks_last_sighting():
    keyframes = {t: boxes for t, boxes in four_walkers().items() if 20 <= t <= 40}
    assert np.unique(filled(keyframes).rows["time"]).tolist() == list(range(20, 41))


def test_boxes_that_link_by_chance_between_distant_frames_fill_nothing():
    rng = np.random.default_rng(0)
    keyframes = {
        t: [Box(x, y, x + 40, y + 40) for x, y in rng.uniform(0, 560, (14, 2))] for t in (0, 27, 40, 50)
    }
    assert np.unique(filled(keyframes).rows["time"]).tolist() == [0, 27, 40, 50]
