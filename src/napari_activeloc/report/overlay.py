"""A frame or a sequence with its boxes drawn on, for a talk."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import av
import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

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


EXTRAS = {"boxes": "Boxes", "counts": "Counts", "time": "Time", "scale": "Scale bar"}
"""What can be drawn on the image, with its title."""


def save_overlay(
    project: Project,
    path: str | os.PathLike[str],
    frame: int = 0,
    progress: Progress = silent,
    extras: Collection[str] = tuple(EXTRAS),
) -> None:
    """A .png of the frame, or an .mp4 of its sequence. It shows the user's boxes and stored predictions."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".mp4"):
        raise ActiveLocError(f"An overlay's name ends in .png or .mp4, unlike {path}.")
    first = overlay(project, frame, portion(progress, 0, 0), extras)
    with atomic_file(path) as temporary:
        if suffix == ".png":
            about = PngImagePlugin.PngInfo()
            about.add_text("Software", SOFTWARE)
            first.save(temporary, pnginfo=about)
        else:
            _write_movie(project, project.frames.sequence(frame), first.size, temporary, progress, extras)


def overlay(project: Project, frame: int, progress: Progress, extras: Collection[str]) -> Image.Image:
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
    line = max(round(max(picture.size) / 400), 1)
    colours = {each.name: each.colour for each in project.classes}
    for box in boxes if "boxes" in extras else ():
        draw.rectangle([zoom * edge for edge in box.edges], outline=colours[box.label], width=line)
    counts = Counter(box.label for box in boxes)
    captions = [(f"{label}: {counts[label]} boxed", colour) for label, colour in colours.items()]
    captions = captions if "counts" in extras else []
    if "time" in extras and info.time_s is not None:
        captions.append((_clock(info.time_s), "white"))
    text_size = max(picture.size) / 40
    font = ImageFont.truetype(findfont("DejaVu Sans"), text_size)  # Pillow's own lacks µ and accents
    for row, (words, colour) in enumerate(captions):
        corner = text_size / 2, text_size * (0.4 + 1.25 * row)
        draw.text(corner, words, colour, font=font, stroke_width=line + 1, stroke_fill="black")
    if "scale" in extras and info.pixel_um:
        _draw_scale_bar(picture, info.pixel_um[0] / zoom, font)
    return picture


def _clock(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest:02} s" if rest else f"{minutes} min"
    return f"{minutes // 60} h {minutes % 60:02} min"


def _draw_scale_bar(picture: Image.Image, pixel_um: float, font: ImageFont.FreeTypeFont) -> None:
    """A round length of at most a fifth of the picture, at its lower right."""
    text_size = font.size
    longest = picture.width * pixel_um / 5
    power = 10 ** np.floor(np.log10(longest))
    length = float(max(each * power for each in (1, 2, 5) if each * power <= longest))
    right, bottom = picture.width - text_size, picture.height - text_size
    left, top = right - length / pixel_um, bottom - text_size / 3
    words = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    draw = ImageDraw.Draw(picture)
    draw.rectangle([left, top, right, bottom], "white", "black")
    draw.text(((left + right) / 2, top - 2), words, "white", font, "md", stroke_width=2, stroke_fill="black")


def _write_movie(
    project: Project,
    sequence: range,
    size: tuple[int, int],
    path: Path,
    progress: Progress,
    extras: Collection[str],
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
                stream.encode(av.VideoFrame.from_image(overlay(project, frame, stage, extras).resize(size)))
            )
        container.mux(stream.encode())
