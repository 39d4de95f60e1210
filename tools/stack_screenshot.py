"""Retake docs/images/stack.png, by working through the z-stack tutorial. It needs a display."""

import sys
import tempfile
from pathlib import Path

import napari

from napari_activeloc.boxes import bounds_of, edges_of, iou, match
from napari_activeloc.sample import synthetic_stacks
from napari_activeloc.ui.contributions import stacks_sample

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))
from user import User  # noqa: E402

sample = synthetic_stacks()
with tempfile.TemporaryDirectory() as scratch:
    user = User(napari.Viewer())
    user.viewer.window.resize(1366, 740)
    ((images, options, _),) = stacks_sample()
    user.viewer.add_image(images, **options)
    user.wait(lambda: user.opener.chosen)
    user.opener.use_new_file(Path(scratch) / "nuclei.activeloc")
    user.panel.start_page.classes.setText("nucleus")
    user.start()

    truth = sample.boxes[user.state.frame]
    crowding = iou(edges_of(truth), edges_of(truth)).sum(1)
    for row in crowding.argsort(kind="stable")[:3]:
        user.click(*truth[row].centre)
        user.settle()
    shown = user.state.boxes + user.state.proposals
    found = (match(bounds_of(truth), bounds_of(shown)) >= 0).sum()
    print(f"After three clicks, {found} of {len(truth)} nuclei are among the {len(shown)} boxes.")

    user.press("Q")
    user.settle()
    user.panel.saved_in.setText("Saved in nuclei.activeloc")
    user.pause(300)
    user.viewer.window.screenshot(ROOT / "docs" / "images" / "stack.png", flash=False)
    user.leave()
