"""From marks to a detector's lessons, and one learning step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from napari_activeloc.boxes import Bounds, as_bounds, as_edges, intersection, sizes_of, stack_bounds
from napari_activeloc.core.compute import single_threaded_blas
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import Window, whole_pixels
from napari_activeloc.detectors import Lesson, detector_class
from napari_activeloc.inference.depth_model import DepthModel
from napari_activeloc.inference.extents import find_extents, measure_extents
from napari_activeloc.inference.model import Model
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.inference.preparation import FramePixels, Preparation
from napari_activeloc.inference.tiling import Tiling
from napari_activeloc.learning.marks import Marks, MarksByPart
from napari_activeloc.learning.query import evenly
from napari_activeloc.learning.stack_lessons import stack_lessons
from napari_activeloc.store.project_store import ProjectStore

_BRIGHTNESS_SAMPLES = 12
"""The most frames of one step whose brightness is measured."""
_DEPTH_SAMPLES = 50
"""The most objects of one stack whose depth is measured."""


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
        keys = {(lesson.key, lesson.kind) for lesson in lessons}
        parts = {each.part for each in batch}
        replaced = self._lessons(model, [taught[each.part] for each in batch if each.part in taught])
        lessons += [_emptied(lesson) for lesson in replaced if (lesson.key, lesson.kind) not in keys]
        earlier = self._lessons(model, self._readable(taught[part] for part in taught if part not in parts))
        if not lessons:
            return model
        with single_threaded_blas:
            return replace(model, detector=model.detector.learn(lessons, earlier, progress))

    def _blank_model(self, first: Marks) -> Model:
        settings = self._settings.detector_settings(self._detector_name)
        detector = detector_class(self._detector_name)(settings, self._settings.seed)
        with self._pixels(first.frame_id) as pixels:
            preparation = pixels.first_preparation(as_bounds(first.objects))
        return Model("", self._detector_name, detector, preparation, Tiling(0), ())

    def _adapted_to(self, model: Model, with_objects: Sequence[Marks]) -> Model:
        """With the size, the depth and the brightness of these objects taken into account."""
        preparation = model.preparation
        for marks in evenly(with_objects, _BRIGHTNESS_SAMPLES):
            with self._pixels(marks.frame_id) as pixels:
                objects = _bounds_in(pixels, marks.objects)
                preparation = pixels.with_brightness_sample(preparation, objects, marks.region)
                if pixels.planes is not None:
                    preparation = _with_depth_samples(preparation, pixels, objects)
        largest = model.tiling.largest
        for marks in with_objects:
            zoom, _ = self._zoom_and_size(marks.frame_id, preparation)
            largest = max(largest, zoom * float(sizes_of(as_bounds(marks.objects)).max()))
        return replace(model, preparation=preparation, tiling=Tiling(largest))

    def _lessons(self, model: Model, batch: Iterable[Marks]) -> list[Lesson]:
        of_kinds = (each for marks in batch for each in marks.by_kind.items() if each[1].teaches)
        return [
            replace(lesson, kind=kind)
            for kind, marks in of_kinds
            for lesson in self._lessons_of(model, marks)
        ]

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

        def placed(bounds: np.ndarray) -> np.ndarray:
            bounds[:, :4] = zoom * bounds[:, :4] - [left, top, left, top]
            return bounds[intersection(bounds, as_edges(whole))[:, 0] > 0]

        def read(window: Window, planes: range | None = None) -> np.ndarray:
            moved = window[0] + left, window[1] + top, window[2] + left, window[3] + top
            with self._pixels(marks.frame_id) as pixels:
                image = pixels.prepared(model.preparation, moved, planes)
            return _blanked_outside_area(image, np.array(moved) / zoom, marks)

        def lesson(bounds_of_rows: Callable[[Sequence[Bounds]], np.ndarray]) -> Lesson:
            objects, unsure, rejected = (
                placed(bounds_of_rows(rows)) for rows in (marks.objects, marks.unsure, marks.rejected)
            )
            return Lesson(key, partial(read, whole), objects, unsure, rejected, marks.complete)

        if self._store.frames.layout.z != "volume":
            return model.tiling.lessons(lesson(_edges), read, whole[2:])
        with self._pixels(marks.frame_id) as pixels:
            slabs = pixels.depth_model(model.preparation).slabs(pixels.planes or 1)
            marked = lesson(partial(_bounds_in, pixels))
        return stack_lessons(marked, read, whole[2:], slabs, model.tiling.largest)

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


def _edges(rows: Sequence[Bounds]) -> np.ndarray:
    return as_edges([row[:4] for row in rows])


def _bounds_in(pixels: FramePixels, rows: Sequence[Bounds]) -> np.ndarray:
    """With z extents if the frame is a stack, and otherwise without. Stored boxes may be either way."""
    if pixels.planes is None:
        return _edges(rows)
    bounds = stack_bounds([as_bounds(rows), np.empty((0, 6))])
    is_flat = np.isnan(bounds[:, 4])
    if is_flat.any():
        bounds[is_flat, 4:] = find_extents(pixels, bounds[is_flat, :4], None, None, bounds[~is_flat])
    return bounds


def _with_depth_samples(preparation: Preparation, pixels: FramePixels, objects: np.ndarray) -> Preparation:
    depth = preparation.depth or DepthModel.for_objects(objects, pixels.z_step_um)
    objects = objects[evenly(range(len(objects)), _DEPTH_SAMPLES)]
    measured = measure_extents(
        pixels, objects[:, :4], objects[:, 4:].mean(1), depth.at_step(pixels.z_step_um)
    )
    prepared = np.hstack([pixels.zoom(preparation) * objects[:, :4], objects[:, 4:]])
    return replace(preparation, depth=depth.with_samples(prepared, measured, pixels.z_step_um))


def _blanked_outside_area(image: np.ndarray, window: np.ndarray, marks: Marks) -> np.ndarray:
    """Objects there are not boxed, and would pass for background. The window is in the frame's pixels."""
    if not marks.area.is_limited:
        return image
    height, width = image.shape[:2]
    is_shown = marks.area.mask(tuple(window), (width, height)).copy()
    colour = np.median(image[is_shown] if is_shown.any() else image[0], axis=0)
    objects = (_edges(marks.objects) - np.tile(window[:2], 2)) * width / (window[2] - window[0])
    for x_min, y_min, x_max, y_max in objects.round().clip(0).astype(int):
        is_shown[y_min:y_max, x_min:x_max] = True
    return np.where(is_shown[..., None], image, colour.astype(image.dtype))


def _emptied(lesson: Lesson) -> Lesson:
    """A lesson that takes back all that this one said."""
    nothing = as_edges([])
    return replace(lesson, objects=nothing, unsure=nothing, rejected=nothing, complete=False)
