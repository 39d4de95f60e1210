"""The user's work, out to other tools' files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from napari_activeloc import formats
from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.core.working_area import rectangles_within
from napari_activeloc.formats import FrameBoxes
from napari_activeloc.formats.common.records import NamedShape
from napari_activeloc.measure.lineage import Families
from napari_activeloc.measure.tracks import Tracks
from napari_activeloc.objects.outliner import Outliner
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.project.hotspots import Hotspots
from napari_activeloc.project.track_numbers import ExportNumbers
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.tracker import Tracker

_LINEAGE_FORMATS = ("csv", "geff", "ctc")
"""Those that name each daughter's mother."""


@dataclass(frozen=True)
class ProjectExporter:
    """Gathers what a format holds of a project: boxes, and maybe outlines, lineage and hotspots."""

    store: ProjectStore
    scanner: Scanner
    objects: Callable[[], ObjectView]
    outliner: Outliner
    tracker: Tracker
    tracks: Tracks
    hotspots: Hotspots

    def write(
        self,
        path: str | os.PathLike[str],
        format: str | None,
        predictions: bool,
        outlines: bool,
        progress: Progress,
        options: dict[str, Any],
    ) -> formats.Exported:
        """See `Project.export`."""
        entry = formats.format_for(path, format)
        if outlines and not entry.outlines:
            raise ActiveLocError(f"A {entry.title} export holds no outlines.")
        preparing = portion(progress, 0, 0)
        if predictions:
            self.scanner.renew(preparing)
        objects = self.objects()
        annotated = _frames_to_export(self.store, objects, predictions, entry.pictures)
        if outlines or entry.name in ("labels", "ctc"):
            self.outliner.learn(preparing)
            annotated = _with_outlines(annotated, self.outliner, objects, preparing)
        mothers: dict[tuple[int, int], int] = {}
        if entry.name in _LINEAGE_FORMATS:
            families = self.tracks.families(objects, predictions, preparing)
            annotated, mothers = _with_lineage(annotated, families, entry.name)
        numbers = ExportNumbers(self.store.frames, self.tracker, predictions)
        annotated, mothers = numbers.of_frames(annotated), numbers.of_mothers(mothers)
        colours = {each.name: each.colour for each in self.store.annotations.classes()}
        options = {"colours": colours, **options}
        if entry.name == "geojson":
            options["hotspots"] = list(_hotspots_to_export(self.hotspots))
        return formats.write(
            path, format, self.store.frames, list(colours), annotated, progress, mothers=mothers, **options
        )


def _frames_to_export(
    store: ProjectStore, objects: ObjectView, predictions: bool, as_pictures: bool
) -> Iterator[FrameBoxes]:
    """Every frame that has something to say, in order, without what lies outside its working area.

    A picture must not show objects that are left unboxed, so `as_pictures` it is cut to the working area.
    """
    labels = list(store.class_names().values())
    for frame in objects.frames() if predictions else store.worked_frames():
        work = store.work(frame)
        boxes = objects.own(frame, work)
        checked = work.checked
        regions = work.regions_checked_for(labels)
        predicted = set()
        if predictions:
            boxes += objects.proposals(frame)
            predicted = {box.label for box in work.imported_predictions}
            predicted.update(
                objects.scans.scanned_classes(frame) if objects.scans.is_predicted(frame) else []
            )
        # A guessed class is a prediction, though the box is the user's.
        if guessed := _guessed_ids(store, frame):
            unsettled = {box.label for box in boxes if box.id in guessed}
            boxes = [replace(box, origin="predicted") if box.id in guessed else box for box in boxes]
            boxes = [box for box in boxes if predictions or box.id not in guessed]
            predicted |= unsettled & checked if predictions else set()
            checked -= unsettled
            regions = [] if unsettled else regions
        predicted -= checked
        crop = None
        if as_pictures and work.area.is_limited:
            with store.skipping_unreadable(frame):
                whole = store.whole_frame(frame)
                if not work.area.fills(whole):
                    crop = rectangles_within(work.area.within(whole))
                    regions = [part for each in regions for part in rectangles_within(work.area.within(each))]
        if boxes or checked or regions or predicted:
            yield FrameBoxes(frame, boxes, checked, frozenset(predicted), tuple(regions), crop)


def _guessed_ids(store: ProjectStore, frame: int) -> set[int]:
    id = store.frame_index.id(frame)
    return set() if id is None else store.annotations.sorting.awaiting(id)


def _with_outlines(
    annotated: Iterable[FrameBoxes], outliner: Outliner, objects: ObjectView, progress: Progress
) -> Iterator[FrameBoxes]:
    """The boxes of an unreadable frame stay as they are."""
    for each in annotated:
        boxes = each.boxes
        with suppress(UnreadableImageError):
            masks = outliner.masks(objects, each.frame, objects.rows_of_boxes(each.frame, boxes), progress)
            boxes = [replace(box, outline=mask) for box, mask in zip(boxes, masks, strict=True)]
        yield replace(each, boxes=boxes)


def _with_lineage(
    annotated: Iterable[FrameBoxes], sequences: Iterable[Families], format: str
) -> tuple[Iterator[FrameBoxes], dict[tuple[int, int], int]]:
    """The frames, and the mothers as `formats.write` takes them.

    Only a table lets a track run through a division, so elsewhere a daughter with her mother's number gets
    another.
    """
    numbers: dict[tuple[int, int | None], int] = {}
    all_mothers: dict[tuple[int, int], int] = {}
    for families in sequences:
        mothers = families.mothers()
        if format != "csv":
            tracks, mothers = families.unbranched_tracks()
            for (frame, box), track in zip(families.sightings, tracks.tolist(), strict=True):
                if box.track not in (None, track):
                    numbers[frame, box.track] = track
        all_mothers |= {(families.sequence.start, daughter): mother for daughter, mother in mothers.items()}

    def renumbered(frame: int, box: Box) -> Box:
        return replace(box, track=numbers[frame, box.track]) if (frame, box.track) in numbers else box

    frames = (replace(each, boxes=[renumbered(each.frame, box) for box in each.boxes]) for each in annotated)
    return frames, all_mothers


def _hotspots_to_export(hotspots: Hotspots) -> Iterator[NamedShape]:
    for frame, label in hotspots.kept():
        each = hotspots.find(frame, label, wait=False)
        name = f"Hotspot: {each.count} {label} in {each.area_mm2:.3g} mm²"
        yield NamedShape(frame, name if each.checked else f"{name}, not yet checked", each.outline)
