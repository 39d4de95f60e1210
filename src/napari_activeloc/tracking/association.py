"""Which box continues which: one sweep through a sequence, with a Kalman filter for each track.

It is tracking by detection, as in SORT (Bewley et al. 2016), and faint detections may carry a track on, as
in ByteTrack (Zhang et al. 2022). It departs from them where the user has spoken. Boxes with one number are
one track, whatever their motion, and a track that has a later keyframe aims for it. A pair's gain is the log
odds that the box continues the track rather than being new or false. Pairs form greedily, best first.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import inner_kernel, kernel
from napari_activeloc.tracking.kalman import (
    LOG_HEIGHT,
    LOG_WIDTH,
    PLACE_VARIANCE,
    SIZE_NOISE,
    SIZE_VARIANCE,
    STATE_SIZE,
    Motion,
    X,
    Y,
    advance,
    aim,
    observe,
    start_state,
)
from napari_activeloc.tracking.sightings import NOTHING, Source, Timeline, measurements, next_in_group

LONGEST_GAP = 3
"""Frames that an object may be known to be missing from, and still be taken for the same."""
NOISE = np.array([0.02, 0.05, 0.07, 0.07, 0.1]) ** 2
"""By `Source`, the variance of a box's centre. Those of detections were measured on videos of pedestrians."""

_LONGEST_COAST = 25
"""Frames without a detection, after which only a keyframe can carry a track on. A guess."""
_GATE = 14.0
"""The squared distance, in standard deviations, beyond which a detection is not on a track."""
_REACH = 1.0
"""In object sizes. Motion is never so regular that the user's next box could not be this far off."""
_TAILS = 5.0
"""Degrees of freedom of the Student distribution of errors. Objects do stop and turn abruptly."""
_SIZE_SPREAD = 0.1
"""The variance of log size among unrelated objects. A guess."""
_DEPTH_NOISE = 0.05
"""The further variance of a place in z, where planes are few and extents uncertain. A guess."""
_NEW_SHARE = 0.1
"""The least share of boxes that are taken to be new objects. Less would link more eagerly."""
_VAGUE = 0.1
"""With more variance than this, a track's place says too little to vouch for a faint detection."""
# Log odds that a pair loses. All are guesses.
_CLASS_CHANGE = 2.0
_MISSED_IN_CHECKED = 1.0

_IMPORTED = int(Source.IMPORTED)
_FAINT = int(Source.FAINT)


class _Columns(NamedTuple):
    """The sightings as the kernels take them, in order of time and then of x."""

    times: np.ndarray
    measured: np.ndarray
    z: np.ndarray
    kinds: np.ndarray
    sources: np.ndarray
    noise: np.ndarray
    probabilities: np.ndarray
    numbered: np.ndarray
    next_keyframe: np.ndarray
    """For a numbered row, the next one with its number."""
    checked_before: np.ndarray


class _Tracks(NamedTuple):
    """The tracks of a sweep. Each goes by the row at which it started."""

    states: np.ndarray
    """As of the last row."""
    last: np.ndarray
    """Each track's last row, or NOTHING once it has been merged into another."""
    keyframe: np.ndarray
    """Its last numbered row, or NOTHING."""
    owner: np.ndarray
    """By row, the track that awaits that keyframe."""
    previous: np.ndarray
    """By row, the one that it follows."""


class Association:
    """One table of sightings, ready to be linked under any motion."""

    def __init__(self, rows: np.ndarray, timeline: Timeline) -> None:
        numbered = rows["numbered"] > 0
        self._columns = _Columns(
            rows["time"].copy(),
            measurements(rows) - timeline.offsets_at(rows["time"]),
            rows["z"].copy(),
            rows["kind"].copy(),
            rows["source"].copy(),
            NOISE[rows["source"]],
            rows["probability"].copy(),
            numbered,
            next_in_group(rows["track"], numbered),
            timeline.checked_before(),
        )

    def link(self, motion: Motion) -> tuple[np.ndarray, float]:
        """For each row the one that it follows, or NOTHING, and the total gain of the links."""
        count = len(self._columns.times)
        tracks = _Tracks(np.empty((count, STATE_SIZE)), *np.full((4, count), NOTHING))
        gain = _sweep(self._columns, motion, tracks, np.empty((3, count), np.int64), np.empty((2, count)))
        return tracks.previous, gain


@kernel
def _sweep(rows: _Columns, motion: Motion, tracks: _Tracks, integers: np.ndarray, gains: np.ndarray) -> float:
    """`integers` and `gains` are room to work in."""
    live = integers[0]
    best_track = integers[1]
    best_row = integers[2]
    row_gain = gains[0]
    scratch = np.empty((2, STATE_SIZE))
    live_count = 0
    total = 0.0
    first = 0
    while first < len(rows.times):
        time = rows.times[first]
        end = first
        while end < len(rows.times) and rows.times[end] == time:
            end += 1
        live_count = _keep_live(rows, tracks, live, live_count, time)

        # A pair in which each is the other's best is one that the greedy order would form.
        paired = True
        while paired:
            paired = False
            for row in range(first, end):
                best_track[row] = NOTHING
                row_gain[row] = 0.0
            for index in range(live_count):
                track = live[index]
                best_row[track] = _bid(rows, motion, tracks, track, first, end, scratch, best_track, row_gain)
            for index in range(live_count):
                track = live[index]
                row = best_row[track]
                if row != NOTHING and best_track[row] == track:
                    paired = True
                    if tracks.owner[row] == NOTHING:
                        total += row_gain[row]
                        _extend(rows, motion, tracks, track, row)
                    else:
                        _arrive(rows, tracks, track, row)

        for row in range(first, end):
            track = tracks.owner[row]
            if track != NOTHING:
                advance(tracks.states[track], time - rows.times[tracks.last[track]], motion, scratch[0])
                total += _fit(rows, motion, scratch[0], row)
                _extend(rows, motion, tracks, track, row)
            elif tracks.previous[row] == NOTHING and rows.sources[row] != _FAINT:
                start_state(tracks.states[row], rows.measured[row], rows.noise[row], motion)
                _note_row(rows, tracks, row, row)
                live[live_count] = row
                live_count += 1
        first = end
    return total


@inner_kernel
def _goal(rows: _Columns, tracks: _Tracks, track: int) -> int:
    """The track's next keyframe, or NOTHING."""
    keyframe = tracks.keyframe[track]
    return NOTHING if keyframe == NOTHING else rows.next_keyframe[keyframe]


@inner_kernel
def _missed(rows: _Columns, last: int, time: int) -> int:
    """The checked frames between a track's last row and now."""
    return rows.checked_before[time] - rows.checked_before[rows.times[last] + 1]


@inner_kernel
def _keep_live(rows: _Columns, tracks: _Tracks, live: np.ndarray, count: int, time: int) -> int:
    """Moves the tracks that may still go on to the front of `live`, and counts them."""
    kept = 0
    for index in range(count):
        track = live[index]
        last = tracks.last[track]
        if last == NOTHING:
            continue
        is_lost = rows.sources[last] >= _IMPORTED and time - rows.times[last] > _LONGEST_COAST
        has_ended = is_lost or (_missed(rows, last, time) > 0 and time - rows.times[last] > LONGEST_GAP + 1)
        if not has_ended or _goal(rows, tracks, track) != NOTHING:
            live[kept] = track
            kept += 1
    return kept


@inner_kernel
def _bid(
    rows: _Columns,
    motion: Motion,
    tracks: _Tracks,
    track: int,
    first: int,
    end: int,
    scratch: np.ndarray,
    best_track: np.ndarray,
    row_gain: np.ndarray,
) -> int:
    """Offers the track to a frame's free rows, where it gains more than others. Returns its best row."""
    time = rows.times[first]
    last = tracks.last[track]
    goal = _goal(rows, tracks, track)
    if last == NOTHING or last >= first or first <= goal < end:
        return NOTHING
    elapsed = time - rows.times[last]
    expected = scratch[0]
    advance(tracks.states[track], elapsed, motion, expected)
    prior = -motion.hazard * elapsed - _MISSED_IN_CHECKED * _missed(rows, last, time)
    is_present = False
    if goal != NOTHING:
        ahead = rows.times[goal] - time
        advance(expected, ahead, motion, scratch[1])
        aim(expected, rows.measured[goal], scratch[1], ahead, rows.noise[goal])
        is_present = rows.checked_before[rows.times[goal]] == rows.checked_before[time]
        prior = 0.0 if is_present else prior
    new_share = max(1 - math.exp(-motion.hazard * elapsed), _NEW_SHARE)
    size = math.exp((expected[LOG_WIDTH] + expected[LOG_HEIGHT]) / 2)
    reach = size * max(math.sqrt(_GATE * expected[PLACE_VARIANCE]), _REACH)

    best = NOTHING
    best_gain = 0.0
    for row in range(_first_beyond(rows.measured, first, end, expected[X] - reach), end):
        if rows.measured[row, X] > expected[X] + reach:
            break
        if abs(rows.measured[row, Y] - expected[Y]) > reach or not _may_pair(rows, tracks, track, row):
            continue
        # A track that is known to be here takes the best detection in reach. Any other may have ended.
        is_strict = rows.sources[row] == _FAINT or (rows.sources[row] > _IMPORTED and not is_present)
        spread = expected[PLACE_VARIANCE] + rows.noise[row]
        if is_strict and _distance(expected, rows.measured[row]) > _GATE * spread:
            continue
        if rows.sources[row] == _FAINT and expected[PLACE_VARIANCE] > _VAGUE:
            continue
        depths = _depths_apart(rows, last, row)
        if depths * size > reach:
            continue
        probability = max(rows.probabilities[row], 0.01)
        gain = prior + _fit(rows, motion, expected, row)
        gain -= (_TAILS + 2) / 2 * math.log1p(depths**2 / (spread + _DEPTH_NOISE) / _TAILS)
        gain += math.log(probability / (probability * new_share + 1 - probability))
        if rows.kinds[row] != rows.kinds[last]:
            gain -= _CLASS_CHANGE
        if gain > row_gain[row]:
            row_gain[row] = gain
            best_track[row] = track
        if gain > best_gain:
            best_gain = gain
            best = row
    return best


@inner_kernel
def _depths_apart(rows: _Columns, one: int, other: int) -> float:
    """`sightings.z_apart`, for the kernels."""
    depth = rows.z[one, 1] - rows.z[one, 0]
    other_depth = rows.z[other, 1] - rows.z[other, 0]
    if depth <= 0 or other_depth <= 0:
        return 0.0
    return abs(rows.z[one, 0] + rows.z[one, 1] - rows.z[other, 0] - rows.z[other, 1]) / (depth + other_depth)


@inner_kernel
def _first_beyond(measured: np.ndarray, low: int, high: int, x: float) -> int:
    while low < high:
        middle = (low + high) // 2
        if measured[middle, X] < x:
            low = middle + 1
        else:
            high = middle
    return low


@inner_kernel
def _may_pair(rows: _Columns, tracks: _Tracks, track: int, row: int) -> bool:
    if tracks.previous[row] != NOTHING or (rows.numbered[row] and tracks.keyframe[track] != NOTHING):
        return False
    owner = tracks.owner[row]
    if owner == NOTHING:
        return True
    # Another track awaits this keyframe. This one may be the same object, found again after it was lost.
    started_after = rows.times[track] > rows.times[tracks.keyframe[owner]]
    return started_after and rows.times[tracks.last[track]] > rows.times[tracks.last[owner]]


@inner_kernel
def _distance(state: np.ndarray, measured: np.ndarray) -> float:
    """Squared, in object sizes."""
    log_area = (state[LOG_WIDTH] + state[LOG_HEIGHT] + measured[LOG_WIDTH] + measured[LOG_HEIGHT]) / 2
    return ((measured[X] - state[X]) ** 2 + (measured[Y] - state[Y]) ** 2) / math.exp(log_area)


@inner_kernel
def _fit(rows: _Columns, motion: Motion, expected: np.ndarray, row: int) -> float:
    """The log of how much likelier the box is on this track than as an unrelated object."""
    measured = rows.measured[row]
    place_variance = expected[PLACE_VARIANCE] + rows.noise[row]
    size_variance = expected[SIZE_VARIANCE] + SIZE_NOISE * rows.noise[row]
    wider = measured[LOG_WIDTH] - expected[LOG_WIDTH]
    taller = measured[LOG_HEIGHT] - expected[LOG_HEIGHT]
    misfit = math.log1p(_distance(expected, measured) / place_variance / _TAILS)
    misfit += math.log1p((wider**2 + taller**2) / size_variance / _TAILS)
    sharpness = _SIZE_SPREAD / (size_variance * 2 * math.pi * place_variance * motion.density)
    return math.log(sharpness) - (_TAILS + 2) / 2 * misfit


@inner_kernel
def _extend(rows: _Columns, motion: Motion, tracks: _Tracks, track: int, row: int) -> None:
    state = tracks.states[track]
    advance(state, rows.times[row] - rows.times[tracks.last[track]], motion, state)
    observe(state, rows.measured[row], rows.noise[row])
    tracks.previous[row] = tracks.last[track]
    _note_row(rows, tracks, track, row)


@inner_kernel
def _note_row(rows: _Columns, tracks: _Tracks, track: int, row: int) -> None:
    tracks.last[track] = row
    if rows.numbered[row]:
        tracks.keyframe[track] = row
        if rows.next_keyframe[row] != NOTHING:
            tracks.owner[rows.next_keyframe[row]] = track


@inner_kernel
def _arrive(rows: _Columns, tracks: _Tracks, track: int, keyframe: int) -> None:
    """A track with no number has reached another's keyframe. It replaces what that one followed meanwhile."""
    owner = tracks.owner[keyframe]
    row = tracks.last[owner]
    while rows.times[row] >= rows.times[track]:
        earlier = tracks.previous[row]
        if rows.times[earlier] < rows.times[track]:
            tracks.previous[row] = NOTHING
        row = earlier
    tracks.previous[track] = row
    tracks.last[owner] = tracks.last[track]
    tracks.last[track] = NOTHING
    for entry in range(STATE_SIZE):
        tracks.states[owner, entry] = tracks.states[track, entry]
