"""A row of crops that shows a track or an event at a glance. It is cut in the background."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from napari_activeloc.boxes import Box, Edges, edges_of
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images.crops import as_picture
from napari_activeloc.measure.events import Event, time_of
from napari_activeloc.project import Project
from napari_activeloc.tracking.view import TrackView

SIDE = 64
"""Of a crop, in screen pixels."""
LENGTH = 10
_AROUND = 2
"""Frames shown before an event and after it."""
_CONTEXT = 1.5
"""A crop's side, in the longer sides of what it shows."""


class Shot(NamedTuple):
    """What one crop is to show."""

    frame: int
    subject: Edges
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
    return [Shot(frame, box.edges, [box]) for frame, box in pairs]


def shots_of_event(project: Project, event: Event) -> list[Shot]:
    """From before it starts until after it ends, all of one place, so that the changes stand out."""
    sequence = project.frames.sequence(event.first_frame)
    start = max(sequence.index(event.first_frame) - _AROUND, 0)
    frames = sequence[start : time_of(project.frames, event.last_frame) + _AROUND + 1]
    edges = edges_of(box for _, box in event.sightings)
    subject = (*edges[:, :2].min(0).tolist(), *edges[:, 2:].max(0).tolist())
    chosen = [frames[index] for index in _spread(len(frames))]
    return [Shot(frame, subject, [box for at, box in event.sightings if at == frame]) for frame in chosen]


def cut_stills(project: Project, shots: Sequence[Shot], progress: Progress) -> list[Still]:
    """A frame that cannot be read is left out."""
    stills = []
    for done, shot in enumerate(shots):
        progress(done / len(shots))
        with suppress(UnreadableImageError):
            stills.append(Still(shot.frame, _picture(project, shot)))
    return stills


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, LENGTH)).round().astype(int)


def _picture(project: Project, shot: Shot) -> Image.Image:
    x_min, y_min, x_max, y_max = shot.subject
    side = round(_CONTEXT * max(x_max - x_min, y_max - y_min, 8))
    left = round((x_min + x_max - side) / 2)
    top = round((y_min + y_max - side) / 2)
    pixels = project.image(shot.frame, (left, top, left + side, top + side))
    square = Image.new("RGB", (side, side))
    flat = pixels.max(0) if project.frames.layout.z == "volume" else pixels
    square.paste(as_picture(flat), (max(-left, 0), max(-top, 0)))
    square = square.resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    for edges in (edges_of(shot.boxes) - [left, top, left, top]) * SIDE / side:
        ImageDraw.Draw(square).rectangle(edges.tolist(), outline="yellow")
    return square
