"""Several classes, counts, links and events.

python benchmarks/results.py FOLDER    (which holds the data sets mitosis, nuclei, blood and pets)
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from common import DataSet, row, work_left
from scipy.optimize import linear_sum_assignment

from napari_activeloc.boxes import as_edges, edges_of, match
from napari_activeloc.formats import read_table
from napari_activeloc.sample import INTERPHASE, MITOTIC, synthetic_timelapse
from napari_activeloc.simulate import correct, evaluate, scratch_project

FOLDER = Path(sys.argv[1])


def counts():
    row("set", "true total", "estimate", "error")
    for name in ("nuclei", "blood", "mitosis"):
        data = DataSet(FOLDER / name)
        with data.project() as project:
            for _ in range(16):
                frame = project.next_frame()
                correct(project, frame, data.truth[frame])
            total = project.counts.total()
        true = sum(not box.unsure for boxes in data.truth.values() for box in boxes)
        row(name, true, f"{total:.0f}", f"{total.value / true - 1:+.1%}")


def classes():
    labels = ["rbc", "wbc", "platelet"]
    data = DataSet(FOLDER / "blood", labels)
    with data.project() as project:
        data.learn_evenly(project)
        together, _ = evaluate(project.models(), project.frames, data.rest(project, 100))
    row("class", "work left alone", "with all three")
    for label in labels:
        data = DataSet(FOLDER / "blood", [label])
        with data.project() as project:
            data.learn_evenly(project)
            row(
                label,
                work_left(project, data.rest(project, 100)),
                together[label].corrections.work_left(0.78, 1.69),
            )


def sample():
    movie, labels = synthetic_timelapse(), [MITOTIC, INTERPHASE]
    with scratch_project(movie.images, classes=labels) as project:
        for _ in range(16):
            correct(project, frame := project.next_frame(), movie.boxes[frame])
        project.predict()
        index = project.counts.results().index
        events = project.tracks.events(MITOTIC)
    found = sum(
        any(
            np.hypot(e.x - d.x, e.y - d.y) < 25
            and e.first_frame <= d.last_frame
            and d.first_frame <= e.last_frame
            for e in events
        )
        for d in movie.divisions
    )
    labels = [box.label for boxes in movie.boxes for box in boxes]
    row("true index", "estimate", "divisions", "events", "divisions found")
    row(
        f"{labels.count(MITOTIC) / len(labels):.4f}", f"{index:.4f}", len(movie.divisions), len(events), found
    )


def identity_f1(lineage, tracked):
    """IDF1: the share of boxes that are right when each true track may keep one of ours."""
    ours, together = {}, Counter()
    for (frame, box), number in zip(lineage.sightings, lineage.objects, strict=True):
        ours.setdefault(frame, []).append((box, number))
    for frame, (edges, tracks) in tracked.items():
        mine = ours.get(frame, [])
        for track, partner in zip(
            tracks, match(as_edges(edges), edges_of(box for box, _ in mine)), strict=True
        ):
            together.update([(track, mine[partner][1])] * int(partner >= 0))
    table = np.zeros(np.max(list(together), 0) + 1)
    table[tuple(np.transpose(list(together)))] = list(together.values())
    right = table[linear_sum_assignment(table, maximize=True)].sum()
    return float(2 * right / (len(lineage.sightings) + sum(len(tracks) for _, tracks in tracked.values())))


def linking():
    data, tracked = DataSet(FOLDER / "pets"), {}
    for entry in read_table(data.folder / "truth_extra.csv"):
        if entry["difficult"] == "0":
            edges, tracks = tracked.setdefault(int(entry["image"]), ([], []))
            edges.append([float(entry[edge]) for edge in ("x_min", "y_min", "x_max", "y_max")])
            tracks.append(int(entry["track"]))
    row("boxes", "tracks", "IDF1")
    with data.project() as project:
        data.learn_evenly(project)
        project.predict()
        row(
            "predicted",
            len(set((lineage := project.tracks.lineage()).objects)),
            identity_f1(lineage, tracked),
        )
        for frame, boxes in data.truth.items():
            project.commit(frame, boxes)
        row("true", len(set((lineage := project.tracks.lineage()).objects)), identity_f1(lineage, tracked))


for part in sys.argv[2:] or ("counts", "classes", "sample", "linking"):
    {"counts": counts, "classes": classes, "sample": sample, "linking": linking}[part]()
