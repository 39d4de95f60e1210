"""The user's work, out to other tools' files and in from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, get_args

from napari_activeloc.boxes import Box, edges_of, overlapping_pairs
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.formats import FrameBoxes, Imported
from napari_activeloc.learning.predictions import Predictions
from napari_activeloc.project.classes import Classes
from napari_activeloc.store.project_store import ProjectStore

Treatment = Literal["partial", "complete", "predictions"]

DUPLICATE = 0.9
"""An imported box that overlaps one of its class by more than this is already there."""


def exported(store: ProjectStore, predictions: Predictions, with_predictions: bool) -> Iterator[FrameBoxes]:
    """Every frame that has something to say, in order."""
    for frame in sorted({*store.worked_frames(), *(predictions.frames() if with_predictions else [])}):
        work = store.work(frame)
        boxes, predicted = work.boxes, frozenset[str]()
        if with_predictions:
            boxes = boxes + predictions.boxes(frame)
            predicted = frozenset(
                [*predictions.scans(frame), *(box.label for box in work.imported_predictions)]
            )
        if boxes or work.checked or predicted:
            yield FrameBoxes(frame, boxes, work.checked, predicted - work.checked)


def take_in(
    store: ProjectStore, classes: Classes, found: Imported, treat_as: Treatment, progress: Progress
) -> None:
    """One edit: all of it, or nothing."""
    if treat_as not in get_args(Treatment):
        raise ActiveLocError(f"Imported boxes are one of {', '.join(get_args(Treatment))}, not {treat_as!r}.")
    annotations = store.annotations
    with store.history.edit("import boxes"):
        classes.ensure(found.classes)
        for done, (frame, boxes) in enumerate(sorted(found.boxes.items())):
            progress(done / len(found.boxes))
            id = store.frame_index.register(frame)
            work = annotations.work(id)
            if treat_as == "predictions":
                boxes = [replace(box, origin="predicted") for box in boxes]
            predicted = [box for box in boxes if box.origin == "predicted"]
            boxes = _not_among([box for box in boxes if box.origin != "predicted"], work.boxes)
            boxes += _not_among(predicted, work.boxes + work.imported_predictions)
            annotations.add_boxes(
                id, [replace(box, id=n) for n, box in enumerate(boxes, annotations.new_box_id())]
            )
            if treat_as == "complete" and frame not in found.drafts:
                annotations.set_checked(id, work.checked | set(found.classes or classes.names))


def _not_among(boxes: list[Box], present: list[Box]) -> list[Box]:
    if not present:
        return boxes
    new, old, _ = overlapping_pairs(edges_of(boxes), edges_of(present), DUPLICATE)
    repeated = {
        n for n, o in zip(new.tolist(), old.tolist(), strict=True) if boxes[n].label == present[o].label
    }
    return [box for n, box in enumerate(boxes) if n not in repeated]
