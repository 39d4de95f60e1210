"""The window on a lazy slide of 100,000 × 100,000 pixels: first proposals, and panning among a million boxes.

    xvfb-run python benchmarks/slide_window.py [SCREENSHOT_FOLDER]

The pixels repeat one generated patch, so that reading them costs about as little as from a file. The million
boxes are random, and are stored as a scan stores them.
"""

import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from common import peak_gb, row

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from user import User

from napari_activeloc.boxes import Detections, boxes_around
from napari_activeloc.sample import SyntheticSlide

SIDE = 100_000
PATCH_SIDE = 2048
VIEW = (20 * PATCH_SIDE, 20 * PATCH_SIDE, 20 * PATCH_SIDE + 1024, 20 * PATCH_SIDE + 768)


class Repeated:
    """One level of the pyramid."""

    def __init__(self, patch, factor):
        self.patch = np.ascontiguousarray(patch[::factor, ::factor])
        self.shape = (SIDE // factor, SIDE // factor, 3)
        self.dtype = patch.dtype
        self.ndim = 3
        self.size = int(np.prod(self.shape))

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        rows, columns, channels = (*index, *[slice(None)] * (3 - len(index)))
        rows, columns = (np.arange(self.shape[0])[part] % len(self.patch) for part in (rows, columns))
        return self.patch.take(rows, 0).take(columns, -2)[..., channels]

    def __array__(self, dtype=None, copy=None):
        return self[:]


def random_tiles(models, frame, tasks, while_waiting):
    rng = np.random.default_rng(0)
    for task in tasks:
        count = rng.poisson(1_000_000 / len(tasks))
        points = rng.uniform(task.core[:2], task.core[2:], (count, 2))
        yield task, Detections(boxes_around(points, np.array([24.0, 24.0])), np.full(count, 0.99))


def pan(user, title, width):
    """The main thread's time for each small step of a drag, and to catch up when the drag rests."""
    x, y = VIEW[:2]
    user.view.adapter.fit((x - width / 2, y - width / 2, x + width / 2, y + width / 2))
    user.pause(200)
    object_map = user.controller.object_map
    user.wait(
        lambda: not user.state.is_zoomed_out or (object_map.objects and len(object_map.objects.points) > 3)
    )
    user.pause(500)
    steps = []
    for step in range(1, 11):
        started = time.thread_time()
        user.view.adapter.centre_on(x + step * width / 30, y)
        user.pause(1)
        steps.append(time.thread_time() - started)
    started = time.thread_time()
    user.pause(300)
    user.wait(lambda: user.view.layers.up_to_date)
    row(title, f"{1000 * np.median(steps):.0f} ms a step", f"{time.thread_time() - started:.2f} s at rest")


def main(folder, screenshots):
    def shoot(name):
        if screenshots:
            user.viewer.screenshot(f"{screenshots[0]}/{name}.png", canvas_only=False, flash=False)

    sample = SyntheticSlide((PATCH_SIDE, PATCH_SIDE), mitotic_share=0.02)
    patch = sample.read()
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    viewer.add_image([Repeated(patch, 4**n) for n in range(4)], multiscale=True, contrast_limits=(0, 255))
    user = User(viewer)
    user.settle()
    user.opener.use_new_file(Path(folder) / "slide.activeloc")
    user.opener.change_settings(detector="hough", query="spaced")
    user.start()
    user.view.adapter.fit(VIEW)
    user.settle()
    for box in sample.boxes((0, 0, 1024, 768))[:3]:
        user.wait(lambda: user.state.has_proposals)
        started = time.perf_counter()
        user.drag(*np.add(box.edges, VIEW[0]))
    user.wait(lambda: user.state.proposals)
    row("first proposals", f"{time.perf_counter() - started:.1f} s", f"{peak_gb():.2f} GB")
    user.press("X")
    user.confirm()
    user.controller.show_review(None)
    user.controller.frame_review.cancel_learning()
    user.project.predict(scan_tiles=random_tiles)
    for title, width in (("boxes", 1200), ("points", 5000), ("density", 60_000)):
        pan(user, title, width)
        shoot(title)
    row("stored boxes", len(user.controller.object_map.objects.points), f"{peak_gb():.2f} GB")
    user.leave()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, sys.argv[1:])
