"""Retake the pictures in docs/images, by working through the tutorial on the sample. It needs a display."""

import sys
import tempfile
from pathlib import Path

import napari

from napari_activeloc.boxes import edges_of, match
from napari_activeloc.sample import INTERPHASE, MITOTIC, synthetic_timelapse
from napari_activeloc.session.editing import BoxChange

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))
from user import User  # noqa: E402

TRUTH = synthetic_timelapse().boxes


def picture(user, name):
    user.panel.saved_in.setText("Saved in cells.activeloc")
    user.panel.start_page.saved_in.setText("Your work will be saved as you go, in:\ncells.activeloc")
    user.panel.start_page.recent.hide()
    user.pause(300)
    user.viewer.window.screenshot(ROOT / "docs" / "images" / f"{name}.png", flash=False)


def correct(user):
    user.settle()
    for label in (MITOTIC, INTERPHASE):
        shown, true = (
            [b for b in boxes if b.label == label]
            for boxes in (user.state.proposals, TRUTH[user.state.frame])
        )
        wrong = [
            box for box, row in zip(shown, match(edges_of(shown), edges_of(true)), strict=True) if row < 0
        ]
        missed = [
            box for box, row in zip(true, match(edges_of(true), edges_of(shown)), strict=True) if row < 0
        ]
        if wrong + missed:
            changes = [BoxChange(box, None) for box in wrong] + [BoxChange(None, box) for box in missed]
            user.controller.editor.apply(changes)


def confirm(user):
    frame = user.state.frame
    while user.project.state(frame) != "checked":
        user.confirm()


with tempfile.TemporaryDirectory() as scratch:
    user = User(napari.Viewer())
    user.viewer.window.resize(1366, 740)
    user.viewer.open_sample("napari-activeloc", "synthetic")
    user.wait(lambda: user.opener.chosen)
    user.opener.change_settings(detector="hough")  # the same pictures, sooner
    user.opener.use_new_file(Path(scratch) / "cells.activeloc")
    user.panel.start_page.classes.setText(f"{MITOTIC}, {INTERPHASE}")
    picture(user, "start")
    user.start()
    for checked in range(10):
        correct(user)
        if checked == 4:
            picture(user, "window")
        confirm(user)
    user.open_tab(user.panel.counts)
    user.take_next_step("Count the other frames")
    user.take_next_step("Check until")
    user.settle()
    for _ in range(3):
        correct(user)
        confirm(user)
    user.settle()
    picture(user, "counts")
    user.leave()
