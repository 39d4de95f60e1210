"""Running models over frames. It knows nothing of the project file, so a batch run gives the same boxes."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

import numpy as np
from cachetools import LRUCache

from napari_activeloc.boxes import (
    SAME_OBJECT,
    Box,
    Detections,
    areas,
    edges_of,
    overlapping_pairs,
    overlaps_any,
)
from napari_activeloc.core.compute import parallel_map, thread_count
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.scan import Scan
from napari_activeloc.core.work import NO_WORK, FrameWork
from napari_activeloc.images import Frames
from napari_activeloc.images.intensity import normalised
from napari_activeloc.inference.calibration import WEAK
from napari_activeloc.inference.model import Model, ModelSet
from napari_activeloc.inference.neighbours import NOTHING_CHECKED, Checked, with_neighbours
from napari_activeloc.inference.threshold import ScoreCalibration

DEALT_WITH = 0.4
"""A candidate that overlaps one of the user's boxes or rejections by more than this has been answered."""
_NESTED, _NESTED_SHARE = 0.8, 0.3
"""A box that lies this much inside another, and fills this much of it, marks the same object."""
_CACHED_CANDIDATES = 200_000
_WEAK_KEPT = 3
_SMALL_FRAME = 3_000_000
"""In pixels. Several larger ones at once would take too much memory."""


def prepared(image: np.ndarray, chosen: Sequence[int] | None, channels: int | None) -> np.ndarray:
    """An image as a detector sees it."""
    if image.ndim not in (2, 3) or not image.size or image.dtype.kind not in "biuf":
        raise ActiveLocError(
            f"An image is a (y, x) or (y, x, channel) array of numbers, not {image.shape} {image.dtype}."
        )
    if chosen is not None and image.ndim == 3:
        if max(chosen) >= image.shape[2]:
            raise ActiveLocError(
                f"Channel {max(chosen)} is chosen, but the image has 0 to {image.shape[2] - 1}."
            )
        image = image[..., list(chosen)]
    return normalised(image, channels)


class Predictor:
    def __init__(self, frames: Frames, channels: Sequence[int] | None) -> None:
        self.frames, self.channels = frames, channels
        self.pixels = lru_cache(1)(self._pixels)  # the tiles of one frame come one after another
        self._found: LRUCache = LRUCache(
            _CACHED_CANDIDATES, lambda found: min(len(found.scores) + 200, 20_000)
        )
        self._turn = threading.Lock()
        self._last_pixels = _SMALL_FRAME

    def _pixels(self, frame: int, channels: int | None) -> np.ndarray:
        image = self.frames.read(frame)
        self._last_pixels = image.shape[0] * image.shape[1]
        return prepared(image, self.channels, channels)

    def detections(self, model: Model, frame: int, progress: Progress = silent) -> Detections:
        """From this frame's pixels alone."""
        with self._turn:
            found = self._found.get((model.tag, frame))
        if found is None:
            found = model.tiling.detect(model.detector, self.pixels(frame, model.channels), progress)
            with self._turn:
                self._found[model.tag, frame] = found
        return found

    def candidates(
        self,
        model: Model,
        frame: int,
        checked: Checked = NOTHING_CHECKED,
        progress: Progress = silent,
    ) -> Detections:
        """With the help of the neighbouring frames, in a sequence."""
        own, sequence = self.detections(model, frame, progress), self.frames.sequence(frame)
        if len(sequence) == 1:
            return own
        look = partial(self.side_by_side, model, progress=portion(progress, 1, 1))
        return with_neighbours(frame, sequence, look, checked)

    def side_by_side(self, model: Model, frames: Sequence[int], progress: Progress) -> list[Detections]:
        """Of several frames, which share the cores better than one can. An unreadable one has none."""

        def readable(frame: int) -> Detections:
            try:
                return self.detections(model, frame, lambda _: progress(0))
            except UnreadableImageError:
                return Detections.none()

        with self._turn:
            new = [frame for frame in frames if (model.tag, frame) not in self._found]
        at_once = 5 * thread_count()
        for start in range(0, len(new) if len(new) > 1 and self._last_pixels < _SMALL_FRAME else 0, at_once):
            progress(start / len(new))
            parallel_map(readable, new[start : start + at_once])
        return list(map(readable, frames))

    def predict(
        self,
        models: ModelSet,
        judges: Mapping[str, ScoreCalibration],
        frame: int,
        checked: Mapping[str, Checked] = {},
    ) -> list[Box]:
        """The boxes that a project with these models proposes for a frame nobody has worked on."""
        scans = {
            label: judged(
                model, judges[label], self.candidates(model, frame, checked.get(label, NOTHING_CHECKED))
            )
            for label, model in models.models.items()
        }
        return shown(one_class_each(scans), NO_WORK)


def judges_of(models: ModelSet) -> dict[str, ScoreCalibration]:
    settings, judges = models.settings, {}
    for label, model in models.models.items():
        own = models.own_thresholds.get(label)
        mode, fixed = (settings.threshold, settings.fixed_threshold) if own is None else ("fixed", own)
        judges[label] = ScoreCalibration.fit(model.trials, mode, models.costs, fixed)
    return judges


def judged(model: Model, judge: ScoreCalibration, found: Detections) -> Scan:
    found = found.take(slice(max(_WEAK_KEPT, int((found.scores >= min(WEAK, judge.threshold)).sum()))))
    chances = judge.chances(found.scores)
    return Scan(
        model.tag, judge.threshold, judge.missed(chances) / (chances.sum() or 1), False, found, chances
    )


def unanswered(found: Detections, label: str, work: FrameWork) -> np.ndarray:
    """Which candidates the user has not dealt with."""
    if label in work.checked:
        return np.zeros(len(found.scores), bool)
    own = edges_of(box for box in (*work.boxes, *work.rejected) if box.label == label)
    others = edges_of(box for box in work.boxes if box.label != label)
    waiting = ~overlaps_any(found.edges, own, DEALT_WITH)
    waiting[_same_objects(found.edges, others)[0]] = False
    return waiting


def shown(scans: Mapping[str, Scan], work: FrameWork) -> list[Box]:
    """Imported predictions, then the candidates over their thresholds, less what the user has dealt with."""
    imported = []
    for label in dict.fromkeys(box.label for box in work.imported_predictions):
        offered = [box for box in work.imported_predictions if box.label == label]
        waiting = unanswered(Detections(edges_of(offered), np.ones(len(offered))), label, work)
        imported += [box for box, waits in zip(offered, waiting, strict=True) if waits]
    work = work._replace(boxes=work.boxes + imported)
    boxes = imported
    for label, scan in scans.items():
        rows = (scan.found.scores >= scan.threshold) & unanswered(scan.found, label, work)
        boxes = boxes + scan.found.take(rows).boxes(label)
    return boxes


def one_class_each(scans: Mapping[str, Scan]) -> dict[str, Scan]:
    """Where classes claim the same object, the likelier one gets it."""
    kept = {}
    for place, (label, scan) in enumerate(scans.items()):
        stays = np.ones(len(scan.chances), bool)
        for other_place, other in enumerate(scans.values()):
            if other_place != place:
                ours, theirs = _same_objects(scan.found.edges, other.found.edges)
                lead = other.chances[theirs] - scan.chances[ours]
                stays[ours[(lead > 0) | ((lead == 0) & (other_place < place))]] = False
        kept[label] = scan._replace(found=scan.found.take(stays), chances=scan.chances[stays])
    return kept


def _same_objects(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows. An object may shrink with its class, as a cell does when it rounds up."""
    in_a, in_b, overlaps = overlapping_pairs(a, b, _NESTED_SHARE)
    first, second = areas(a[in_a]), areas(b[in_b])
    covered = overlaps / (1 + overlaps) * (first + second) / np.minimum(first, second)
    same = (overlaps > SAME_OBJECT) | (covered > _NESTED)
    return in_a[same], in_b[same]
