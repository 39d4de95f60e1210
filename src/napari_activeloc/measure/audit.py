"""A short random audit. Frames that the detector asked for are no fair sample, so totals need their own."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.images import FrameKey
from napari_activeloc.measure.counts import Count, Counts, by_frame
from napari_activeloc.measure.intervals import Interval, Sample
from napari_activeloc.store.project_store import ProjectStore

_NOTE = "audit"


@dataclass(frozen=True)
class AuditResult:
    audited: int
    totals: dict[str, Interval]
    index: Interval | None
    frames_needed: int
    """More, for the index or else every total to be within the wanted share."""


class Audit:
    """The order of the frames and their predicted counts are fixed at the start, so learning may go on."""

    def __init__(self, store: ProjectStore, counts: Counts) -> None:
        self._store, self._counts = store, counts

    def start(self, seed: int | None = None, progress: Progress = silent) -> None:
        """Draw an order for the unchecked frames. Predict first: good predictions narrow the intervals."""
        self._store.database.require_writable()
        rows, kinds = by_frame(self._counts.table(progress)), self._store.annotations.classes()
        waiting = [f for f, row in rows.items() if not _is_checked(row) and f not in self._store.unreadable]
        rng = np.random.default_rng([self._store.settings.seed, len(waiting)] if seed is None else seed)
        drawn = [
            [*self._store.frames.key(frame), [rows[frame][kind.name].count or 0 for kind in kinds]]
            for frame in rng.permutation(waiting).tolist()
        ]
        with self._store.history.edit("start an audit"):
            self._store.annotations.set_note(_NOTE, {"classes": [kind.id for kind in kinds], "drawn": drawn})

    def next_frame(self, skip: Collection[int] = ()) -> int | None:
        """The frame to check next. Only an unbroken run from the start of the order counts."""
        if (drawn := self._drawn()) is None:
            raise ActiveLocError("No audit has been started since the classes or the images last changed.")
        done = {*self._store.checked_frames(), *skip}
        return next((z for frame in drawn for z in self._store.frames.planes(frame) if z not in done), None)

    def result(self, within: float = 0.1, table: Sequence[Count] | None = None) -> AuditResult | None:
        """Totals over all frames. None without an audit. `table` saves making the counts again."""
        if (drawn := self._drawn()) is None:
            return None
        rows = by_frame(self._counts.table(wait=False) if table is None else table)
        labels = [kind.name for kind in self._store.annotations.classes()]
        others = [frame for frame in rows if frame not in drawn and frame not in self._store.unreadable]
        if not all(_is_checked(rows[frame]) for frame in others):
            return None

        def counted(frames: list[int]) -> np.ndarray:
            return np.reshape(
                [rows[frame][label].count or 0 for frame in frames for label in labels], (-1, len(labels))
            )

        audited = list(takewhile(lambda frame: _is_checked(rows[frame]), drawn))
        sample = Sample(
            counted(others).sum(0), np.reshape([*drawn.values()], (-1, len(labels))), counted(audited)
        )
        alone = np.eye(len(labels))
        totals = {label: sample.total(mask) for label, mask in zip(labels, alone, strict=True)}
        if (index := self._counts.index) is None:
            return AuditResult(
                len(audited), totals, None, max(sample.frames_needed(within, m) for m in alone)
            )
        part, whole = (np.isin(labels, side).astype(float) for side in index)
        return AuditResult(
            len(audited), totals, sample.ratio(part, whole), sample.frames_needed(within, part, whole)
        )

    def _drawn(self) -> dict[int, list[float]] | None:
        note = self._store.annotations.note(_NOTE)
        if not note or note["classes"] != [kind.id for kind in self._store.annotations.classes()]:
            return None
        found = ((self._store.frames.find(FrameKey(*key)), counts) for *key, counts in note["drawn"])
        return {f: counts for f, counts in found if f is not None and f not in self._store.unreadable}


def _is_checked(row: dict[str, Count]) -> bool:
    return all(entry.status == "checked" for entry in row.values())
