"""From marks to a detector's lessons, and one learning step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from napari_activeloc.boxes import as_edges, intersection, sizes_of
from napari_activeloc.core.compute import single_threaded_blas
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import whole_pixels
from napari_activeloc.detectors import Lesson, detector_class
from napari_activeloc.inference.model import Model
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.inference.preparation import FramePixels, Preparation, Window
from napari_activeloc.inference.tiling import Tiling
from napari_activeloc.learning.marks import Marks, MarksByPart
from napari_activeloc.learning.query import evenly
from napari_activeloc.store.project_store import ProjectStore

_BRIGHTNESS_SAMPLES = 12
"""The most frames of one step whose brightness is measured."""


class StepFitter:
    """Makes the next model of one detector. Marks on frames that cannot be read are passed over."""

    def __init__(self, store: ProjectStore, predictor: Predictor, detector_name: str) -> None:
        self._store = store
        self._predictor = predictor
        self._detector_name = detector_name
        self._settings = store.settings
        self._geometry: dict[tuple[int, float, float | None], tuple[float, tuple[int, int]]] = {}

    def fit(
        self, model: Model | None, taught: MarksByPart, batch: Sequence[Marks], progress: Progress
    ) -> Model | None:
        """The model of `taught` after `batch`, still under its old tag. None while there is no object."""
        is_new = model is None
        if is_new:  # frames without an object have waited for the first that has one
            batch = list((taught | {each.part: each for each in batch}).values())
            taught = {}
        batch = self._readable(batch)
        with_objects = [each for each in batch if each.objects]
        if model is None:
            if not with_objects:
                return None
            model = self._blank_model(with_objects[0])
        model = self._adapted_to(model, with_objects)

        lessons = self._lessons(model, batch)
        if is_new and not any(len(lesson.objects) for lesson in lessons):
            return None
        keys = {lesson.key for lesson in lessons}
        parts = {each.part for each in batch}
        replaced = self._lessons(model, [taught[each.part] for each in batch if each.part in taught])
        lessons += [_emptied(lesson) for lesson in replaced if lesson.key not in keys]
        earlier = self._lessons(model, self._readable(taught[part] for part in taught if part not in parts))
        if not lessons:
            return model
        with single_threaded_blas:
            return replace(model, detector=model.detector.learn(lessons, earlier, progress))

    def _blank_model(self, first: Marks) -> Model:
        settings = self._settings.detector_settings(self._detector_name)
        detector = detector_class(self._detector_name)(settings, self._settings.seed)
        with self._pixels(first.frame_id) as pixels:
            preparation = pixels.first_preparation(as_edges(first.objects))
        return Model("", self._detector_name, detector, preparation, Tiling(0), ())

    def _adapted_to(self, model: Model, with_objects: Sequence[Marks]) -> Model:
        """With the size and the brightness of these objects taken into account."""
        preparation = model.preparation
        for marks in evenly(with_objects, _BRIGHTNESS_SAMPLES):
            with self._pixels(marks.frame_id) as pixels:
                preparation = pixels.with_brightness_sample(
                    preparation, as_edges(marks.objects), marks.region
                )
        largest = model.tiling.largest
        for marks in with_objects:
            zoom, _ = self._zoom_and_size(marks.frame_id, preparation)
            largest = max(largest, zoom * float(sizes_of(as_edges(marks.objects)).max()))
        return replace(model, preparation=preparation, tiling=Tiling(largest))

    def _lessons(self, model: Model, batch: Iterable[Marks]) -> list[Lesson]:
        return [lesson for marks in batch if marks.teaches for lesson in self._lessons_of(model, marks)]

    def _lessons_of(self, model: Model, marks: Marks) -> list[Lesson]:
        """A region is taught as an image of its own, since what lies around it is unknown."""
        zoom, size = self._zoom_and_size(marks.frame_id, model.preparation)
        key = str(marks.frame_id)
        left, top, right, bottom = 0, 0, *size
        if marks.region is not None:
            key += f" {list(marks.region)}"
            left, top, right, bottom = whole_pixels(
                tuple(np.minimum(zoom * np.array(marks.region), 2 * size))
            )
            if right <= left or bottom <= top:
                return []
        whole = (0, 0, right - left, bottom - top)

        def placed(rows: tuple) -> np.ndarray:
            edges = zoom * as_edges(rows) - [left, top, left, top]
            return edges[intersection(edges, as_edges(whole))[:, 0] > 0]

        def read(window: Window) -> np.ndarray:
            moved = window[0] + left, window[1] + top, window[2] + left, window[3] + top
            with self._pixels(marks.frame_id) as pixels:
                image = pixels.prepared(model.preparation, moved)
            return _blanked_outside_area(image, np.array(moved) / zoom, marks)

        boxes = placed(marks.objects), placed(marks.unsure), placed(marks.rejected)
        lesson = Lesson(key, partial(read, whole), *boxes, marks.complete)
        return model.tiling.lessons(lesson, read, whole[2:])

    def _zoom_and_size(self, frame_id: int, preparation: Preparation) -> tuple[float, tuple[int, int]]:
        """Kept, or every step would read the header of every earlier frame."""
        key = frame_id, preparation.zoom, preparation.pixel_um
        if key not in self._geometry:
            with self._pixels(frame_id) as pixels:
                self._geometry[key] = pixels.zoom(preparation), pixels.prepared_size(preparation)
        return self._geometry[key]

    def _readable(self, batch: Iterable[Marks]) -> list[Marks]:
        return [each for each in batch if self._store.readable_frame(each.frame_id) is not None]

    @contextmanager
    def _pixels(self, frame_id: int) -> Iterator[FramePixels]:
        frame = self._store.frame_index.number(frame_id)
        assert frame is not None
        with self._store.noting_unreadable(frame):
            yield self._predictor.pixels(frame)


def _blanked_outside_area(image: np.ndarray, window: np.ndarray, marks: Marks) -> np.ndarray:
    """Objects there are not boxed, and would pass for background. The window is in the frame's pixels."""
    if not marks.area.is_limited:
        return image
    height, width = image.shape[:2]
    is_shown = marks.area.mask(tuple(window), (width, height)).copy()
    colour = np.median(image[is_shown] if is_shown.any() else image[0], axis=0)
    objects = (as_edges(marks.objects) - np.tile(window[:2], 2)) * width / (window[2] - window[0])
    for x_min, y_min, x_max, y_max in objects.round().clip(0).astype(int):
        is_shown[y_min:y_max, x_min:x_max] = True
    return np.where(is_shown[..., None], image, colour.astype(image.dtype))


def _emptied(lesson: Lesson) -> Lesson:
    """A lesson that takes back all that this one said."""
    nothing = as_edges([])
    return replace(lesson, objects=nothing, unsure=nothing, rejected=nothing, complete=False)
