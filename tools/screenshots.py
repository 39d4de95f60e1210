"""Retake the pictures in docs/images, by working through the tutorials. It needs a display.

    python tools/screenshots.py MITOSIS [TUTORIAL ...]

MITOSIS is a folder with frames of CeTReS.B in `images`, and their boxes in `truth.csv`.
"""

import argparse
import csv
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import napari
from PIL import Image

from napari_activeloc import Box
from napari_activeloc.boxes import edges_of, iou, match
from napari_activeloc.sample import INTERPHASE, MITOTIC, SyntheticSlide, synthetic_stacks, synthetic_timelapse
from napari_activeloc.session.editing import BoxChange

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))
from user import User  # noqa: E402

PROJECT = "cells.activeloc"


def picture(user, name):
    """Without the paths of this computer."""
    user.panel.saved_in.setText(f"Saved in {PROJECT}" if user.view else "")
    user.panel.start_page.saved_in.setText(f"Your work will be saved as you go, in:\n{PROJECT}")
    user.panel.start_page.recent.hide()
    user.pause(300)
    pixels = Image.fromarray(user.viewer.window.screenshot(flash=False)).convert("RGB")
    pixels.save(ROOT / "docs" / "images" / f"{name}.jpg", quality=75, subsampling=0, optimize=True)


def fill_in_first_page(user, scratch, job, classes):
    user.wait(lambda: user.opener.chosen)
    user.opener.change_settings(detector="hough")  # the same pictures, sooner
    user.opener.use_new_file(scratch / PROJECT)
    user.choose(user.panel.start_page.job, job)
    user.panel.start_page.classes.setText(classes)


def correct(user, truth):
    user.settle()
    for label in user.project.classes.names:
        shown, true = (
            [box for box in boxes if box.label == label]
            for boxes in (user.state.proposals, truth[user.state.frame])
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


def check(user, truth, frames):
    for _ in range(frames):
        correct(user, truth)
        frame = user.state.frame
        while user.project.state(frame) != "checked":
            user.confirm()
    user.settle()


def counting(user, scratch, _):
    truth = synthetic_timelapse().boxes
    user.viewer.open_sample("napari-activeloc", "synthetic")
    fill_in_first_page(user, scratch, "counting", f"{MITOTIC}, {INTERPHASE}")
    picture(user, "start")
    user.start()
    check(user, truth, 10)
    user.open_tab(user.panel.counts)
    user.take_next_step("Count the other frames")
    user.take_next_step("Check until")
    check(user, truth, 3)
    picture(user, "counts")


def slides(user, scratch, _):
    slide = SyntheticSlide((4096, 6144))
    slide.save(scratch / "slide.ome.tif")
    user.open(scratch / "slide.ome.tif")
    fill_in_first_page(user, scratch, "slides", MITOTIC)
    user.start()
    for _ in range(3):
        frame, region = user.project.next_region()
        user.project.commit(frame, slide.boxes(region), region=region)
    user.settle()
    user.push(user.panel.annotate.detect)
    user.settle()
    user.controller.hotspot_check.find()
    user.settle()
    picture(user, "slide")


def divisions(user, scratch, mitosis):
    truth = {path.name: [] for path in sorted((mitosis / "images").iterdir())}
    with (mitosis / "truth.csv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table):
            edges = (float(row[edge]) for edge in ("x_min", "y_min", "x_max", "y_max"))
            truth[row["image"]].append(Box(*edges, label=MITOTIC))
    user.open(mitosis / "images")
    user.opener.change_layout(ordered=True)
    user.settle()
    fill_in_first_page(user, scratch, "divisions", MITOTIC)
    user.start()
    check(user, list(truth.values()), 4)
    picture(user, "window")
    user.push(user.panel.annotate.detect)
    user.settle()
    user.pause(1000)
    picture(user, "events")


def training(user, scratch, _):
    truth = [[replace(box, label="object") for box in boxes] for boxes in synthetic_timelapse().boxes]
    user.viewer.open_sample("napari-activeloc", "synthetic")
    fill_in_first_page(user, scratch, "training", "object")
    user.start()
    check(user, truth, 4)
    user.push(user.panel.annotate.detect)
    user.settle()
    user.press("G")
    user.settle()
    picture(user, "tracks")


def stacks(user, scratch, _):
    user.viewer.open_sample("napari-activeloc", "stacks")
    fill_in_first_page(user, scratch, "counting", "nucleus")
    user.start()
    truth = synthetic_stacks().boxes[user.state.frame]
    crowding = iou(edges_of(truth), edges_of(truth)).sum(1)
    for row in crowding.argsort(kind="stable")[:3]:
        user.click(*truth[row].centre)
        user.settle()
    user.press("Q")
    user.hover(*truth[crowding.argmax()].centre)
    user.settle()
    picture(user, "stack")


TUTORIALS = {each.__name__: each for each in (counting, slides, divisions, training, stacks)}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("mitosis", type=Path)
parser.add_argument("tutorials", nargs="*", help=f"Some of {', '.join(TUTORIALS)}. The default is all.")
arguments = parser.parse_args()
for name in arguments.tutorials or TUTORIALS:
    with tempfile.TemporaryDirectory() as folder:
        user = User(napari.Viewer())
        user.viewer.window.resize(1366, 740)
        try:
            TUTORIALS[name](user, Path(folder), arguments.mitosis)
        finally:
            user.leave()
