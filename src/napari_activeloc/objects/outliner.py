"""An outline for each box: the user's own, or else a model's."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import shapely
from cachetools import LRUCache
from scipy import ndimage

from napari_activeloc.boxes import centres, planes_spanned
from napari_activeloc.core.compute import parallel_map, single_threaded_blas, thread_count
from napari_activeloc.core.errors import DetectorUnavailableError
from napari_activeloc.core.masks import Mask
from napari_activeloc.core.progress import Progress, step_of
from napari_activeloc.core.regions import Window
from napari_activeloc.crops.embedder import windows_around
from napari_activeloc.detectors.outliner.crops import Example, crop_of, placed, span_of
from napari_activeloc.detectors.outliner.network import Weights, log_odds, shipped_weights
from napari_activeloc.detectors.pretrained import Pretrained
from napari_activeloc.images import Frames
from napari_activeloc.inference import photo_masks
from napari_activeloc.inference.preparation import FramePixels
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.store.outline_table import StoredOutline
from napari_activeloc.store.project_store import ProjectStore

_BATCH = 8
_MOST_EXAMPLES = 64
_WITHIN = 0.9
_CACHED_BYTES = 100_000_000

_Claim = tuple[Mask, np.ndarray | float]
"""An object's pixels, and the log odds by which it holds each against a neighbour."""


class Outliner:
    """It remembers the latest frames' outlines, and what each class's own outlines have taught."""

    def __init__(self, store: ProjectStore, segmenter: Callable[[Progress], Path | None]) -> None:
        """`segmenter` gives the folder of the model for photographs, if these are any."""
        self._store = store
        self._segmenter = segmenter
        self._taught: dict[int, tuple[Hashable, Weights]] = {}
        self._cache: LRUCache[Hashable, list[Mask | None]] = LRUCache(_CACHED_BYTES, _bytes_of)
        self._lock = threading.Lock()
        for signal in (store.events.images, store.events.settings):
            signal.connect(self._forget)

    def learn(self, progress: Progress) -> None:
        """From the latest outlines of each class. Without torch the shipped network stays as it is."""
        class_ids = list(self._store.class_names())
        for done, class_id in enumerate(class_ids):
            outlines = self._store.annotations.outlines.latest(class_id, _MOST_EXAMPLES)
            key = tuple(each[:2] for each in outlines)
            if key == self._taught.get(class_id, [()])[0]:
                continue
            examples = [each for outline in outlines for each in self._example(outline)]
            self._taught[class_id] = key, _taught_weights(examples, step_of(progress, done, len(class_ids)))

    def key(self, view: ObjectView, frame: int, rows: np.ndarray) -> Hashable:
        """Names all that these objects' outlines depend on."""
        id = self._store.frame_index.id(frame)
        revision = id and self._store.history.frame_revision(id)
        lessons = tuple(self._taught.get(each, [()])[0] for each in self._store.class_names())
        places = b"".join(rows[name].tobytes() for name in ("id", "kind", "edges", "z"))
        return frame, revision, lessons, frozenset(view.overlapping_classes), places

    def masks(self, view: ObjectView, frame: int, rows: np.ndarray, progress: Progress) -> list[Mask | None]:
        """For the `ROW`s of one frame. None for a box whose pixels all belong to its neighbours."""
        key = self.key(view, frame, rows)
        with self._lock:
            masks = self._cache.get(key)
        if masks is None:
            masks = self._made(view, frame, rows, progress)
            with self._lock:
                self._cache[key] = masks
        return masks

    def _forget(self) -> None:
        with self._lock:
            self._cache.clear()

    def _made(self, view: ObjectView, frame: int, rows: np.ndarray, progress: Progress) -> list[Mask | None]:
        claims: dict[int, _Claim] = {row: (mask, np.inf) for row, mask in self._own(frame, rows).items()}
        missing = np.setdiff1d(np.arange(len(rows)), list(claims)).astype(int)
        if len(missing) and (folder := self._segmenter(progress)) is not None:
            pixels = FramePixels.of_frame(self._store.frames, frame, None)
            found = photo_masks.log_odds_in_boxes(folder, pixels, rows["edges"][missing], progress)
            claims |= {row: _claim(*each) for row, each in zip(missing.tolist(), found, strict=True)}
        else:
            for places, window in windows_around(self._store.frame_size(frame), rows["edges"][missing]):
                found_here = self._by_network(frame, rows[missing[places]], window, progress)
                claims |= dict(zip(missing[places].tolist(), found_here, strict=True))
        labels = np.array(view.labels)[rows["kind"]].tolist()
        return _parted(
            [claims[row] for row in range(len(rows))],
            lambda one, other: (labels[one], labels[other]) in view.overlapping_classes,
        )

    def _own(self, frame: int, rows: np.ndarray) -> dict[int, Mask]:
        """By row."""
        id = self._store.frame_index.id(frame)
        stored = {} if id is None else self._store.annotations.outlines.of_frame(id, rows["id"].tolist())
        own = {}
        for place, row in enumerate(rows):
            if (mask := stored.get(int(row["id"]))) is not None and _lies_on(mask, row["edges"]):
                own[place] = mask if len(mask.start) == 3 else _through(mask, self._planes(frame, row))
        return own

    def _planes(self, frame: int, row: np.void) -> range | None:
        """Those that the object spans, in a z stack."""
        if self._store.frames.layout.z != "volume":
            return None
        depth = self._store.frames.info(frame).depth
        planes = range(depth) if np.isnan(row["z"][0]) else planes_spanned(*row["z"])
        return range(min(max(planes.start, 0), depth - 1), max(min(planes.stop, depth), 1))

    def _by_network(
        self, frame: int, rows: np.ndarray, window: Window, progress: Progress
    ) -> Iterator[_Claim]:
        grey = self._grey(frame, window)
        edges = (rows["edges"] - window[:2] * 2).clip(0, np.tile(grey.shape[:0:-1], 2))
        planes = [self._planes(frame, row) for row in rows]
        class_ids = list(self._store.class_names())

        def crop(row: int) -> np.ndarray:
            span = np.floor(span_of(edges[row])).clip(0).astype(int)
            own = planes[row] or range(1)
            part = grey[own.start : own.stop, span[1] : span[3] + 1, span[0] : span[2] + 1].mean(0)
            return crop_of(part, edges[row] - np.tile(span[:2], 2))

        def outline(batch: np.ndarray) -> dict[int, _Claim]:
            weights = self._taught.get(class_ids[rows["kind"][batch[0]]], ((), shipped_weights()))[1]
            answers = log_odds(weights, np.stack([crop(row) for row in batch]))
            claims: dict[int, _Claim] = {}
            for row, answer in zip(batch.tolist(), answers, strict=True):
                mask, odds = _claim(*placed(answer, edges[row], grey.shape[:0:-1]))
                claims[row] = _in_depth(mask, grey, planes[row]).shifted(*window[:2]), odds
            return claims

        by_kind = [np.flatnonzero(rows["kind"] == kind) for kind in np.unique(rows["kind"])]
        batches = [each[start : start + _BATCH] for each in by_kind for start in range(0, len(each), _BATCH)]
        found: dict[int, _Claim] = {}
        at_once = 16 * thread_count()
        with single_threaded_blas:
            for start in range(0, len(batches), at_once):
                progress(start / len(batches))
                for claims in parallel_map(outline, batches[start : start + at_once]):
                    found |= claims
        return (found[row] for row in range(len(rows)))

    def _grey(self, frame: int, window: Window) -> np.ndarray:
        """(z, y, x), from the channels that teach the detector. Each counts alike."""
        image = read_channels(self._store.frames, frame, window)
        chosen = self._store.settings.channels
        image = np.nan_to_num((image if chosen is None else image[..., list(chosen)]).astype(np.float32))
        if image.shape[-1] == 1:
            return image[..., 0]
        return image @ (1 / (image[:, ::4, ::4].std((0, 1, 2)) + 1e-6))

    def _example(self, outline: StoredOutline) -> Iterator[Example]:
        mask = outline.mask
        frame = self._store.readable_frame(outline.frame_id)
        if frame is None or not _lies_on(mask, np.array(outline.edges)):
            return
        with self._store.skipping_unreadable(frame):
            span = span_of(span_of(np.array(outline.edges))).clip(0, self._store.frame_size(frame) * 2)
            left, top, right, bottom = span.round().astype(int).tolist()
            planes = slice(mask.start[0], mask.end[0]) if len(mask.start) == 3 else slice(None)
            grey = self._grey(frame, (left, top, right, bottom))[planes].mean(0)
            pixels = np.zeros(grey.shape, bool)
            mask.flat.paint(pixels, True, (top, left))
            x_min, y_min, x_max, y_max = (np.round(outline.edges) - (left, top) * 2).clip(0).astype(int)
            boxed = np.zeros(grey.shape, bool)
            boxed[y_min:y_max, x_min:x_max] = True
            if min(boxed.any(0).sum(), boxed.any(1).sum()) > 3:
                yield Example(grey, pixels, boxed)


def read_channels(frames: Frames, frame: int, window: Window) -> np.ndarray:
    """(z, y, x, channel), values as stored."""
    image = frames.read(frame, window)
    image = image if frames.layout.z == "volume" else image[None]
    return image.reshape(*image.shape[:3], -1)


def _taught_weights(examples: Sequence[Example], progress: Progress) -> Weights:
    if not examples:
        return shipped_weights()
    try:
        Pretrained.load_torch()
    except DetectorUnavailableError:
        return shipped_weights()
    from napari_activeloc.detectors.pretrained.outline_training import train_outliner
    from napari_activeloc.detectors.pretrained.runtime import CPU, call_on

    steps = min(10 + 5 * len(examples), 110)  # a few outlines would soon be learned by heart
    return call_on(CPU, partial(train_outliner, shipped_weights(), examples, progress, steps))


def _claim(window: Window, odds: np.ndarray) -> tuple[Mask, np.ndarray]:
    """The largest piece of what is likelier than not. Even a hopeless box keeps its likeliest pixels."""
    pieces, _ = ndimage.label(odds >= min(odds.max() - 1, 0))
    mask = Mask.of(pieces == np.bincount(pieces.ravel())[1:].argmax() + 1, window[1::-1])
    assert mask is not None
    return mask, odds[mask.within(window[1::-1], odds.shape)[0]]


def _lies_on(mask: Mask, edges: np.ndarray) -> bool:
    """An outline no longer holds once its box has been moved away from it."""
    middle = centres(np.array([mask.edges]))[0]
    return bool((edges[:2] <= middle).all() and (middle <= edges[2:]).all())


def _through(mask: Mask, planes: range | None) -> Mask:
    if planes is None:
        return mask
    return Mask((planes.start, *mask.start), np.repeat(mask.pixels[None], len(planes), 0))


def _in_depth(mask: Mask, grey: np.ndarray, planes: range | None) -> Mask:
    """In each plane, those pixels of the outline that are nearer to the object's level than to its
    background.
    """
    if planes is None:
        return mask
    left, top, right, bottom = mask.edges
    smooth = ndimage.gaussian_filter(grey[planes.start : planes.stop, top:bottom, left:right], (0, 1, 1))
    span = span_of(np.array(mask.edges, float)).clip(0).astype(int)
    around = grey[planes.start : planes.stop, span[1] : span[3], span[0] : span[2]]
    contrast = smooth[:, mask.pixels].mean() - around.mean()
    sign = -1 if contrast < 0 else 1
    level = (np.quantile(sign * around, 0.2) + np.quantile(sign * smooth[:, mask.pixels], 0.75)) / 2
    pixels = np.array([ndimage.binary_fill_holes(plane) for plane in sign * smooth >= level]) & mask.pixels
    return Mask((planes.start, *mask.start), pixels)


def _parted(claims: list[_Claim], may_overlap: Callable[[int, int], bool]) -> list[Mask | None]:
    """A pixel goes to the object that holds it most firmly. The user's own outlines never yield."""
    masks = [Mask(mask.start, mask.pixels.copy()) for mask, _ in claims]
    extents = shapely.box(*np.reshape([mask.edges for mask in masks], (-1, 4)).T)
    pairs = shapely.STRtree(extents).query(extents)
    for one, other in compress(pairs.T.tolist(), pairs[0] < pairs[1]):
        ours, their_pixels = masks[other].within(masks[one].start, masks[one].pixels.shape)
        theirs, our_pixels = masks[one].within(masks[other].start, masks[other].pixels.shape)
        shared = our_pixels & their_pixels
        if may_overlap(one, other) or not shared.any():
            continue
        our_odds, their_odds = (
            np.broadcast_to(claims[row][1], masks[row].pixels.shape)[part]
            for row, part in ((one, ours), (other, theirs))
        )
        # An object that lies wholly within another would vanish, so it keeps its pixels.
        sizes = [masks[row].pixels.sum() for row in (one, other)]
        if shared.sum() > _WITHIN * min(sizes) and max(our_odds.max(), their_odds.max()) < np.inf:
            our_odds, their_odds = -sizes[0], -sizes[1]
        our_pixels[shared & (our_odds < their_odds)] = False
        their_pixels[shared & (our_odds >= their_odds) & (their_odds < np.inf)] = False
    return [Mask.of(mask.pixels, mask.start) for mask in masks]


def _bytes_of(masks: list[Mask | None]) -> int:
    return min(sum(300 + mask.pixels.size for mask in masks if mask) + 1000, _CACHED_BYTES)
