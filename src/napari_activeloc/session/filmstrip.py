"""A row of crops that shows a track or an event at a glance. It is cut in the background."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from napari_activeloc.boxes import Box, bounds_of, box_of_bounds, edges_of, sizes_of
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images.crops import Crop, read_crops
from napari_activeloc.measure.events import Event, time_of
from napari_activeloc.project import Project
from napari_activeloc.tracking.view import TrackView

SIDE = 64
"""Of a crop, in screen pixels."""
LENGTH = 10
_BEFORE, _AFTER = 1, 2
"""Frames shown before an event and after it."""
_EVENT_MARGIN = 0.35
"""Of an event's size, on each side of it. With a crop's own surroundings, that shows the daughters apart."""


class Shot(NamedTuple):
    """What one crop is to show."""

    frame: int
    subject: Box
    boxes: list[Box]
    """Those to outline."""


class Still(NamedTuple):
    """One crop of a filmstrip."""

    frame: int
    picture: Image.Image


def shots_of_track(view: TrackView, track: int) -> list[Shot]:
    rows = view.rows_of(track)
    rows = rows[_spread(len(rows))]
    pairs = zip(view.frames_of(rows).tolist(), view.boxes_of(rows), strict=True)
    return [Shot(frame, box, [box]) for frame, box in pairs]


def shots_of_event(project: Project, event: Event, length: int = LENGTH) -> list[Shot]:
    """From before it starts until after it ends, all of one place, so that the changes stand out."""
    sequence = project.frames.sequence(event.first_frame)
    start = max(sequence.index(event.first_frame) - _BEFORE, 0)
    frames = sequence[start : time_of(project.frames, event.last_frame) + _AFTER + 1]
    bounds = bounds_of(box for _, box in event.sightings)
    margin = _EVENT_MARGIN * sizes_of(bounds[:, :4]).max()
    extents = [bounds[:, 4].min(), bounds[:, 5].max()] if bounds.shape[1] > 4 else []
    around = [*bounds[:, :2].min(0) - margin, *bounds[:, 2:4].max(0) + margin, *extents]
    subject = box_of_bounds(around, event.label, None)
    chosen = [frames[index] for index in _spread(len(frames), length)]
    return [Shot(frame, subject, [box for at, box in event.sightings if at == frame]) for frame in chosen]


def cut_stills(project: Project, shots: Sequence[Shot], progress: Progress, side: int = SIDE) -> list[Still]:
    """Shots of one place have one contrast. Those with a frame that cannot be read are left out."""
    stills: list[Still] = []
    for subject, group in groupby(shots, attrgetter("subject")):
        progress(len(stills) / len(shots))
        together = list(group)
        with suppress(UnreadableImageError):
            crops = read_crops(project.frames, [shot.frame for shot in together], subject, side)
            stills += [
                Still(shot.frame, _marked(crop, shot)) for shot, crop in zip(together, crops, strict=True)
            ]
    return stills


def as_strip(stills: Sequence[Still]) -> Image.Image:
    """Side by side, as a figure."""
    side = max((still.picture.width for still in stills), default=1)
    pitch = side + side // 32
    strip = Image.new("RGB", (max(len(stills) * pitch - side // 32, 1), side), "white")
    for place, still in enumerate(stills):
        strip.paste(still.picture, (place * pitch, 0))
    return strip


def _spread(count: int, length: int = LENGTH) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, length)).round().astype(int)


def _marked(crop: Crop, shot: Shot) -> Image.Image:
    zoom = (crop.edges[2] - crop.edges[0]) / shot.subject.width
    picture = crop.picture.copy()
    for edges in (edges_of(shot.boxes) - shot.subject.edges[:2] * 2) * zoom + crop.edges[:2] * 2:
        ImageDraw.Draw(picture).rectangle(edges.tolist(), outline="yellow")
    return picture
