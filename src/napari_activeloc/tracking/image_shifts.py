"""How far the whole picture moves between frames, as the stage drifts or jumps, or the camera turns."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from PIL import Image
from scipy import fft, ndimage

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.inference.predictor import is_slide
from napari_activeloc.store.project_store import ProjectStore

_SIDE = 320
"""Frames are compared at about this size. It gives a shift to a fraction of any object's width."""
_BAND = (1.0, 4.0)
"""In those pixels. Finer detail is noise, and coarser is the lighting, which does not move with the stage."""
_PEAK_RADIUS = 6
_CLEAR_PEAK = 2.0
"""The best shift must fit this many times better than any other. Objects that move apart give no such one."""
_BLOB = "image shifts"


class Spectrum:
    """A frame, ready to be compared."""

    def __init__(self, pixels: np.ndarray) -> None:
        """`pixels` are (y, x) or (y, x, channel)."""
        self.shape = pixels.shape[:2]
        self._factor = math.ceil(max(self.shape) / _SIDE)
        grey = np.nan_to_num(np.atleast_3d(pixels)[..., :3].mean(2, np.float32), posinf=0, neginf=0)
        small = np.asarray(Image.fromarray(grey).reduce(self._factor))
        detail = ndimage.gaussian_filter(small, _BAND[0]) - ndimage.gaussian_filter(small, _BAND[1])
        # Otherwise a few bright objects, and their own motion, would outweigh all the rest.
        detail = np.sign(detail) * np.sqrt(np.abs(detail))
        self._size = small.shape
        self._values = fft.rfft2(detail - detail.mean())

    def shift_since(self, earlier: Spectrum) -> tuple[float, float]:
        """(x, y) in the frame's pixels. It is zero where the two frames do not agree on any."""
        if earlier.shape != self.shape or min(self._size) <= 4 * _PEAK_RADIUS:
            return 0.0, 0.0
        fits = fft.irfft2(self._values * earlier._values.conj(), self._size)
        peak = np.array(np.unravel_index(fits.argmax(), self._size))
        if not peak.any():  # anything finer is more often the objects' own motion, and velocities follow it
            return 0.0, 0.0
        fits = np.roll(fits, (_PEAK_RADIUS - peak).tolist(), (0, 1))
        beside = slice(_PEAK_RADIUS - 1, _PEAK_RADIUS + 2)
        before, best, after = np.array([fits[beside, _PEAK_RADIUS], fits[_PEAK_RADIUS, beside]]).T
        fits[: 2 * _PEAK_RADIUS + 1, : 2 * _PEAK_RADIUS + 1] = 0
        curvature = before - 2 * best + after
        if best[0] <= _CLEAR_PEAK * fits.max() or not curvature.all():
            return 0.0, 0.0
        half = np.array(self._size) // 2
        y, x = ((peak + half) % self._size - half + (before - after) / (2 * curvature)) * self._factor
        return round(float(x), 1), round(float(y), 1)


class ImageShifts:
    """Each frame's shift since the one before. They are kept in the project's file, as each needs pixels."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self.revision = 0
        """Rises when more have been measured."""

    def offsets(self, sequence: range) -> np.ndarray:
        """(length, 2): how far the picture has moved by each time, as far as that has been measured."""
        stored = self._stored()
        shifts = [stored.get(self._key(frame), (0.0, 0.0)) for frame in sequence]
        return np.cumsum(shifts, 0, float)

    def measure_new(self, frames: Iterable[int], progress: Progress) -> None:
        """Of each of these frames that follows another of them."""
        store = self._store
        stored = self._stored()
        chosen = set(frames)
        sequences = {frame: store.frames.sequence(frame) for frame in chosen}
        pairs = [
            (frame - sequence.step, frame)
            for frame, sequence in sorted(sequences.items(), key=lambda each: (each[1].start, each[0]))
            if frame != sequence.start and frame - sequence.step in chosen and self._key(frame) not in stored
        ]
        latest: dict[int, Spectrum] = {}
        count_before = len(stored)
        try:
            for done, (earlier, frame) in enumerate(pairs):
                progress(done / len(pairs))
                with suppress(UnreadableImageError):
                    if not is_slide(store.frames, frame):
                        before = latest.get(earlier) or self._spectrum(earlier)
                        latest = {frame: self._spectrum(frame)}
                        stored[self._key(frame)] = latest[frame].shift_since(before)
        finally:
            if len(stored) > count_before:
                store.model_store.set_blob(_BLOB, json.dumps(stored).encode())
                self.revision += 1

    def _key(self, frame: int) -> str:
        """The ids of both frames, since which one comes before depends on the layout."""
        earlier = frame - self._store.frames.sequence(frame).step
        return f"{self._store.frame_index.id(earlier)} {self._store.frame_index.id(frame)}"

    def _stored(self) -> dict[str, tuple[float, float]]:
        """What is damaged is measured again."""
        with suppress(ValueError, TypeError, AttributeError):
            stored = json.loads(self._store.model_store.blob(_BLOB) or b"")
            if np.isfinite(np.reshape(list(stored.values()), (len(stored), 2))).all():
                return dict(stored)
        return {}

    def _spectrum(self, frame: int) -> Spectrum:
        frames = self._store.frames
        pixels = frames.read(frame)
        return Spectrum(pixels.max(0) if frames.layout.z == "volume" else pixels)
