"""The time from an edit of a track to the boxes of the frame in view, in a video of 10,000 frames.

    python benchmarks/track_edits.py

Six objects are in view at any time, each for 200 frames. Every 100th frame is checked, and the others hold
imported predictions, so that no detector has to run. The times are of the processor.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_activeloc import Box, Layout, Project
from napari_activeloc.formats import Imported

FRAMES = 10_000


def truth(frame):
    boxes = []
    for lane in range(6):
        generation, age = divmod(frame + 33 * lane, 200)
        track = 6 * generation + lane
        boxes.append(Box(20 + age, 20 + 30 * lane, 30 + age, 40 + 30 * lane, track=track))
    return boxes


def main():
    movie = np.broadcast_to(np.zeros((220, 250), np.uint8), (FRAMES, 220, 250))
    with (
        tempfile.TemporaryDirectory() as folder,
        Project.create(Path(folder) / "p", movie, layout=Layout(axes="TYX"), detector="hough") as project,
    ):
        found = {
            frame: [replace(box, score=0.9, track=None) for box in truth(frame)] for frame in range(FRAMES)
        }
        project.import_boxes(Imported(found), "predictions")
        for frame in range(0, FRAMES, 100):
            project.commit(frame, truth(frame))
        tracks = project.tracks
        one, other, *rest = (box.track for box in truth(5050))
        edits = {
            "first reading": lambda: None,
            "swap": lambda: tracks.swap(5050, one, other),
            "split": lambda: tracks.cut(5050, rest[0]),
            "hide": lambda: tracks.hide(5050, 5060, rest[1]),
            "delete": lambda: tracks.delete(5050, rest[2]),
            "accept": lambda: tracks.accept(5050, rest[3]),
        }
        for name, edit in edits.items():
            started = time.process_time()
            edit()
            edited = time.process_time()
            tracks.boxes(5055, wait=False)
            print(f"{name}: {time.process_time() - started:.3f} s, of which storing {edited - started:.3f} s")


if __name__ == "__main__":
    main()
