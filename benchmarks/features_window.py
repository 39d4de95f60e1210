"""The cases of features.py in a real viewer. A time ends when the canvas has been painted."""

import time
from dataclasses import replace

import napari
import numpy as np
from scenes import scenes
from timing import FIELD, case, fields, note, note_seconds, size, taught, timed
from user import RIGHT, User

from napari_activeloc import Box, Project
from napari_activeloc.formats import Imported


def new_user():
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    return User(viewer)


def opened(project):
    project.close()
    user = new_user()
    user.open(project.path)
    return user


def until_painted(user, action, is_there):
    """The seconds from the action to the first painting at which its result is there."""
    painted = []

    def on_paint(event):
        if is_there() and user.view.layers.up_to_date:
            painted.append(time.perf_counter())

    user.painting.connect(on_paint, position="last")
    started = time.perf_counter()
    action()
    user.wait(lambda: painted)
    user.painting.disconnect(on_paint)
    return painted[0] - started


@case
def first_proposals(folder, scale):
    """Set NUMBA_CACHE_DIR to an empty folder to see the first launch after installing."""
    size(f"{50 * scale} frames")
    images, truth = fields(folder, [f"{number:06}" for number in range(50 * scale)], **FIELD)
    user = new_user()
    with timed("open and start"):
        user.panel.start_page.open(images)
        user.wait(lambda: user.opener.chosen)
        user.opener.use_new_file(folder / "p.activeloc")
        user.take_next_step("Start")
        user.wait(lambda: user.view and user.state.has_proposals)
    for box in truth[user.state.frame][:3]:
        user.pause(1500)  # about the time that it takes to draw a box
        user.drag(*box.edges)
    with timed("from the third box"):
        user.wait(lambda: user.state.proposals)
    user.settle()
    with timed("close"):
        user.push(user.panel.close_button)
    user.leave()


@case
def many_boxes(folder, scale):
    """They are imported predictions in one frame, and the user's own in two others."""
    count = 200 * scale
    size(f"{count:,} in view")
    grid = [Box(x, y, x + 14, y + 14) for y in range(0, 640, 16) for x in range(0, 800, 16)][:count]
    project = Project.create(folder / "p", scenes(4, shape=(640, 800))[0], ordered=False, detector="hough")
    project.images.save_pixels()
    project.commit(0, grid[1:])
    project.commit(1, grid)
    project.import_boxes(Imported({2: [replace(box, score=0.9) for box in grid]}), "predictions")
    user = opened(project)
    state = user.state

    def change_frame(frame):
        slide = lambda: user.viewer.dims.set_point(0, frame)  # noqa: E731
        seconds = until_painted(
            user, slide, lambda: state.frame == frame and len(state.boxes + state.proposals) > count / 2
        )
        user.settle()
        return seconds

    def reject(box):
        return until_painted(
            user, lambda: user.click(*box.centre, RIGHT), lambda: state.box_at(*box.centre) is None
        )

    for frame, whose in ((1, "your boxes"), (2, "proposals")):
        changes = [(change_frame(0), change_frame(frame))[1] for _ in range(3)]
        note_seconds(f"frame change to {whose}", np.median(changes))
        note_seconds("edit", np.median([reject(box) for box in grid[51:56]]))
    user.leave()


@case
def pages(folder, scale):
    size(f"{50 * scale} frames")
    project, _ = taught(folder, 50 * scale)
    user = opened(project)
    waits = []
    for _ in range(3):
        frame = user.state.frame
        user.settle()
        user.pause(700)
        waits.append(
            until_painted(
                user,
                lambda: user.press("Return"),
                lambda frame=frame: user.state.frame != frame and user.state.has_proposals,
            )
        )
    note_seconds("Enter", np.median(waits))
    with timed("detect and count"):
        user.push(user.panel.annotate.detect)
        user.wait(lambda: "that exact" in user.panel.main_button.text())
    user.leave()


@case
def playback(folder, scale):
    size(f"{200 * scale:,} frames")
    images, truth = fields(
        folder, [f"{number:06}" for number in range(200 * scale)], count=8, shape=(576, 768)
    )
    project = Project.create(folder / "p", images, ordered=True, detector="hough")
    found = {frame: [replace(box, score=0.9) for box in boxes] for frame, boxes in enumerate(truth)}
    project.import_boxes(Imported(found), "predictions")
    user = opened(project)
    user.open_tab(user.panel.tracks)
    waits = [
        until_painted(
            user,
            lambda frame=frame: user.viewer.dims.set_point(0, frame),
            lambda frame=frame: user.state.frame == frame and user.state.proposals,
        )
        for frame in range(1, 100)
    ]
    note(f"{1 / np.mean(waits):.0f} frames a second")
    user.leave()
