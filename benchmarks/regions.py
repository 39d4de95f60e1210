"""Work by region, marking by clicks, and a slide of 100,000 × 100,000 pixels, with the Hough forest.

python benchmarks/regions.py mosaic DATA_SET     # 100 images of one size, joined into one frame
python benchmarks/regions.py clicks DATA_SET
python benchmarks/regions.py slide
python benchmarks/regions.py workers
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import DataSet, peak_gb, row, spread
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from napari_activeloc import Cancelled, Layout, Project
from napari_activeloc.batch import predict_with_workers
from napari_activeloc.boxes import centres, edges_of, match, sizes_of
from napari_activeloc.core.costs import STUDY
from napari_activeloc.images import open_frames
from napari_activeloc.measure.evaluation import Corrections, Truth
from napari_activeloc.sample import SyntheticSlide
from napari_activeloc.simulate import scratch_project

CHECKED = 16
CLICK_ERROR = 0.1
"""Of a click from the centre, in the object's widths and heights."""
SLIDE_SIDE = 100_000


def corrected(proposals, truth):
    """The right proposals are kept as they are, and the missed objects are drawn."""
    partners = match(edges_of(truth), edges_of(proposals))
    return [proposals[row] if row >= 0 else box for box, row in zip(truth, partners, strict=True)]


def work_left(proposals, truth, label):
    needed = [Corrections.of(edges_of(a), Truth.of(b, label)) for a, b in zip(proposals, truth, strict=True)]
    return Corrections.total(needed).work_left(*STUDY[:2])


def mosaic(data):
    with open_frames(data.images) as frames:
        images = np.stack([frames.read(frame) for frame in range(100)])
    height, width = images.shape[1:3]
    taught = spread(range(100), CHECKED)
    rest = [frame for frame in range(100) if frame not in taught]
    label = data.labels[0]
    with scratch_project(images, ordered=False, classes=data.labels, detector="hough") as project:
        for frame in taught:
            project.commit(frame, corrected(project.propose(frame), data.truth[frame]))
        row("separate frames", work_left(map(project.propose, rest), map(data.truth.get, rest), label))

    regions = []
    truth = []
    for frame in range(100):
        x = frame % 10 * width
        y = frame // 10 * height
        regions.append((x, y, x + width, y + height))
        truth.append(
            [
                replace(b, x_min=b.x_min + x, y_min=b.y_min + y, x_max=b.x_max + x, y_max=b.y_max + y)
                for b in data.truth[frame]
            ]
        )
    joined = np.vstack([np.hstack(images[start : start + 10]) for start in range(0, 100, 10)])
    with scratch_project(joined, classes=data.labels, detector="hough") as project:
        for frame in taught:
            proposals = project.propose(0, region=regions[frame])
            project.commit(0, corrected(proposals, truth[frame]), region=regions[frame])
        proposals = [project.propose(0, region=regions[frame]) for frame in rest]
        row("regions of one frame", work_left(proposals, [truth[frame] for frame in rest], label))


def clicks(data):
    """The user sees dots. They remove those that are on no object, click the rest, and never draw a box."""
    rng = np.random.default_rng(0)
    count = 0

    def click(project, frame, box):
        x, y = box.centre + rng.normal(0, CLICK_ERROR, 2) * (box.width, box.height)
        return project.boxes_at(frame, x, y)[:1]

    with data.project(detector="hough", ordered=False) as project:
        for frame in spread(list(data.truth), CHECKED):
            truth = [box for box in data.truth[frame] if not box.unsure]
            for box in [] if project.has_model() else truth[:3]:
                count += 1
                project.add(frame, *click(project, frame, box))
            shown = project.boxes(frame) + project.propose(frame)
            edges = edges_of(truth)
            distances = cdist(centres(edges), centres(edges_of(shown))) / sizes_of(edges).mean(1)[:, None]
            pairs = zip(*linear_sum_assignment(distances.clip(max=0.5)), strict=True)
            kept = {
                of_truth: shown[of_shown]
                for of_truth, of_shown in pairs
                if distances[of_truth, of_shown] < 0.5
            }
            missed = [box for number, box in enumerate(truth) if number not in kept]
            count += len(missed)
            project.commit(
                frame, [*kept.values(), *(new for box in missed for new in click(project, frame, box))]
            )
        project.predict()
        total = sum(entry.count for entry in project.counts.table())
        shown = sum(len(project.boxes(frame) + project.predicted(frame)) for frame in data.truth)
    true_total = sum(not box.unsure for boxes in data.truth.values() for box in boxes)
    row("clicks", "true total", "total", "error", "boxes shown")
    row(count, true_total, round(total), total / true_total - 1, shown)


class Timed:
    """Prints the time that a block takes, on the clock and on the processor."""

    def __init__(self, title):
        self.title = title

    def __enter__(self):
        self.started = np.array([time.perf_counter(), time.process_time()])

    def __exit__(self, *error):
        clock_s, processor_s = [time.perf_counter(), time.process_time()] - self.started
        row(self.title, f"{clock_s:.2f} s", f"{processor_s:.2f} CPU s", f"{peak_gb():.2f} GB")


def taught_slide(folder, sample):
    """A project on the lazy slide with three boxes, and the region that holds them."""
    layout = Layout(pixel_um=sample.pixel_um)
    project = Project.create(Path(folder) / "slide", sample.to_dask(), detector="hough", layout=layout)
    frame, region = project.next_region()
    for box in sample.boxes(region)[:3]:
        project.add(frame, box)
    return project, region


def tiles_per_second(project, scan, tiles, clock):
    """After the first few, which wait for workers to start and kernels to load."""
    times = []

    def stop_when_enough(fraction):
        if len(times) > tiles + 4:
            raise Cancelled

    def note_time(frame):
        times.append(clock())

    project.events.tiles.connect(note_time)
    try:
        scan(stop_when_enough)
    except Cancelled:
        return (len(times) - 5) / (times[-1] - times[4])
    finally:
        project.events.tiles.disconnect(note_time)


def slide():
    sample = SyntheticSlide((SLIDE_SIDE, SLIDE_SIDE))
    with scratch_project(sample.read((0, 0, 512, 512)), detector="hough") as warm:  # as the window warms up
        warm.commit(0, sample.boxes((0, 0, 512, 512)))
        warm.propose(0)
    with tempfile.TemporaryDirectory() as folder:
        with Timed("open, choose a region, three boxes"):
            project, region = taught_slide(folder, sample)
        with project:
            with Timed("first proposals"):
                proposals = project.propose(0, region=region)
            for _ in range(2):
                project.commit(
                    0,
                    corrected(project.boxes(0, region=region) + proposals, sample.boxes(region)),
                    region=region,
                )
                with Timed("learn, choose the next region, propose"):
                    _, region = project.next_region()
                    proposals = project.propose(0, region=region)
            with Timed("the time left"):
                project.outlook()
            with Timed("a click"):
                project.boxes_at(0, region[0] + 100, region[1] + 100)
            rate = tiles_per_second(project, project.predict, 12, time.process_time)
            tiles = int(np.ceil(SLIDE_SIDE / 1280)) ** 2
            row("scan", f"{1 / rate:.2f} CPU s a tile", f"{tiles / rate / 60:.0f} CPU minutes, extrapolated")


def workers():
    """By the clock, so it needs two idle cores. ACTIVELOC_THREADS=1 gives each worker one thread."""
    with tempfile.TemporaryDirectory() as folder:
        project, _ = taught_slide(folder, SyntheticSlide((SLIDE_SIDE, SLIDE_SIDE)))
        with project:
            for count in (1, 2):

                def scan(progress, count=count):
                    predict_with_workers(project, count, progress)

                row(
                    f"{count} worker(s)",
                    f"{tiles_per_second(project, scan, 16, time.perf_counter):.2f} tiles a second",
                )


if __name__ == "__main__":
    name, *folders = sys.argv[1:]
    {"mosaic": mosaic, "clicks": clicks, "slide": slide, "workers": workers}[name](*map(DataSet, folders))
