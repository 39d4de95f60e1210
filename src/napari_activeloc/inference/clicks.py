"""The boxes that a click may mean."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from napari_activeloc.boxes import Box, as_edges, bounds_of
from napari_activeloc.core.compute import single_threaded_blas
from napari_activeloc.core.work import FrameWork
from napari_activeloc.inference.click_outline import boxes_around_click
from napari_activeloc.inference.extents import find_extents
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.predictor import in_frame_pixels
from napari_activeloc.inference.preparation import FramePixels
from napari_activeloc.inference.proposals import unanswered
from napari_activeloc.inference.stacks import clicked_slab


def boxes_at(
    models: ModelSet,
    pixels: FramePixels,
    work: FrameWork,
    x: float,
    y: float,
    label: str | None,
    plane: int | None,
) -> list[Box]:
    """Boxes of one class, or of any, that contain the point. Those already dealt with come last."""
    work = work._replace(checked=frozenset(), regions={})
    labels = list(models.models) if label is None else [label]
    offers: list[tuple[bool, Box]] = []
    for name in labels:
        model = models.models[name].leader
        zoom = pixels.zoom(model.preparation)
        taken = bounds_of(box for box in work.boxes if box.label == name)
        slab = None if pixels.planes is None else clicked_slab(model, pixels, x, y, plane, taken)
        read = partial(pixels.prepared, model.preparation, planes=slab)
        size = pixels.prepared_size(model.preparation)
        with single_threaded_blas:
            found = model.tiling.boxes_at(model.detector, read, size, x * zoom, y * zoom)
        found = in_frame_pixels(found, zoom, pixels.size)
        if slab is not None:
            seen_in = slab[len(slab) // 2] if plane is None else plane
            z_extents = find_extents(pixels, found.edges, seen_in, model.preparation, taken)
            found = replace(found, z_extents=z_extents)
        answered = ~unanswered(found.bounds, name, work, models.overlapping_classes)
        offers += zip(answered.tolist(), found.boxes(name), strict=True)
    if len(labels) > 1:
        offers.sort(key=lambda offer: -(offer[1].score or 0))
    return [box for _, box in sorted(offers, key=lambda offer: offer[0])]


def boxes_without_model(pixels: FramePixels, x: float, y: float, label: str, plane: int | None) -> list[Box]:
    """Boxes around what stands out at the point. They have no scores, and no z extents."""
    preparation = pixels.first_preparation(as_edges([x, y, x + 1, y + 1]))
    planes = None if plane is None else range(plane, plane + 1)
    found = boxes_around_click(partial(pixels.prepared, preparation, planes=planes), pixels.size, x, y)
    return [replace(box, score=None) for box in found.boxes(label)]
