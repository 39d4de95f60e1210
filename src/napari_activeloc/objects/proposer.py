"""Showing a frame. Its proposals then stay as they are, until the user leaves it or confirms it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import compress

import numpy as np

from napari_activeloc.boxes import Box, Edges, edges_of
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.core.regions import boxes_centred_in, centred_in
from napari_activeloc.inference.proposals import filter_proposals
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.scan.shown import Shown
from napari_activeloc.scan.units import scan_units, units_of
from napari_activeloc.store.project_store import ProjectStore

FIRST_BOXES = 3
"""Proposals from fewer boxes than this are more trouble than help. A guess."""
_PATIENCE_S = 1.0
_MOST_REGIONS = 32
"""Of a large frame, so many of the latest views are remembered."""


class Proposer:
    """Scans a frame if need be, and records what it is shown with."""

    def __init__(
        self,
        store: ProjectStore,
        model_manager: ModelManager,
        scanner: Scanner,
        view: Callable[[], ObjectView],
    ) -> None:
        self._store = store
        self._model_manager = model_manager
        self._scanner = scanner
        self._view = view

    def propose(
        self,
        frame: int,
        region: Edges | None,
        models: Callable[[Progress], ModelSnapshot],
        progress: Progress,
        ahead: bool,
    ) -> list[Box]:
        """`models` is called only if the frame needs them.

        Proposals that are made `ahead` are not recorded.
        """
        if self._store.database.is_free(0):
            self._scanner.imported.renew([frame], region, portion(progress, 0, 0))
        view = self._view()
        head = self._store.history.head
        part = region or self._store.whole_frame(frame)
        taught = {view.scans.class_names[id] for id in self._model_manager.taught_classes()}
        shown = view.scans.shown(frame)
        is_in_hand = frame == view.scans.frame_in_hand
        marked = self._marked(frame, taught)
        growing: set[str] = set()
        if shown is not None and is_in_hand:
            shown, growing = self._standing(view, shown, marked)
            if shown.covers(part) and taught <= shown.marked.keys() and not growing:
                return view.proposals(frame, region)
        if not taught:
            return view.proposals(frame, region)
        snapshot = models(portion(progress, 0, 0.7))
        if not self._store.database.is_free(_PATIENCE_S):
            return self._unrecorded(snapshot, frame, region, portion(progress, 0.7, 1))
        self._scanner.scan_to_show(snapshot, frame, region, portion(progress, 0.7, 1))
        view = self._view()
        imported, fresh = view.fresh_proposals(frame, region)
        if ahead:
            return imported + fresh
        if growing:
            fresh = _outside(fresh, self._store.work_around(frame, region).boxes)
        now = Shown(
            fresh, [part], {label: marked[label] for label in snapshot.classes}, self._store.frame_size(frame)
        )
        if shown is not None:
            now = _added_to(shown, now, growing) if is_in_hand else _in_place_of(shown, now)
        self._record(frame, now, view, head)
        return self._view().proposals(frame, region)

    def _unrecorded(
        self, snapshot: ModelSnapshot, frame: int, region: Edges | None, progress: Progress
    ) -> list[Box]:
        """While another thread writes a long edit, such as an import. They are asked for again after it."""
        units = units_of(snapshot.predictor, snapshot.models, frame, region)
        scans = scan_units(snapshot.predictor, snapshot.models, units, snapshot.checked, progress)
        boxes = filter_proposals(
            scans, self._store.work_around(frame, region), snapshot.models.overlapping_classes
        )
        return boxes_centred_in(boxes, region, self._store.frame_size(frame))

    def _marked(self, frame: int, labels: set[str]) -> Counter[str]:
        """The user's boxes, of the classes whose models change with each."""
        names = self._store.class_names()
        if labels.isdisjoint(names[id] for id in self._model_manager.classes_learning_from_drafts()):
            return Counter()
        return Counter(box.label for box in self._store.work(frame, imported=False).boxes)

    def _standing(self, view: ObjectView, shown: Shown, marked: Mapping[str, int]) -> tuple[Shown, set[str]]:
        """What stays, and the classes to which more proposals are added.

        Until a frame is checked, each box changes the model. Proposals then start afresh while there are very
        few boxes or after one is taken back, and more are added whenever the boxes have doubled.
        """
        labels = set(shown.marked)
        growing = set()
        assert view.scans.in_hand is not None
        was_cleared = bool(self._store.annotations.dismissed(view.scans.in_hand.frame_id))
        for id in self._model_manager.classes_learning_from_drafts() if not was_cleared else ():
            label = view.scans.class_names[id]
            before = shown.marked.get(label, marked[label])
            if marked[label] < before or before < min(marked[label], FIRST_BOXES):
                labels.discard(label)
            elif label in labels and marked[label] >= 2 * before > 0:
                growing.add(label)
        return shown.of_classes(labels), growing

    def _record(self, frame: int, shown: Shown, view: ObjectView, head: int) -> None:
        """`head` is the last edit before the scan."""
        in_hand = view.scans.in_hand
        first_kept = in_hand.since if in_hand else head
        # Undoing a correction must not renew the proposals.
        edit = first_kept if frame == view.scans.frame_in_hand else head
        record = shown.record(view.scans.shown_settings, view.scans.class_names)
        id = self._store.frame_index.id(frame)
        if id is None or record != self._store.scan_store.shown(id, edit, edit):
            with self._store.database.transaction():
                self._store.scan_store.set_shown(
                    self._store.frame_index.register(frame), edit, record, first_kept
                )


def _outside(proposals: list[Box], own: list[Box]) -> list[Box]:
    """Nothing new turns up within a box that the user has just drawn."""
    is_outside = np.ones(len(proposals), bool)
    for label in {box.label for box in own}:
        within = centred_in(edges_of(proposals), edges_of(box for box in own if box.label == label))
        is_outside &= ~(within & np.array([box.label == label for box in proposals], bool))
    return list(compress(proposals, is_outside))


def _added_to(standing: Shown, fresh: Shown, growing: set[str]) -> Shown:
    ids = {box.id for box in standing.boxes}
    new = [box for box in fresh.boxes if box.id not in ids]
    kept = standing.of_classes(standing.marked.keys() - growing)
    boxes = standing.boxes + standing.apart(kept.leaves_open(new))
    regions = standing.regions if standing.covers(fresh.regions[0]) else standing.regions + fresh.regions
    return _latest_views(Shown(boxes, regions, {**fresh.marked, **kept.marked}, fresh.frame_size))


def _in_place_of(earlier: Shown, fresh: Shown) -> Shown:
    ids = {box.id for box in fresh.boxes}
    elsewhere = fresh.leaves_open([box for box in earlier.boxes if box.id not in ids])
    regions = [region for region in earlier.regions if not fresh.covers(region)] + fresh.regions
    return _latest_views(fresh._replace(boxes=fresh.boxes + elsewhere, regions=regions))


def _latest_views(shown: Shown) -> Shown:
    if len(shown.regions) <= _MOST_REGIONS:
        return shown
    regions = shown.regions[-_MOST_REGIONS:]
    kept = {box.id for region in regions for box in boxes_centred_in(shown.boxes, region, shown.frame_size)}
    return shown._replace(boxes=[box for box in shown.boxes if box.id in kept], regions=regions)
