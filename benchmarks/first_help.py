"""How much the first five boxes help, and how often a click gives the right box.

python benchmarks/first_help.py DATA_SET...
"""

import sys

import numpy as np
from common import DataSet, row, spread

from napari_activeloc.boxes import edges_of, iou, match
from napari_activeloc.core.costs import STUDY
from napari_activeloc.measure.evaluation import Corrections, Truth

CLICK_ERROR = 0.1
"""Of a click from the centre, in the object's widths and heights."""


def five_boxes(data, rng):
    """The work left in a first frame, the five boxes not counted, as a share of drawing all of it."""
    shares = []
    for frame in spread([frame for frame, boxes in data.truth.items() if len(boxes) > 8], 8):
        with data.project(ordered=False) as project:
            boxes = [data.truth[frame][n] for n in rng.permutation(len(data.truth[frame]))]
            for box in boxes[:5]:
                project.add(frame, box)
            needed = Corrections.of(edges_of(project.propose(frame)), Truth.of(boxes[5:], data.labels[0]))
            shares.append(needed.seconds(*STUDY[:2]) / (STUDY.draw_s * len(boxes)))
    return float(np.mean(shares))


def clicks(data, rng):
    """On the objects that the proposals miss after 16 frames."""
    hits = []

    def click_on_missed(project, frame):
        objects = [box for box in data.truth[frame] if not box.unsure]
        for box, partner in zip(
            objects, match(edges_of(objects), edges_of(project.propose(frame))), strict=True
        ):
            if partner < 0:
                x, y = box.centre + rng.uniform(-CLICK_ERROR, CLICK_ERROR, 2) * (box.width, box.height)
                hits.append(
                    (iou(edges_of(project.boxes_at(frame, x, y)[:2]), edges_of([box]))[:, 0] > 0.5).cumsum()[
                        [0, -1]
                    ]
                    > 0
                )

    with data.project() as project:
        data.learn_evenly(project)
        for frame in data.rest(project):
            click_on_missed(project, frame)
    return len(hits), *np.mean(hits, 0).tolist()


row("set", "work left after five boxes", "missed objects", "first click right", "within two")
for data in map(DataSet, sys.argv[1:]):
    rng = np.random.default_rng(0)
    row(data.name, five_boxes(data, rng), *clicks(data, rng))
