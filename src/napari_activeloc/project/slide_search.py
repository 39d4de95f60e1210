"""The search on slides whose scan is kept: its pages are that scan's likeliest unanswered candidates."""

from __future__ import annotations

from napari_activeloc.boxes import Box, Edges, as_edges
from napari_activeloc.core.progress import Progress, step_of
from napari_activeloc.core.regions import centred_in
from napari_activeloc.inference.proposals import unanswered
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.scan.stored import StoredScans
from napari_activeloc.store.project_store import ProjectStore

_FIRST_TILES = 8
_MORE_TILES = 48
"""Of all slides together, in one step. The first takes a few seconds."""


def open_candidates(
    store: ProjectStore, scans: StoredScans, frame: int, label: str, region: Edges | None, count: int
) -> list[Box]:
    """The likeliest that the user has not dealt with, shown or not."""
    scan = scans.scans(frame, region).get(label)
    if scan is None:
        return []
    is_open = unanswered(
        scan.found.bounds, label, store.work_around(frame, region), scans.overlapping_classes
    )
    if region is not None:
        is_open &= centred_in(scan.found.edges, as_edges(region))
    return scan.found.take(is_open).best_first().take(slice(count)).boxes(label, "predicted")


class SlideSearch:
    """Scans the most promising tissue first, and the rest step by step."""

    def __init__(self, store: ProjectStore, scanner: Scanner) -> None:
        self._store = store
        self._scanner = scanner
        self._tiles: dict[int, tuple[int, int]] = {}
        """By frame, how many are scanned, and how many there are."""

    @property
    def scanned_share(self) -> float:
        shares = [
            done / whole for done, whole in (self._tiles.get(frame, (0, 1)) for frame in self._frames())
        ]
        return sum(shares) / len(shares) if shares else 1.0

    def grow(self, progress: Progress) -> None:
        waiting = [frame for frame in self._frames() if len(set(self._tiles.get(frame, (0, 1)))) > 1]
        waiting.sort(key=lambda frame: self._tiles.get(frame, (0, 1))[0])
        if waiting:
            self._scan(waiting[0], _MORE_TILES if self._tiles else _FIRST_TILES, progress)

    def page(self, label: str, count: int, progress: Progress) -> list[tuple[int, Box]]:
        """After every answer so far."""
        if not self._tiles:
            self.grow(progress)
        scanned = [frame for frame in self._frames() if frame in self._tiles]
        for done, frame in enumerate(scanned):
            self._scan(frame, 0, step_of(progress, done, len(scanned)))
        scans = self._scanner.stored()
        boxes = [
            (frame, box)
            for frame in scanned
            for box in open_candidates(self._store, scans, frame, label, None, count)
        ]
        return sorted(boxes, key=lambda each: -(each[1].score or 0))[:count]

    def _frames(self) -> list[int]:
        return [frame for frame in self._store.open_frames().tolist() if frame not in self._store.unreadable]

    def _scan(self, frame: int, tiles: int, progress: Progress) -> None:
        with self._store.skipping_unreadable(frame):
            self._tiles[frame] = self._scanner.scan_more(frame, tiles, progress)
