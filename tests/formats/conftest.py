from contextlib import ExitStack

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_activeloc import Box, Layout, formats
from napari_activeloc.images import open_frames


@pytest.fixture
def stills(tmp_path):
    """Opens a folder of blank pictures, 200 wide and 100 high."""

    def stills(*names, folder="pictures", **layout):
        for shade, name in enumerate(names):
            (path := tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (200, 100), shade).save(path)
        return open_frames(tmp_path / folder, Layout(**layout))

    return stills


@pytest.fixture
def stack(tmp_path):
    """Opens an ImageJ stack with these axes before y and x: 0.5 µm a pixel, and 2 µm a plane."""

    def stack(stored, *sizes, name="stack.tif", **layout):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pixels = np.zeros((*sizes, 100, 200), np.uint8)
        about = {"axes": f"{stored}YX", "unit": "um", "spacing": 2}
        tifffile.imwrite(tmp_path / name, pixels, imagej=True, resolution=(2, 2), metadata=about)
        return opened.enter_context(open_frames(tmp_path / name, Layout(**layout)))

    with ExitStack() as opened:
        yield stack


@pytest.fixture
def read(tmp_path):
    """Saves a text, and reads it as annotations."""

    def read(frames, name, text, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return formats.read(tmp_path / name, frames, **options)

    return read


@pytest.fixture
def tracks_compared(monkeypatch):
    """Boxes are equal whatever their tracks, but here a wrong track must fail a comparison."""
    equal = Box.__eq__
    monkeypatch.setattr(Box, "__eq__", lambda a, b: equal(a, b) is True and a.track == b.track)


@pytest.fixture
def write(tmp_path):
    """Exports boxes, given by frame, as checked frames."""

    def write(frames, format, boxes, name=None, **options):
        classes = sorted({box.label for some in boxes.values() for box in some})
        checked = [formats.FrameBoxes(frame, boxes[frame], frozenset(classes)) for frame in sorted(boxes)]
        path = tmp_path / (name or f"out-{format}{formats.FORMATS[format].suffix}")
        return formats.write(path, format, frames, classes, checked, **options)

    return write
