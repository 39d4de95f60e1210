"""The search for one class: growing its pool step by step, and ranking it."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections, areas, as_edges, edges_of, match, overlaps_any, sizes_of
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.core.regions import centred_in
from napari_activeloc.crops.embedder import Recipe, describe_together
from napari_activeloc.crops.linear import Projection
from napari_activeloc.detectors.common.dihedral import IDENTITY, UPRIGHT_VIEWS
from napari_activeloc.inference.model import Model
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.learning.marks import Marks, WorkReader
from napari_activeloc.learning.scorer_lessons import recipe_for
from napari_activeloc.learning.search.pool import (
    SAME_BOX,
    Pool,
    Sector,
    Sectors,
    covered_shares,
    rows_by_frame,
    status_of,
)
from napari_activeloc.learning.search.ranking import (
    ANSWERED,
    Evidence,
    Status,
    log_odds_of,
    relative_to_frame,
)
from napari_activeloc.store.project_store import ProjectStore

logger = logging.getLogger(__name__)

# Work is counted and not timed, so that a search gives the same pages on any machine. The unit is one small
# crop in the network, which was measured at 3 ms of one core.
_FIRST_STEP, _STEP = 1800, 5500
"""A larger step gives better early pages, after a longer wait."""
_COST_PER_MEGAPIXEL = 35
_AVERAGED_PER_STEP = 1200
"""Spent on further views of the likeliest candidates."""

_OBJECT_AREAS_PER_CANDIDATE = 6
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 16, 200
"""Of one sector. More hold more of the odd-looking objects, and take longer."""
_FULL_POOL = 15_000
"""Beyond this the least likely candidates make room. Each takes about 4 KB."""
_CHECKED_SECTORS = 4
"""So many are scanned for examples of background."""
_EXAMPLE_FRAMES, _EXAMPLES = 60, 200
"""The user's latest boxes and rejections are described, up to so many of each, from up to so many frames."""
_RENEWAL_FACTOR = 3
"""With so many times as many objects known, it is worth training the detector and scanning again."""
_SAME_CANDIDATE = 0.6
_FEWEST_ANSWERS, _MOST_ANSWERS = 12, 96
"""Between two steps: the first while the pool is filling, and at most the second afterwards."""


class _Growth(NamedTuple):
    """All that the steps so far have made."""

    pool: Pool
    vectors: np.ndarray
    projection: Projection
    recipe: Recipe
    scanned: Mapping[Sector, int]
    """With the number of objects that the model had learned from."""
    answers: int
    """The number of boxes and rejections at the last step."""


class RankedPool(NamedTuple):
    """A pool with all that the user's work says about it."""

    pool: Pool
    status: np.ndarray
    log_odds: np.ndarray


class _FrameEvidence(NamedTuple):
    """The columns of `Evidence` that depend on one frame's work."""

    status: np.ndarray
    covered: np.ndarray


class ClassSearch:
    """One thread may grow it while others rank. Nothing of it is stored: it all follows from the work."""

    def __init__(
        self,
        store: ProjectStore,
        work: WorkReader,
        class_id: int,
        predictor: Predictor,
        model: Model,
        uses_network: bool,
    ) -> None:
        """`model` gives the candidates until `renew`, and decides for good how frames are cut."""
        self._store = store
        self._work = work
        self._class_id = class_id
        self._predictor = predictor
        self._model = model
        self._taught = self._objects()
        """How many objects the model has learned from."""
        self._sectors = Sectors(store, predictor, model)
        self._first_model = model
        self._uses_network = uses_network
        self._typical_side = self._object_side(model)
        self._growth: _Growth | None = None
        self._swap_lock = threading.Lock()
        self._frame_evidence: dict[int, tuple[tuple[int, bytes], _FrameEvidence]] = {}

    @property
    def has_more_to_scan(self) -> bool:
        return next(self._to_scan(self._scanned()), None) is not None

    @property
    def is_filling(self) -> bool:
        """Whether there is more to scan, and room for it."""
        growth = self._growth
        return growth is None or (len(growth.vectors) < _FULL_POOL and self.has_more_to_scan)

    @property
    def is_due(self) -> bool:
        """Whether enough answers have come in for another step."""
        growth = self._growth
        if growth is None:
            return True
        wanted = (
            _FEWEST_ANSWERS if self.is_filling else np.clip(growth.answers, _FEWEST_ANSWERS, _MOST_ANSWERS)
        )
        return bool(self._answers() - growth.answers >= wanted)

    @property
    def is_model_outdated(self) -> bool:
        return self._objects() >= _RENEWAL_FACTOR * max(self._taught, 1)

    def renew(self, model: Model) -> None:
        """Take a model that has learned the work so far. The next steps scan everything again with it."""
        self._model = model
        self._taught = self._objects()

    def scanned_share(self) -> float:
        """Of the frames that are still to be checked."""
        return self._sectors.share_of(list(self._scanned()), self._open_frames())

    def grow(self, progress: Progress) -> None:
        """One step: scan new sectors or else stale ones, then take more views of the likeliest candidates."""
        before = self._growth
        recipe = self._recipe()
        width = recipe.length
        pool = before.pool if before else Pool.of(0, Detections.none(), np.empty((0, width)), False)
        scanned = dict(self._scanned())
        checked = [sector for sector in self._checked_sectors() if sector not in scanned]
        budget = _STEP if before else _FIRST_STEP
        spent = 0.0
        pool = pool._replace(scores=pool.scores.copy())
        parts = [pool]
        for sector in chain(checked, self._to_scan(self._scanned())):
            if spent >= budget and sector not in checked:
                break
            scanned[sector] = self._taught
            done = 0.7 * min(spent / budget, 1)
            with self._store.skipping_unreadable(sector.frame):
                parts.append(self._scan(sector, pool, recipe, portion(progress, done, done)))
                cost = self._scan_cost(sector) + len(parts[-1].frames) * _view_cost(recipe)
                spent += 0 if sector in checked else cost

        pool = self._with_examples(Pool.concatenate(parts), recipe, portion(progress, 0.7, 0.8))
        if not len(pool.frames):
            projection = Projection.fit(np.zeros((1, width)), recipe.column_weights())
        else:
            projection = Projection.fit(pool.features, recipe.column_weights())
            ranked = self._ranked(pool, projection(pool.features), recipe)
            pool = self._refined(ranked, recipe, portion(progress, 0.8, 1))
        growth = _Growth(pool, projection(pool.features), projection, recipe, scanned, self._answers())
        with self._swap_lock:
            self._growth = growth
        logger.debug("The search has %d candidates from %d sectors", len(pool.frames), len(scanned))

    def ranked(self, progress: Progress) -> RankedPool:
        """After learning all the work so far. There must have been a step."""
        growth = self._growth
        assert growth is not None
        pool = self._with_examples(growth.pool, growth.recipe, progress)
        if pool is growth.pool:
            return self._ranked(pool, growth.vectors, growth.recipe)
        vectors = np.vstack([growth.vectors, growth.projection(pool.features[len(growth.vectors) :])])
        with self._swap_lock:
            if self._growth is growth:
                self._growth = growth._replace(pool=pool, vectors=vectors)
        return self._ranked(pool, vectors, growth.recipe)

    def _scan(self, sector: Sector, pool: Pool, recipe: Recipe, progress: Progress) -> Pool:
        """The sector's new candidates. Those in `pool` that it finds again get their new scores."""
        progress(0)
        work = self._store.work(sector.frame, imported=False)
        found = self._sectors.detect(self._model, sector, work)
        status = self._evidence_of(sector.frame, found.edges).status
        found = found.take(np.isin(status, [Status.OPEN, Status.BACKGROUND]))
        found = found.take(slice(self._candidates_wanted(sector, found)))

        rows = np.flatnonzero(pool.frames == sector.frame)
        rows = rows[centred_in(pool.edges[rows], as_edges(sector.region))]
        rows = rows[self._evidence_of(sector.frame, pool.edges[rows]).status != Status.SETTLED]
        partners = match(found.edges, pool.edges[rows], _SAME_CANDIDATE)
        is_open = self._evidence_of(sector.frame, pool.edges[rows]).status == Status.OPEN
        # An answered candidate keeps its score, since the detector has now learned from it.
        scores = np.zeros(len(rows))
        scores[partners[partners >= 0]] = found.scores[partners >= 0]
        pool.scores[rows[is_open]] = scores[is_open]

        found = found.take(partners < 0)
        one_view = replace(recipe, views=(IDENTITY,)) if recipe.views else recipe
        features = self._describe(one_view, {sector.frame: found.edges}, progress)
        return Pool.of(sector.frame, found, features, is_averaged=False)

    def _refined(self, ranked: RankedPool, recipe: Recipe, progress: Progress) -> Pool:
        """With further views of the answered and the likeliest candidates, and cut to a full pool."""
        is_answered = np.isin(ranked.status, ANSWERED)
        is_wanted = is_answered | (ranked.status == Status.OPEN)
        priority = np.where(is_answered, np.inf, ranked.log_odds)
        order = np.argsort(-priority, kind="stable")
        kept = np.sort(order[:_FULL_POOL])
        pool = ranked.pool.take(kept)
        if not recipe.views:  # texture is the same in every view
            return pool
        order = np.argsort(-priority[kept], kind="stable")
        order = order[is_wanted[kept][order] & ~pool.is_averaged[order]]
        chosen = order[: int(_AVERAGED_PER_STEP / _view_cost(recipe) / (len(recipe.views) - 1))]
        pool.is_averaged[chosen] = True
        by_frame = {frame: chosen[rows] for frame, rows in rows_by_frame(pool.frames[chosen]).items()}
        by_frame = {frame: rows for frame, rows in by_frame.items() if frame not in self._store.unreadable}
        with suppress(UnreadableImageError):
            further_views = replace(recipe, views=recipe.views[1:])
            further = self._describe(
                further_views, {frame: pool.edges[rows] for frame, rows in by_frame.items()}, progress
            )
            rows = np.concatenate([chosen[:0], *by_frame.values()])
            pool.features[rows] = (
                pool.features[rows] + (len(recipe.views) - 1) * further.astype(np.float32)
            ) / len(recipe.views)
        return pool

    def _describe(self, recipe: Recipe, edges: Mapping[int, np.ndarray], progress: Progress) -> np.ndarray:
        boxes = [(self._predictor.picture(self._first_model, frame), each) for frame, each in edges.items()]
        return describe_together(recipe, boxes, progress)

    def _with_examples(self, pool: Pool, recipe: Recipe, progress: Progress) -> Pool:
        """With the user's latest boxes and rejections appended. The same pool if it has them all."""
        parts = []
        examples = list(self._latest_examples())
        for done, (frame, edges) in enumerate(examples):
            edges = edges[~overlaps_any(edges, pool.edges[pool.frames == frame], SAME_BOX)]
            if len(edges):
                with self._store.skipping_unreadable(frame):
                    stage = step_of(progress, done, len(examples))
                    features = self._describe(recipe, {frame: edges}, stage)
                    parts.append(
                        Pool.of(frame, Detections(edges, np.full(len(edges), np.nan)), features, True)
                    )
        return Pool.concatenate([pool, *parts]) if parts else pool

    def _latest_examples(self) -> Iterator[tuple[int, np.ndarray]]:
        for kind in ("objects", "rejected"):
            left = _EXAMPLES
            having = (marks for marks in reversed(self._marks()) if getattr(marks, kind))
            for marks in islice(having, _EXAMPLE_FRAMES):
                edges = as_edges(getattr(marks, kind))[:left]
                frame = self._store.readable_frame(marks.frame_id)
                if frame is not None and left:
                    left -= len(edges)
                    yield frame, edges

    def _ranked(self, pool: Pool, vectors: np.ndarray, recipe: Recipe) -> RankedPool:
        count = len(pool.frames)
        columns = _FrameEvidence(np.full(count, Status.OPEN), np.zeros(count))
        revisions = self._store.history.frame_revisions()
        for frame, rows in rows_by_frame(pool.frames).items():
            id = self._store.frame_index.id(frame)
            if id is not None and id in revisions:
                key = revisions[id], pool.edges[rows].tobytes()
                cached = self._frame_evidence.get(frame)
                if cached is None or cached[0] != key:
                    cached = self._frame_evidence[frame] = key, self._evidence_of(frame, pool.edges[rows])
                for column, values in zip(columns, cached[1], strict=True):
                    column[rows] = values
        # A box that the user has taken back was never the detector's candidate.
        columns.status[(columns.status == Status.OPEN) & np.isnan(pool.scores)] = Status.SETTLED
        if recipe.has_small_objects:
            vectors = relative_to_frame(vectors, pool.frames, np.isfinite(pool.scores))
        return RankedPool(pool, columns.status, log_odds_of(Evidence(vectors, pool.scores, *columns)))

    def _evidence_of(self, frame: int, edges: np.ndarray) -> _FrameEvidence:
        label = self._store.class_names()[self._class_id]
        work = self._store.work(frame, imported=False)
        status = status_of(edges, label, work, self._work.summary().overlapping_classes)
        covered = covered_shares(edges, edges_of(box for box in work.boxes if box.label == label))
        return _FrameEvidence(status, covered)

    def _marks(self) -> list[Marks]:
        """The latest last."""
        return list(self._work.summary().marks.get(self._class_id, {}).values())

    def _objects(self) -> int:
        return sum(len(marks.objects) for marks in self._marks())

    def _answers(self) -> int:
        return sum(len(marks.objects) + len(marks.unsure) + len(marks.rejected) for marks in self._marks())

    def _scanned(self) -> Mapping[Sector, int]:
        growth = self._growth
        return growth.scanned if growth else {}

    def _open_frames(self) -> np.ndarray:
        label = self._store.class_names()[self._class_id]
        return np.setdiff1d(self._store.open_frames(), self._store.checked_frames(label))

    def _to_scan(self, scanned: Mapping[Sector, int]) -> Iterator[Sector]:
        """New sectors, then those that an earlier model scanned."""
        frames = self._open_frames()
        yield from (sector for sector in self._sectors.in_order(frames) if sector not in scanned)
        stale = {sector for sector, taught in scanned.items() if taught != self._taught}
        yield from filter(stale.__contains__, self._sectors.in_order(frames) if stale else ())

    def _checked_sectors(self) -> list[Sector]:
        """Those of the first checked frames and regions."""
        sectors: list[Sector] = []
        for marks in islice((marks for marks in self._marks() if marks.complete), _CHECKED_SECTORS):
            frame = self._store.readable_frame(marks.frame_id)
            if frame is not None:
                place = as_edges(marks.region or self._store.whole_frame(frame))
                holding = (
                    s for s in self._sectors.of_frame(frame) if centred_in(place, as_edges(s.region))[0]
                )
                sectors += islice(holding, 1)
        return list(dict.fromkeys(sectors))

    def _frames_with_objects(self) -> list[tuple[int, np.ndarray]]:
        """A few of the latest."""
        latest = [marks for marks in self._marks() if marks.objects][-8:]
        frames = [(self._store.readable_frame(marks.frame_id), as_edges(marks.objects)) for marks in latest]
        return [(frame, edges) for frame, edges in frames if frame is not None]

    def _object_side(self, model: Model) -> float:
        sides = []
        for frame, edges in self._frames_with_objects():
            with self._store.skipping_unreadable(frame):
                zoom = self._predictor.pixels(frame).zoom(model.preparation)
                sides.append(zoom * np.sqrt(sizes_of(edges).prod(1)))
        return float(np.median(np.concatenate(sides))) if sides else model.tiling.largest

    def _recipe(self) -> Recipe:
        """The first few objects may not show yet that they can be turned any way."""
        growth = self._growth
        if growth and len(growth.recipe.views) != len(UPRIGHT_VIEWS):
            return growth.recipe
        marks = self._work.summary().marks.get(self._class_id, {})
        recipe = recipe_for(self._store, self._predictor, self._first_model, marks, self._uses_network)
        return replace(growth.recipe, views=recipe.views) if growth else recipe

    def _prepared_area(self, sector: Sector) -> float:
        zoom = self._predictor.pixels(sector.frame).zoom(self._first_model.preparation)
        return float(areas(as_edges(sector.region))[0] * zoom**2)

    def _scan_cost(self, sector: Sector) -> float:
        return 1 + _COST_PER_MEGAPIXEL * self._prepared_area(sector) / 1e6

    def _candidates_wanted(self, sector: Sector, found: Detections) -> int:
        room = self._prepared_area(sector) / self._typical_side**2
        weak = max(_FEWEST_CANDIDATES, room / _OBJECT_AREAS_PER_CANDIDATE)
        return int(min(weak + (found.scores > 0.5).sum(), _MOST_CANDIDATES))


def _view_cost(recipe: Recipe) -> float:
    """The time for one view of one box, where a small crop in the network takes 1."""
    return (recipe.side / 64) ** 2 if recipe.views else 0.3
