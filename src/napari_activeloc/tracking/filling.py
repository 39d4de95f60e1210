"""From the sightings of a sequence to a box for each object in each frame.

The stages:
1. Sightings are linked into chains (`association`). They are linked again if some of the user's boxes had
   no number, now that each track knows its next keyframe.
2. Chains of detections alone are dropped where the checked frames make a brief new object unlikely.
3. A chain is cut into runs wherever a checked frame lacks it. Each run is laid out on every frame from a
   little before its start to a little after its end, and smoothed (`kalman`).
4. Rows that no one saw are kept between two sightings, where their place is sure enough. Every row gets a
   doubt and a number.

Where objects do not last, detections stay as they are and only get their numbers.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from napari_activeloc.boxes import areas, boxes_around, clipped, sizes_of
from napari_activeloc.core.costs import STUDY
from napari_activeloc.tracking import kalman
from napari_activeloc.tracking.association import NOISE, Association
from napari_activeloc.tracking.behaviour import Behaviour
from napari_activeloc.tracking.kalman import Motion
from napari_activeloc.tracking.links import Correction, Links, chain_starts
from napari_activeloc.tracking.sightings import Source, Timeline, is_users, measurements

NUMBERS_A_FRAME = 1000
"""A track that has no number is given one from the frame in which it starts: 50001 in frame 50. Numbers thus
stay put when other frames change, and new objects proposed in different frames never share one."""

_REPEATED_ERRORS = 4.0
"""A detector makes much the same error in about this many frames in a row, so each counts for less."""
_NAMED_WITHIN = 8
"""Frames. A made-up number is that of a track which is seen this near the frame in the number."""
_ID_STEP = 2**32
"""A filled-in box has the id of the sighting before it, plus this for each frame since."""
_SURE_PLACE = 0.03
"""With more variance than this, a box that no one saw would more often be wrong than right."""
_TIGHT = 0.012
"""The variance at which a box has even odds of being too loose to train on."""
_OFF_PATH = 0.02
_ROOM_TO_TURN = 6
"""A sure detection this far off its path (squared, in sizes), and this many frames from a checked one, has
more likely seen a sharp turn than made an error. Both were tuned on pedestrians."""
_BORDER = 0.75
"""An object within this share of its size from the frame's edge is coming or going. A guess."""
_SEEN_SHARE = 0.3
"""A box that no one saw needs this much of it inside the frame."""
_LEAST_NEW_SHARE = 0.02
"""The user may have overlooked an object, so a sure detection is shown even between close keyframes."""
_DOUBTED_END = 10
"""Frames over which an object may have gone on unnoticed, beyond its last detection."""


class Hidden(NamedTuple):
    """A stretch in which a track is to have no box. A keyframe that is put in it later ends it."""

    track: int
    first: int
    last: int


class Decisions(NamedTuple):
    """What the user has said about a sequence's tracks, beyond the numbers on their boxes."""

    corrections: Sequence[Correction] = ()
    hidden: Sequence[Hidden] = ()
    kinds: Mapping[int, int] = {}
    """By track, the class that it has whatever the detector says."""
    shown_numbers: Mapping[int, int] = {}
    """The id of a box that the user confirmed under each number, oldest first. These link nothing."""


class Filled(NamedTuple):
    """The tracks of one sequence."""

    rows: np.ndarray
    """Sightings in order of time, each with its track."""
    doubts: np.ndarray
    """For each row, about the probability that it needs correcting."""
    frame_doubts: np.ndarray
    """For each time, about how many boxes are wrong or missing."""
    starts: np.ndarray
    """For each time, and one more, its first row."""

    def at(self, time: int) -> np.ndarray:
        return self.rows[self.starts[time] : self.starts[time + 1]]


class _Runs(NamedTuple):
    """Runs of sightings, laid out with a slot for each of their frames, one run after another."""

    times: np.ndarray
    starts: np.ndarray
    """Which slots are the first of their run."""
    before: np.ndarray
    after: np.ndarray
    """The nearest sightings of the run on each side. Beyond its ends, both are the sighting at that end."""
    presence: np.ndarray
    """The probability that the object is there at all."""


def fill_tracks(rows: np.ndarray, timeline: Timeline, behaviour: Behaviour, decisions: Decisions) -> Filled:
    """`rows` are sightings in order of time, and within a frame from left to right."""
    # `take` and `compress` copy whole records, several times faster than indexing does.
    rows = rows.compress((rows["source"] != Source.FAINT) | behaviour.lasting[rows["kind"]])
    chains = _chains(rows, timeline, behaviour.motion)
    credible = _credible(rows, chains, timeline, behaviour)
    order = np.flatnonzero(credible)[np.argsort(chains[credible], kind="stable")]
    rows = rows.take(order)
    chains = chains[order]
    runs = _lay_out(rows, chains, timeline, behaviour)
    slots, doubts, shown = _estimate(rows, chains, runs, timeline, behaviour)
    frame_doubts = np.bincount(runs.times, doubts, timeline.length)

    by_time = np.flatnonzero(shown)[np.argsort(runs.times[shown], kind="stable")]
    slots = slots.take(by_time)
    doubts = doubts[by_time]
    links = Links.of_groups(chains[runs.before[by_time]])
    links.correct(slots, decisions.corrections)
    _number(slots, links.objects(), timeline.length, decisions.shown_numbers)
    for track, kind in decisions.kinds.items():
        slots["kind"][(slots["track"] == track) & (slots["source"] > Source.IMPORTED)] = kind
    if decisions.hidden:
        visible = ~_is_hidden(slots, decisions.hidden)
        slots = slots.compress(visible)
        doubts = doubts[visible]
    return Filled(slots, doubts, frame_doubts, np.searchsorted(slots["time"], np.arange(timeline.length + 1)))


def _chains(rows: np.ndarray, timeline: Timeline, motion: Motion) -> np.ndarray:
    """For each row, the first row of its chain."""
    chains = chain_starts(Association(rows, timeline).link(motion)[0])
    keyframes = is_users(rows) | (rows["numbered"] > 0)
    if (rows["numbered"][keyframes] > 0).all() or keyframes.all():
        return chains
    numbered = rows.take(np.arange(len(rows)))
    numbered["track"] = chains
    numbered["numbered"] = keyframes
    return chain_starts(Association(numbered, timeline).link(motion)[0])


def _credible(rows: np.ndarray, chains: np.ndarray, timeline: Timeline, behaviour: Behaviour) -> np.ndarray:
    """Which rows to keep. An object that no keyframe shows must have come and gone between two of them."""
    motion = behaviour.motion
    bounds = np.r_[-np.inf, timeline.checked, np.inf]
    place = np.searchsorted(timeline.checked, rows["time"])
    since = rows["time"] - bounds[place]
    until = bounds[place + 1] - rows["time"]
    new_share = np.expm1(-motion.hazard * since) * np.expm1(-motion.hazard * until)
    # Far from keyframes it may as well be a known object, which motion could not place.
    nearest = np.minimum(np.minimum(since, until), timeline.length)
    new_share += nearest * motion.wandering + nearest**3 * motion.turning / 6
    odds = logit(rows["probability"].clip(0.01, 0.99)) + np.log(new_share.clip(_LEAST_NEW_SHARE, 1))

    def per_chain(values: np.ndarray) -> np.ndarray:
        return np.bincount(chains, values, len(rows))[chains]

    lengths = per_chain(np.ones(len(rows)))
    chain_odds = per_chain(odds) / lengths + np.log(lengths)
    is_certain = (rows["source"] <= Source.IMPORTED) | ~behaviour.lasting[rows["kind"]]
    is_certain |= (new_share >= 1) & (rows["source"] == Source.PROPOSED)
    is_credible = (per_chain(is_certain) > 0) | (chain_odds > logit(STUDY.break_even))
    return is_credible & (per_chain(rows["source"] != Source.FAINT) > 0)


def _lay_out(rows: np.ndarray, chains: np.ndarray, timeline: Timeline, behaviour: Behaviour) -> _Runs:
    """`rows` are in order of chain, and then of time. Each has slots of its own, and those up to the next."""
    times = rows["time"]
    checked_before = timeline.checked_before()
    lasting = behaviour.lasting[rows["kind"]]
    given = _within_numbered(rows, chains)
    joined = np.zeros(len(rows), bool)  # with the next row
    joined[:-1] = (chains[1:] == chains[:-1]) & (checked_before[times[1:]] == checked_before[times[:-1] + 1])
    joined[:-1] &= lasting[:-1] | (given[:-1] & given[1:])
    is_first = ~np.roll(joined, 1)

    # The frames on each side in which the object may be: up to a checked frame, or its chain's next run.
    bounds = np.r_[-1, timeline.checked, timeline.length]
    room_before = times - bounds[checked_before[times]] - 1
    room_after = bounds[checked_before[times + 1] + 1] - times - 1
    is_open_before = checked_before[times] == 0
    is_open_after = checked_before[times + 1] == len(timeline.checked)
    same_chain = np.flatnonzero(chains[1:] == chains[:-1])
    half_gaps = (times[same_chain + 1] - times[same_chain] - 1) // 2
    cut = ~joined[same_chain] & (
        checked_before[times[same_chain + 1]] == checked_before[times[same_chain] + 1]
    )
    room_after[same_chain[cut]] = half_gaps[cut]
    room_before[same_chain[cut] + 1] = half_gaps[cut]
    most = np.where(is_users(rows), timeline.length, _DOUBTED_END) * lasting
    leading = np.minimum(room_before, most) * is_first
    trailing = np.where(joined, np.roll(times, -1) - times - 1, np.minimum(room_after, most))

    lengths = leading + 1 + trailing
    owners = np.repeat(np.arange(len(rows)), lengths)
    firsts = np.cumsum(lengths) - lengths
    offsets = np.arange(len(owners)) - (firsts + leading)[owners]
    starts = np.zeros(len(owners), bool)
    starts[firsts[is_first]] = True
    is_between = joined[owners] & (offsets > 0)

    # An object ends anywhere before the checked frame that lacks it. With no such frame, it may go on.
    room = np.where(offsets < 0, room_before[owners], room_after[owners])
    is_open = np.where(offsets < 0, is_open_before[owners], is_open_after[owners])
    steps = np.abs(offsets)
    presence = np.where(is_open, np.exp(-behaviour.motion.hazard * steps), 1 - steps / (room + 1))
    presence *= np.where(is_users(rows)[owners], 1, 1 - steps / (_DOUBTED_END + 1))
    is_keyed = np.bincount(chains, is_users(rows))[chains] > 0
    presence[~is_keyed[owners] & (steps > 0)] /= 2
    presence[is_between] = 1
    return _Runs(times[owners] + offsets, starts, owners, owners + is_between, presence)


def _within_numbered(rows: np.ndarray, chains: np.ndarray) -> np.ndarray:
    """Which rows lie from the first to the last keyframe that the user has numbered in their chain."""
    numbered = np.flatnonzero((rows["numbered"] > 0) & is_users(rows))
    if not len(numbered):
        return np.zeros(len(rows), bool)
    everything = np.arange(len(rows))
    before = numbered[(np.searchsorted(numbered, everything, "right") - 1).clip(0)]
    after = numbered[np.searchsorted(numbered, everything).clip(0, len(numbered) - 1)]
    surrounded = (before <= everything) & (after >= everything)
    return surrounded & (chains[before] == chains) & (chains[after] == chains)


def _estimate(
    rows: np.ndarray, chains: np.ndarray, runs: _Runs, timeline: Timeline, behaviour: Behaviour
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each slot: its sighting, its doubt, and whether it is to be shown."""
    steps_on = np.abs(runs.times - rows["time"][runs.before])
    steps_back = np.abs(rows["time"][runs.after] - runs.times)
    slots = rows.take(np.where(steps_on <= steps_back, runs.before, runs.after))
    unseen = steps_on > 0
    slots["time"] = runs.times
    slots["source"][unseen] = Source.FILLED
    slots["numbered"][unseen] = False
    slots["id"][unseen] = (rows["id"][runs.before] + _ID_STEP * steps_on)[unseen]

    measured = measurements(slots)
    offsets = timeline.offsets_at(runs.times)
    path, variances = _smoothed(slots, measured - offsets, runs.starts, behaviour.motion)
    path += offsets
    smoothed = boxes_around(path[:, :2], np.exp(path[:, 2:]))
    visible = clipped(smoothed, *timeline.size)
    in_frame = areas(visible) > _SEEN_SHARE * areas(smoothed)
    nearest_checked = _nearest_checked(runs.times, timeline)
    from_checked = np.abs(nearest_checked - runs.times)

    is_detected = ~unseen & (slots["source"] >= Source.PROPOSED)
    lasting = behaviour.lasting[slots["kind"]]
    disagreement = ((measured[:, :2] - path[:, :2]) ** 2).sum(1) / np.exp(path[:, 2:].sum(1)) * is_detected
    has_turned = (disagreement > _OFF_PATH) & (slots["probability"] > 0.5) & (from_checked >= _ROOM_TO_TURN)
    is_moved = in_frame & (unseen | (is_detected & lasting & ~has_turned))
    slots["edges"][is_moved] = visible[is_moved]
    slots["score"][unseen] = (runs.presence / (1 + variances / _SURE_PLACE))[unseen].round(4)
    slots["probability"][unseen] = slots["score"][unseen]

    is_between = runs.before != runs.after
    is_promised = is_between & _within_numbered(rows, chains)[runs.before]
    is_sure = is_between & (variances < _SURE_PLACE)
    is_shown = ~unseen | (in_frame & (is_promised | is_sure))

    # Labellers differ in how much of an object must be in view, and a detector does not learn that. So at
    # the border, a checked frame close by decides whether the track is there.
    keyframes = (chains * timeline.length + rows["time"])[is_users(rows)]
    is_lacking = ~np.isin(chains[runs.before] * timeline.length + nearest_checked, keyframes)
    is_leaving = is_lacking & (from_checked <= _DOUBTED_END) & _at_border(slots["edges"], timeline)
    is_shown &= ~(is_leaving & lasting & ~is_promised & (slots["source"] > Source.IMPORTED))

    right = runs.presence / (1 + ((variances + disagreement / 4) / _TIGHT) ** 2)
    doubts = runs.presence - right + np.minimum(runs.presence, 1 - runs.presence)
    doubts[is_users(slots)] = 0
    return slots, doubts.clip(0, 1), is_shown


def _smoothed(
    slots: np.ndarray, measured: np.ndarray, starts: np.ndarray, motion: Motion
) -> tuple[np.ndarray, np.ndarray]:
    """(n, 4) estimates in the terms of `measurements`, and their variances."""
    sources = slots["source"]
    noise = np.r_[NOISE, kalman.UNSEEN][sources]
    is_detection = (sources >= Source.IMPORTED) & (sources != Source.FILLED)
    noise[is_detection & np.roll(is_detection, 1) & ~starts] *= _REPEATED_ERRORS
    states = np.empty((len(slots), kalman.STATE_SIZE))
    kalman.smooth(measured, noise, starts, motion, states)
    path = states[:, :4]
    # A box that the user drew is right, however sharp a turn it implies. The path bends to meet it.
    knots = np.flatnonzero(is_users(slots) | starts | np.roll(starts, -1))
    misses = (measured[knots] - path[knots]) * (sources[knots] == Source.DRAWN)[:, None]
    for axis in range(4 if len(knots) else 0):
        path[:, axis] += np.interp(np.arange(len(slots)), knots, misses[:, axis])
    return path, states[:, kalman.PLACE_VARIANCE].clip(0) + states[:, kalman.SIZE_VARIANCE].clip(0) / 8


def _nearest_checked(times: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Where there is none, a time far outside the sequence."""
    far = 2 * timeline.length + _DOUBTED_END
    bounds = np.r_[-far, timeline.checked, far]
    place = np.searchsorted(timeline.checked, times)
    return np.where(times - bounds[place] <= bounds[place + 1] - times, bounds[place], bounds[place + 1])


def _at_border(edges: np.ndarray, timeline: Timeline) -> np.ndarray:
    room = np.minimum(edges[:, :2], timeline.size - edges[:, 2:]) / sizes_of(edges)
    return (room[:, 0] < _BORDER) | (room[:, 1] < _BORDER)


def _number(rows: np.ndarray, objects: np.ndarray, length: int, shown: Mapping[int, int]) -> None:
    """Gives every row its object's number: the first that was given to it, or shown, or else a new one."""
    given = np.flatnonzero(rows["numbered"])
    numbers = np.zeros(len(rows), np.int64)
    has_number = np.zeros(len(rows), bool)
    numbered_objects, first_given = np.unique(objects[given], return_index=True)
    numbers[numbered_objects] = rows["track"][given[first_given]]
    has_number[numbered_objects] = True
    taken = set(np.unique(rows["track"][given]).tolist())

    confirmed = np.flatnonzero(is_users(rows) & np.isin(rows["id"], list(shown.values())))
    object_of_box = dict(zip(rows["id"][confirmed].tolist(), objects[confirmed].tolist(), strict=True))
    for number, id in shown.items():
        if id in object_of_box and number not in taken:
            taken.add(number)
            if not has_number[object_of_box[id]]:
                numbers[object_of_box[id]] = number
                has_number[object_of_box[id]] = True

    # An object is named after its first real sighting, which moves less than the start of its extension.
    seen = np.flatnonzero(~has_number[objects])
    seen = seen[np.lexsort((rows["time"][seen], rows["source"][seen] == Source.FILLED))]
    firsts = seen[np.unique(objects[seen], return_index=True)[1]]
    firsts = firsts[np.lexsort((rows["id"][firsts], rows["time"][firsts]))]
    last_time = None
    for time, first in zip(rows["time"][firsts].tolist(), objects[firsts].tolist(), strict=True):
        if time != last_time:
            last_time = time
            free = unused_numbers(time, length, taken)
        numbers[first] = next(free)
    rows["track"] = np.where(rows["numbered"], rows["track"], numbers[objects])


def unused_numbers(time: int, length: int, taken: set[int]) -> Iterator[int]:
    """Those for tracks that start at this time, in a sequence of this length."""
    for rank in count():
        overflow, rest = divmod(rank, NUMBERS_A_FRAME)
        number = (time + overflow * length) * NUMBERS_A_FRAME + rest + 1
        if number not in taken:
            yield number


def is_made_up(rows: np.ndarray, length: int) -> np.ndarray:
    """Which rows are of a track that is seen at about the time that its number was made up for."""
    named_after = (rows["track"] - 1) // NUMBERS_A_FRAME
    is_near = (named_after > 0) & (np.abs(named_after % length - rows["time"]) <= _NAMED_WITHIN)
    return np.isin(rows["track"], rows["track"][is_near])


def _is_hidden(rows: np.ndarray, stretches: Sequence[Hidden]) -> np.ndarray:
    hidden = np.zeros(len(rows), bool)
    for track, first, last in stretches:
        start, end = np.searchsorted(rows["time"], [first, last + 1])
        members = start + np.flatnonzero(rows["track"][start:end] == track)
        hidden[members[np.cumsum(is_users(rows[members])) == 0]] = True
    return hidden
