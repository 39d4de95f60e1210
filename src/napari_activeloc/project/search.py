"""The search for rare objects: pages of the likeliest crops, and how far it has got."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from napari_activeloc.boxes import Box, areas, as_bounds, as_edges, edges_of
from napari_activeloc.core.progress import Progress, portion, silent, step_of
from napari_activeloc.crops.embedder import download_notice, network_problem
from napari_activeloc.learning.model_manager import ModelManager
from napari_activeloc.learning.search.class_search import ClassSearch, RankedPool
from napari_activeloc.learning.search.pool import covered_shares
from napari_activeloc.learning.search.ranking import Status
from napari_activeloc.measure.audit import Audit
from napari_activeloc.measure.audit_result import FEWEST_AUDITED
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.project.slide_search import SlideSearch
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.settings import MODEL_SETTINGS
from napari_activeloc.store.annotations import ObjectClass
from napari_activeloc.store.project_store import ProjectStore

_SAME_CROP = 0.3
"""Two crops of one page overlap by no more than this share of the smaller."""
_NEAR_IN_TIME = 2
"""In frames. Within so many, a box in the same place shows the same object."""
_RECENT_LOOKS, _DRY = 48, 0.15
"""The finds have run dry when at most this share of so many last looks were objects. Guesses."""
_FEW_PER_FRAME, _SMALL_SHARE = 3, 0.01
"""Objects are rare if a checked frame has at most so many, and they cover at most this share of it."""


class Candidate(NamedTuple):
    """A box that may be an object. Its score is the detector's."""

    frame: int
    box: Box
    log_odds: float


class SearchProgress(NamedTuple):
    """How far the search for one class has got."""

    finds: list[int]
    """How many objects had been found after each look, since the project was opened."""
    scanned: float
    """The share of the unchecked images that the candidates come from."""
    hidden: Interval | None
    """Objects that are still to be found in all of them. None until a random audit has shown that."""


class Search:
    """`questions.likeliest` gives its pages. `label=None` means every class that has an example."""

    def __init__(
        self, store: ProjectStore, model_manager: ModelManager, scanner: Scanner, audit: Audit
    ) -> None:
        self._scanner = scanner
        self._slides = SlideSearch(store, scanner)
        self._audit = audit
        self._store = store
        self._model_manager = model_manager
        self._searches: dict[int, ClassSearch] = {}
        self._looks: dict[tuple[int, int, tuple], None] = {}
        """The class id, frame id and edges of each answer, in order."""
        self._network_problem: str | None = None
        for signal in (store.events.images, store.events.areas):
            signal.connect(self._forget)
        self._setup = self._model_settings()
        store.events.settings.connect(self._forget_if_models_differ)

    def candidates(
        self, count: int, label: str | None = None, wait: bool = True, progress: Progress = silent
    ) -> list[Candidate]:
        """The likeliest, no two on one object. Several classes get equal shares, so no rare one is lost."""
        if count < 1:
            return []
        with self._model_manager.background.foreground():
            class_ids = self._class_ids(label)
            pages = [
                self._page_of(id, count, wait, step_of(progress, done, len(class_ids)))
                for done, id in enumerate(class_ids)
            ]
        in_turns = (each for each in chain.from_iterable(zip_longest(*pages)) if each is not None)
        return sorted(islice(self._distinct(in_turns), count), key=lambda each: -each.log_odds)

    def can_grow(self, label: str | None = None) -> bool:
        """Whether `grow` would improve the next pages."""
        if any(map(self._model_manager.is_fixed_on_slides, self._class_ids(label))):
            return self._slides.scanned_share < 1
        searches = (self._searches.get(id) for id in self._class_ids(label))
        return any(search is not None and (search.is_filling or search.is_due) for search in searches)

    def grow(self, label: str | None = None, progress: Progress = silent) -> None:
        """Scan more of the collection now, for some seconds, and not when a page is next asked for."""
        class_ids = self._class_ids(label)
        with self._model_manager.background.foreground():
            for done, id in enumerate(class_ids):
                self._grow(id, step_of(progress, done, len(class_ids)))

    def progress(self, label: str | None = None) -> SearchProgress:
        """Of one class, by default the first."""
        object_class = self._store.object_class(label)
        finds = self._finds(object_class.id)
        search = self._searches.get(object_class.id)
        scanned = search.scanned_share() if search else 0.0
        if self._model_manager.is_fixed_on_slides(object_class.id):
            scanned = self._slides.scanned_share
        return SearchProgress(finds, scanned, self._hidden(object_class))

    def objects_are_rare(self, label: str | None = None) -> bool:
        """Whether the checked frames and regions show that a search would be quicker than going on."""
        object_class = self._store.object_class(label)
        marks = self._model_manager.work.summary().marks.get(object_class.id, {})
        checked = [each for each in marks.values() if each.complete]
        objects = as_bounds([bounds for each in checked for bounds in each.objects])
        has_example = any(each.objects for each in marks.values())
        if len(checked) < 2 and self._model_manager.first_detector(object_class.id) == "mitoses":
            return bool(len(self._store.open_frames()))
        if len(checked) < 2 or not has_example or len(objects) > _FEW_PER_FRAME * len(checked):
            return False
        if not len(self._store.open_frames()):
            return False
        if len(objects) <= len(checked) / 2:
            return True
        regions = []
        for each in checked[-20:]:
            if (frame := self._store.readable_frame(each.frame_id)) is not None:
                with self._store.skipping_unreadable(frame):
                    regions.append(each.region or self._store.whole_frame(frame))
        covered = areas(objects).sum() / len(checked)
        return bool(regions) and bool(covered <= _SMALL_SHARE * areas(as_edges(regions)).mean())

    def notice(self) -> str | None:
        """What the first search will download, or why it works without the network and what would help."""
        if self._network_problem is None:
            return download_notice()
        return f"The search goes by texture alone, which finds less. {self._network_problem}"

    def note_look(self, frame: int, box: Box) -> None:
        """The user has answered this."""
        id = self._store.frame_index.id(frame)
        assert id is not None
        self._looks[self._store.object_class(box.label).id, id, box.bounds] = None

    def _forget(self) -> None:
        self._searches = {}
        self._slides = SlideSearch(self._store, self._scanner)

    def _forget_if_models_differ(self) -> None:
        if self._setup != self._model_settings():
            self._setup = self._model_settings()
            self._forget()

    def _model_settings(self) -> list[object]:
        return [getattr(self._store.settings, name) for name in MODEL_SETTINGS]

    def _class_ids(self, label: str | None) -> list[int]:
        """Without those that have no example, for which each page would train the others' detectors."""
        wanted = list(self._store.class_names()) if label is None else [self._store.object_class(label).id]
        with_examples = self._model_manager.taught_classes()
        return [id for id in wanted if id in with_examples]

    def _grow(self, class_id: int, progress: Progress, is_used_up: bool = False) -> ClassSearch | None:
        """None while the class has no model, and for z stacks."""
        if self._store.frames.layout.z == "volume":  # its crops are flat, so the detector alone ranks
            return None
        if self._model_manager.is_fixed_on_slides(class_id):
            self._slides.grow(progress)
            return None
        searches = self._searches
        search = searches.get(class_id)
        if search is None or self._needs_renewal(class_id, search, is_used_up):
            ensemble = self._model_manager.finder(class_id, portion(progress, 0, 0.2))
            if ensemble is None:
                return None
            model = ensemble.members[0]
            if search is None:
                self._network_problem = self._network_problem or network_problem(portion(progress, 0.2, 0.3))
                work = self._model_manager.work
                uses_network = self._network_problem is None
                search = ClassSearch(
                    self._store, work, class_id, self._model_manager.predictor(), model, uses_network
                )
            else:
                search.renew(model)
        search.grow(portion(progress, 0.3, 1))
        searches[class_id] = search
        return search

    def _needs_renewal(self, class_id: int, search: ClassSearch, is_used_up: bool) -> bool:
        """Training the detector takes far longer than a page, so it waits until the finds run dry."""
        finds = [0, *self._finds(class_id)]
        is_dry = len(finds) > _RECENT_LOOKS and finds[-1] - finds[-1 - _RECENT_LOOKS] <= _DRY * _RECENT_LOOKS
        return (is_dry or is_used_up) and search.is_model_outdated

    def _page_of(self, class_id: int, count: int, wait: bool, progress: Progress) -> list[Candidate]:
        if self._model_manager.is_fixed_on_slides(class_id):
            boxes = self._slides.page(self._store.class_names()[class_id], count, progress)
            return [Candidate(frame, box, float(logit(box.score))) for frame, box in boxes]
        search = self._searches.get(class_id)
        if search is None or (wait and search.is_due):
            search = self._grow(class_id, portion(progress, 0, 0.9))
        while search is not None:
            ranked = search.ranked(portion(progress, 0.9, 1))
            page = list(islice(self._distinct(self._best_first(ranked, class_id)), count))
            if page or not (search.has_more_to_scan or search.is_model_outdated):
                return page
            search = self._grow(class_id, portion(progress, 0.9, 0.9), is_used_up=True)
        return []

    def _best_first(self, ranked: RankedPool, class_id: int) -> Iterator[Candidate]:
        label = self._store.class_names()[class_id]
        pool = ranked.pool
        log_odds = ranked.log_odds
        rows = np.flatnonzero(ranked.status == Status.OPEN)
        for row in rows[np.argsort(-log_odds[rows], kind="stable")]:
            frame = int(pool.frames[row])
            if frame not in self._store.unreadable:
                x_min, y_min, x_max, y_max = pool.edges[row]
                yield Candidate(
                    frame, Box(x_min, y_min, x_max, y_max, label, pool.scores[row]), log_odds[row]
                )

    def _distinct(self, candidates: Iterator[Candidate]) -> Iterator[Candidate]:
        """Without those that show the object of an earlier one, in its frame or in the next few."""
        taken: dict[int, list[Box]] = {}
        for candidate in candidates:
            sequence = self._store.frames.sequence(candidate.frame)
            place = sequence.index(candidate.frame)
            nearby = sequence[max(place - _NEAR_IN_TIME, 0) : place + _NEAR_IN_TIME + 1]
            others = edges_of(box for frame in nearby for box in taken.get(frame, []))
            if covered_shares(edges_of([candidate.box]), others)[0] <= _SAME_CROP:
                taken.setdefault(candidate.frame, []).append(candidate.box)
                yield candidate

    def _finds(self, class_id: int) -> list[int]:
        """Answers that were undone are left out."""
        marks = self._model_manager.work.summary().marks.get(class_id, {}).values()
        objects = {(each.frame_id, edges) for each in marks for edges in each.objects}
        others = {(each.frame_id, edges) for each in marks for edges in (*each.rejected, *each.unsure)}
        looks = [(frame_id, edges) for id, frame_id, edges in list(self._looks) if id == class_id]
        is_find = [look in objects for look in looks if look in objects or look in others]
        return np.cumsum(is_find, dtype=int).tolist()

    def _hidden(self, object_class: ObjectClass) -> Interval | None:
        """The answers alone cannot tell, since they are about the likeliest candidates."""
        result = self._audit.result()
        if result is None or result.audited < FEWEST_AUDITED:
            return None
        marks = self._model_manager.work.summary().marks.get(object_class.id, {}).values()
        found = sum(len(each.objects) for each in marks)
        value, low, high = (max((each or 0) - found, 0) for each in result.totals[object_class.name])
        return Interval(value, low, high)
