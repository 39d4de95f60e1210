"""What the benchmarks share: labelled data sets, and printing tables.

A data set is a folder with truth.csv (image, label, x_min, y_min, x_max, y_max, and maybe difficult) and
dataset.json, which names the `source` (a folder or video), the usual `label`, and whether it is `ordered`.
"""

import json
import resource
from pathlib import Path

from napari_activeloc import formats
from napari_activeloc.core.costs import STUDY
from napari_activeloc.images import open_frames
from napari_activeloc.measure.evaluation import Corrections
from napari_activeloc.simulate import correct, evaluate, scratch_project

PLOTS = Path(__file__).parent.parent / "docs" / "images"


class DataSet:
    def __init__(self, folder, labels=None):
        self.folder = Path(folder)
        about = json.loads((self.folder / "dataset.json").read_text(encoding="utf-8"))
        self.name, self.labels = self.folder.name, labels or [about["label"]]
        self.images, self.ordered = self.folder / about["source"], about.get("ordered", False)
        self.labelled_area = about.get("labelled_area")
        with open_frames(self.images) as frames:
            found = formats.read(self.folder / "truth.csv", frames).boxes
            self.names = [frames.name(frame) for frame in range(len(frames))]
        self.truth = {
            f: [box for box in found.get(f, []) if box.label in self.labels] for f in range(len(self.names))
        }

    def project(self, **settings):
        return scratch_project(self.images, **{"ordered": self.ordered, "classes": self.labels} | settings)

    def learn_evenly(self, project, count=16):
        frames = spread(list(self.truth), count)
        for frame in frames:
            correct(project, frame, self.truth[frame])
        return frames

    def rest(self, project, count=50):
        checked = set(project.checked_frames())
        return {f: self.truth[f] for f in spread([f for f in self.truth if f not in checked], count)}


def spread(items, count):
    """Evenly, with both ends."""
    count = min(count, len(items))
    return [items[round(n * (len(items) - 1) / max(count - 1, 1))] for n in range(count)]


def work_left(project, truth):
    scores, _ = evaluate(project.models(), project.frames, truth, checked=project.checked_work())
    return Corrections.total([score.corrections for score in scores.values()]).work_left(*STUDY[:2])


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def row(*cells):
    """Of a Markdown table."""
    print(
        "|",
        " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )
