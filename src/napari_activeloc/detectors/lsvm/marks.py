"""The user's boxes as examples: finding the latent component, side, place and part shifts of each."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import SAME_OBJECT, clipped, iou
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.lsvm.box_prediction import offsets_to
from napari_activeloc.detectors.lsvm.layout import CONTEXT, Layout
from napari_activeloc.detectors.lsvm.model import Model, Windows, best, with_parts
from napari_activeloc.detectors.lsvm.pyramid import Pyramid, build_pyramid, cell_size, step_of
from napari_activeloc.detectors.lsvm.svm import products

_ENOUGH_OVERLAP = 0.7
_SURROUNDINGS = CONTEXT + 4
"""Cells around a box that its windows and their parts can reach."""
_TRIED_WITH_PARTS = 5
COPIES = 3


def number_of(name: bytes) -> int:
    """A number that stands for a lesson or a box."""
    return int.from_bytes(hashlib.sha256(name).digest()[:7]) + 1


@dataclass(frozen=True)
class Mark:
    """An object or a rejected window, with the features around it and the windows that could be it."""

    label: int
    lesson: int
    tag: int
    box: np.ndarray
    """(1, 4), inside the image."""
    image_size: tuple[int, int]
    pyramid: Pyramid
    overlap: float
    """That of the window which fits the box best."""
    places: list[np.ndarray]
    """For each component, the places that fit well enough, best first."""
    nearest: int
    """The component whose shape fits best."""

    def fits(self, edges: np.ndarray) -> np.ndarray:
        return iou(clipped(edges, *self.image_size), self.box)[:, 0] >= _needed(self.overlap)


class Placed(NamedTuple):
    mark: Mark
    component: int
    rows: np.ndarray
    offsets: np.ndarray


def _needed(best_overlap: float) -> float:
    return min(_ENOUGH_OVERLAP, 0.9 * best_overlap)


def mark_of(model: Model, lesson: Lesson, image: np.ndarray, edges: np.ndarray, label: int) -> Mark | None:
    """None for a box that is outside the image, or a rejected one that is as good as an object's."""
    size = image.shape[1], image.shape[0]
    box = clipped(edges[None], *size)
    if (box[0, 2:] <= box[0, :2]).any():
        return None
    layouts = [component.layout for component in model.components]
    pyramid = _pyramid_around(image, box[0], layouts, model.steps)
    places = [_places_near(layout, pyramid, box[0]) for layout in layouts]
    windows = [layout.edges(pyramid, some) for layout, some in zip(layouts, places, strict=True)]
    overlaps = [iou(clipped(some, *size), box)[:, 0] for some in windows]
    overlap = max(some.max() for some in overlaps)
    # Cut by the border, every shape fits. So shapes are compared on the whole window.
    whole = [iou(some, box)[:, 0] for some in windows]
    for index, some in enumerate(windows):
        good = overlaps[index] >= _needed(overlap)
        if label < 0:
            good &= iou(some, lesson.objects).max(1, initial=0) < SAME_OBJECT
        whole[index] = whole[index][good]
        places[index] = places[index][good][np.argsort(-whole[index], kind="stable")]
    if not any(map(len, places)):
        return None
    key = lesson.key.encode(errors="replace")
    nearest = int(np.argmax([some.max(initial=-1) for some in whole]))
    tag = number_of(key + edges.astype("<f8").tobytes())
    return Mark(label, number_of(key), tag, box, size, pyramid, overlap, places, nearest)


def _pyramid_around(image: np.ndarray, box: np.ndarray, layouts: list[Layout], steps: range) -> Pyramid:
    cells = np.mean([np.prod(layout.box) for layout in layouts])
    step = round(float(step_of(np.sqrt((box[2:] - box[:2]).prod() / cells))))
    step = min(max(step, steps[0]), steps[-1])
    # An object that the border cuts is larger than its box.
    cut = (box[:2] < 2).any() or (box[2:] > np.array(image.shape[1::-1]) - 2).any()
    near = range(max(step - 2, steps[0]), step + (5 if cut else 3))
    room = _SURROUNDINGS * cell_size(step + 1)
    left, top = np.maximum(np.round(box[:2] - room), 0).astype(int)
    right, bottom = np.round(box[2:] + room).astype(int)
    return build_pyramid(image[top:bottom, left:right], near, (left, top))


def _places_near(layout: Layout, pyramid: Pyramid, box: np.ndarray) -> np.ndarray:
    """At each level, the places within two cells of being centred on the box."""
    centre = ((box[:2] + box[2:]) / 2 - pyramid.corners) / cell_size(pyramid.steps)[:, None]
    corners = np.round(centre[:, ::-1] - np.divide(layout.shape, 2)).astype(np.int64)
    around = np.mgrid[0:1, -2:3, -2:3].reshape(3, -1).T
    return (np.column_stack([np.arange(len(corners)), corners])[:, None] + around).reshape(-1, 3)


def placed_at(model: Model, mark: Mark, groups: list[Windows]) -> Placed:
    """The examples for windows of one component."""
    layout, groups = model.components[groups[0].component].layout, [g for g in groups if len(g.places)]
    rows = np.vstack([group.rows(layout, mark.pyramid) for group in groups])
    offsets = [offsets_to(mark.box, layout.edges(mark.pyramid, g.places), g.mirrored) for g in groups]
    return Placed(mark, groups[0].component, rows, np.vstack(offsets))


def fitted(model: Model, mark: Mark, sides: tuple[bool, ...], count: int = COPIES) -> Placed:
    """The mark at the windows that overlap it most, whatever they score."""
    places = mark.places[mark.nearest][:count]
    return placed_at(model, mark, [Windows.of_roots(mark.nearest, s, places, places[:, 0]) for s in sides])


def relabelled(model: Model, mark: Mark) -> Placed:
    """The mark at the windows that score best, all of one component."""
    groups = []
    for index, component in enumerate(model.components):
        layout, places = component.layout, mark.places[index]
        if len(places):
            weights = component.stages[0].without(mark.tag, layout.penalty(layout.root_size))
            rows = layout.rows(mark.pyramid, places, mirrored=False)
            groups.append(Windows.of_roots(index, False, places, products(rows, weights)))
            groups.append(Windows.of_roots(index, True, places, products(rows, layout.mirror(weights))))
    if len(model.components[0].stages) > 1:
        groups = [_with_parts(model, mark, g) for g in best(groups, _TRIED_WITH_PARTS) if len(g.places)]
    winner = max(groups, key=lambda group: group.scores.max())
    return placed_at(model, mark, best([g for g in groups if g.component == winner.component], COPIES))


def _with_parts(model: Model, mark: Mark, windows: Windows) -> Windows:
    component = model.components[windows.component]
    weights = component.stages[1].without(mark.tag, component.layout.penalty(component.layout.size))
    moved = with_parts(component.layout, weights, mark.pyramid, windows, mark.fits)
    return moved.take(np.unique(moved.places @ [1 << 40, 1 << 20, 1], return_index=True)[1])
