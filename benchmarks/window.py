"""How the window responds in a real viewer. It needs a display.

python benchmarks/window.py frames DATA_SET      a user who spends 3 s on each frame
python benchmarks/window.py questions DATA_SET   one who answers a question every second
python benchmarks/window.py memory               1,000 frames in a row
"""

import gc
import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
import psutil
from common import DataSet, peak_gb, row
from qtpy.QtCore import QTimer

from napari_activeloc import Project
from napari_activeloc.boxes import edges_of, match
from napari_activeloc.session import seen
from napari_activeloc.session.editing import BoxChange

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from scenes import scenes
from user import User


class Stalls:
    """Gaps between the ticks of a 5 ms timer, drawing included."""

    def __init__(self):
        self.gaps = []
        self._last = time.perf_counter()
        self._timer = QTimer(interval=5)
        self._timer.timeout.connect(self._tick)
        self._timer.start()

    def _tick(self):
        now = time.perf_counter()
        self.gaps.append(now - self._last)
        self._last = now


def opened(project):
    project.close()
    user = User(napari.Viewer())
    user.viewer.window.resize(1366, 768)
    user.open(project.path)
    return user


def until_shown(user, key, is_there):
    started = time.perf_counter()
    user.press(key)
    user.wait(lambda: is_there() and user.state.has_proposals and user.view.layers.up_to_date)
    return time.perf_counter() - started


def frames(folder):
    data = DataSet(sys.argv[2])
    waits = []
    user = opened(Project.create(folder / "p", data.images, ordered=data.ordered, classes=data.labels))
    stalls = Stalls()
    for _ in range(16):
        frame = user.state.frame
        started = time.perf_counter()
        shown = list(user.state.proposals)
        objects = [box for box in data.truth[frame] if not box.unsure]
        user.pause(1000)
        wrong = [
            BoxChange(box, None)
            for box, true in zip(shown, match(edges_of(shown), edges_of(objects)), strict=True)
            if true < 0
        ]
        missed = [
            BoxChange(None, box)
            for box, kept in zip(objects, match(edges_of(objects), edges_of(shown)), strict=True)
            if kept < 0
        ]
        if wrong + missed:
            user.controller.editor.apply(wrong + missed)
        user.pause(round(1000 * max(3 - time.perf_counter() + started, 0)))
        user.wait(lambda: user.state.seen.is_seen)
        waits.append(until_shown(user, "Return", lambda frame=frame: user.state.frame != frame))
    row(
        "set", "confirm to next proposals: median", "longest", "longest stall", "stalls over 0.1 s", "peak GB"
    )
    row(
        data.name,
        float(np.median(waits)),
        max(waits),
        max(stalls.gaps),
        sum(gap > 0.1 for gap in stalls.gaps),
        peak_gb(),
    )
    user.leave()


def questions(folder):
    data = DataSet(sys.argv[2])
    waits = []
    project = Project.create(
        folder / "p", data.images, classes=data.labels, detector="lsvm", query="uncertain"
    )
    for frame in range(30):
        project.commit(frame, data.truth[frame])
    user = opened(project)
    stalls = Stalls()
    review = user.controller.crop_review
    for _ in range(35):
        user.wait(lambda: review.cards)
        asked = review.cards[0]
        right = match(edges_of([asked.box]), edges_of(data.truth[asked.frame]))[0] >= 0
        waits.append(
            until_shown(user, "Y" if right else "N", lambda asked=asked: review.cards not in ([], [asked]))
        )
        user.pause(1000)
    row("answer to next question: median", "longest", "longest stall")
    row(float(np.median(waits)), max(waits), max(stalls.gaps))
    user.leave()


def memory(folder):
    seen.GLANCE_S = 0  # nobody is looking
    images, truth = scenes(1001)
    project = Project.create(folder / "p", images, ordered=False, query="in-order")
    project.images.save_pixels()
    project.commit(0, truth[0])
    user = opened(project)
    row("frames", "MB")
    for done in range(1, 1001):
        frame = user.state.frame
        while user.project.state(frame) != "checked":
            user.confirm()
        if done % 200 == 0:
            user.settle()
            gc.collect()
            row(done, psutil.Process().memory_info().rss >> 20)
    user.leave()


with tempfile.TemporaryDirectory() as scratch:
    {"frames": frames, "questions": questions, "memory": memory}[sys.argv[1]](Path(scratch))
