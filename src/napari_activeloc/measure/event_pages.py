"""`project.event_pages`: reviewing events by the page, and their number with its interval.

The doubtful ones come first. When those pages need hardly any correction, a random sample of the rest shows
what share of them is right. The held-out frames show how many were never proposed.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from napari_activeloc.core.scan import Outcome, digest
from napari_activeloc.inference.calibration import recency_by_age
from napari_activeloc.measure.events import VERDICTS, Event, Verdict, verdicts
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.tracks import Tracks
from napari_activeloc.scan.stored import StoredScans
from napari_activeloc.store.project_store import ProjectStore

_RECENT = 12
_FEW_WRONG = 2
"""Doubtful events go on until so many recent ones hold no more wrong ones than this. Guesses."""
_MOST_DOUBTFUL = 36
_SAMPLE = 48
_PRIOR_FOUND = 5
"""Objects that are taken to have been found, so that a few early misses do not multiply the number. After two
to eight frames of eight public sets, 3 to 5 gave the least error."""
WIDE_MARGIN = 0.35
"""If this share more may exist than are listed, teaching narrows the number more than reviewing. A guess."""


class EventPage(NamedTuple):
    """Events to look at together."""

    events: list[Event]
    is_random: bool
    pages_left: int = 0
    """Of the random sample, with this one."""


class EventPages:
    """Methods take the events of one class, as `tracks.events` lists them."""

    def __init__(self, store: ProjectStore, tracks: Tracks, scans: Callable[[], StoredScans]) -> None:
        self._store = store
        self._tracks = tracks
        self._scans = scans

    def next(self, events: Sequence[Event], count: int) -> EventPage:
        """It is empty when the sample is complete, or every event is reviewed."""
        waiting = [event for event in events if event.is_predicted]
        said = self._said(events)
        drawn = sum(each.is_random for each in said)
        is_settled = len(said) >= _RECENT and sum(not each.is_right for each in said[-_RECENT:]) <= _FEW_WRONG
        if not (drawn or is_settled or len(said) >= _MOST_DOUBTFUL):
            return EventPage(sorted(waiting, key=_support)[:count], False)
        order = np.random.default_rng([self._store.settings.seed, len(said)]).permutation(len(waiting))
        left = order[: max(_SAMPLE - drawn, 0)]
        return EventPage([waiting[row] for row in left[:count]], True, math.ceil(len(left) / max(count, 1)))

    def answer(self, page: EventPage, wrong: Collection[str], seen: Iterable[Collection[int]]) -> None:
        """One step of undo.

        `wrong` are ids. Only the boxes in each event's `seen` frames become the user's. The predictions then
        stay until more frames are checked, or the detector's settings change.
        """
        said = verdicts(self._store)
        predictions = self._predictions()
        with self._store.history.edit("review a page of events"):
            self._scans().hold()
            for event, frames in zip(page.events, seen, strict=True):
                shown = [each for each in event.sightings if each.frame in frames]
                if not shown:
                    continue
                if event.id in wrong:
                    self._tracks.reject_event(event)
                else:
                    self._tracks.accept_event(event._replace(sightings=shown))
                class_id = self._store.object_class(event.label).id
                is_right = event.id not in wrong
                said.append(Verdict(class_id, shown[0].box.id or 0, is_right, page.is_random, predictions))
            self._store.annotations.set_note(VERDICTS, said)

    def total(self, events: Sequence[Event]) -> Interval:
        """How many there really are.

        It has no bounds while events are unreviewed and none was drawn at random.
        """
        waiting = sum(event.is_predicted for event in events)
        sure = len(events) - waiting
        sample = [each.is_right for each in self._said(events) if each.is_random]
        if waiting and not sample:
            return Interval(len(events))
        right, wrong = sum(sample), len(sample) - sum(sample)
        share = right / len(sample) if sample else 1
        low, high = betaincinv(right + 0.5, wrong + 0.5, [0.025, 0.975])
        found = sure + share * waiting
        missed = self._missed(events).scaled(share)
        value = found + missed.value
        below = math.hypot(max(share - low, 0) * waiting, missed.below)
        return Interval(
            value, max(value - below, sure), value + math.hypot(max(high - share, 0) * waiting, missed.above)
        )

    def may_miss_many(self, events: Sequence[Event]) -> bool:
        """Whether a review that is still to begin would end in a very wide interval."""
        most = self._missed(events).high or 0
        return most > WIDE_MARGIN * len(events) and not self._said(events)

    def correction(self, events: Sequence[Event]) -> Interval | None:
        """How many there really are for each that is listed. None until a review has shown it."""
        total = self.total(events) if self._said(events) else Interval(0)
        return None if total.low is None else total.scaled(1 / len(events))

    def reviewed_classes(self) -> list[str]:
        """The classes whose events have been reviewed, among the stored predictions."""
        said = verdicts(self._store)
        predictions = self._predictions() if said else None
        ids = {each.class_id for each in said if each.predictions == predictions}
        return [name for id, name in self._store.class_names().items() if id in ids]

    def is_begun(self) -> bool:
        return bool(self.reviewed_classes())

    def holds_predictions(self) -> bool:
        """Whether a review keeps them as they are. Checking another frame ends that."""
        return self._scans().are_held

    def _missed(self, events: Sequence[Event]) -> Interval:
        """Today's model may miss none. At most, all of an event's boxes are missed together."""
        detected = [event for event in events if event.status != "checked"]
        record = detected and self._store.scan_store.held_out_record(
            self._store.object_class(events[0].label).id
        )
        if not record or not record.outcomes:
            return Interval(0, 0, math.inf if detected else 0)
        middle, high = missed_share(record.outcomes)
        lengths = np.array([event.frames for event in detected])
        chances = middle ** np.sqrt(lengths), np.zeros(len(lengths)), np.full(len(lengths), high)
        return Interval(*(float((each / (1 - each)).sum()) for each in chances))

    def _said(self, events: Sequence[Event]) -> list[Verdict]:
        class_id = self._store.object_class(events[0].label).id if events else None
        wanted = class_id, self._predictions()
        return [each for each in verdicts(self._store) if (each.class_id, each.predictions) == wanted]

    def _predictions(self) -> str:
        """By most frames, since looking at one renews only that."""
        scans = self._scans()
        lessons = Counter(state.key.lessons for *_, state in scans.states_in_use())
        return digest(max(sorted(lessons), key=lessons.__getitem__, default=""), scans.shown_settings)


def missed_share(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    """Of the objects, those that today's model misses, and its upper bound. The oldest frame comes first.

    Each frame met a younger model, which missed more. So early ones weigh little but in the upper bound.
    """
    weights = recency_by_age(np.arange(len(outcomes))[::-1])
    right, _, missed = weights @ np.array(outcomes)
    middle, high = betaincinv(missed + 0.5, right + 0.5 + _PRIOR_FOUND, [0.5, 0.975])
    right, _, missed = np.sum(outcomes[len(outcomes) // 2 :], 0)
    return middle, max(high, betaincinv(missed + 0.5, right + 0.5, 0.975))


def _support(event: Event) -> float:
    """About the log of the chance that not all its boxes are false."""
    return -sum(math.log(1.001 - min(box.probability or box.score or 1, 1)) for _, box in event.sightings)
