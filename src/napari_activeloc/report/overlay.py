"""A frame or a sequence with its boxes drawn on, for a talk."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent, step_of
from napari_activeloc.formats import atomic_file
from napari_activeloc.images.crops import as_picture
from napari_activeloc.project import Project
from napari_activeloc.report.plots import SOFTWARE

_SHORTEST_SIDE = 720
_LONGEST_SIDE = 3840
"""A picture's longer side is brought between these, so that thin lines and text show on a slide."""
_FRAMES_PER_SECOND = 10


def save_overlay(
    project: Project, path: str | os.PathLike[str], frame: int = 0, progress: Progress = silent
) -> None:
    """A .png of the frame, or an .mp4 of its sequence. It shows the user's boxes and stored predictions."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".mp4"):
        raise ActiveLocError(f"An overlay's name ends in .png or .mp4, unlike {path}.")
    first = overlay(project, frame, portion(progress, 0, 0))
    with atomic_file(path) as temporary:
        if suffix == ".png":
            about = PngImagePlugin.PngInfo()
            about.add_text("Software", SOFTWARE)
            first.save(temporary, pnginfo=about)
        else:
            _write_movie(project, project.frames.sequence(frame), first.size, temporary, progress)


def overlay(project: Project, frame: int, progress: Progress = silent) -> Image.Image:
    boxes = project.boxes(frame) + project.predicted(frame, progress=progress)
    info = project.frames.info(frame)
    longest = max(info.width, info.height)
    zoom = np.clip(longest, _SHORTEST_SIDE, _LONGEST_SIDE) / longest
    level = max(sum(each <= 1 / zoom for each in project.frames.downsamples(frame)) - 1, 0)
    image = project.frames.read(frame, level=level)
    picture = as_picture(image.max(0) if project.frames.layout.z == "volume" else image)
    # Video codecs need even sides.
    picture = picture.resize(
        (2 * max(round(zoom * info.width / 2), 1), 2 * max(round(zoom * info.height / 2), 1))
    )

    draw = ImageDraw.Draw(picture)
    line = max(round(max(picture.size) / 500), 1)
    colours = {each.name: each.colour for each in project.classes}
    for box in boxes:
        draw.rectangle([zoom * edge for edge in box.edges], outline=colours[box.label], width=line)
    counts = Counter(box.label for box in boxes)
    captions = [(f"{label}: {counts[label]} boxed", colour) for label, colour in colours.items()]
    if info.time_s is not None:
        captions.append((f"{info.time_s / 60:.1f} min", "white"))
    text_size = max(picture.size) / 40
    for row, (words, colour) in enumerate(captions):
        corner = text_size / 2, text_size * (0.4 + 1.25 * row)
        draw.text(corner, words, colour, font_size=text_size, stroke_width=line + 1, stroke_fill="black")
    return picture


def _write_movie(
    project: Project, sequence: range, size: tuple[int, int], path: Path, progress: Progress
) -> None:
    if len(sequence) < 2:
        raise ActiveLocError("This frame is not part of a time series. Save it as a .png.")
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", _FRAMES_PER_SECOND)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.pix_fmt = "yuv420p"
        for done, frame in enumerate(sequence):
            stage = step_of(progress, done, len(sequence))
            stage(0)
            container.mux(
                stream.encode(av.VideoFrame.from_image(overlay(project, frame, stage).resize(size)))
            )
        container.mux(stream.encode())
