"""How many of the mistakes that are put into a data set's labels come first in `questions.mistakes`.

python benchmarks/mistakes.py DATA_SET FRAMES LABEL...

In FRAMES evenly spread frames, 3% of the labels are dropped, added at a random place, or misnamed, in equal
shares. With one class none can be misnamed. The list is read as far as 6% of the number of labels.
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np
from common import DataSet, row, spread

from napari_activeloc import Box
from napari_activeloc.boxes import edges_of, iou

data = DataSet(sys.argv[1], sys.argv[3:])
rng = np.random.default_rng(0)
labels = {frame: list(data.truth[frame]) for frame in spread(list(data.truth), int(sys.argv[2]))}
everything = [(frame, box) for frame, boxes in labels.items() for box in boxes]
kinds = ["dropped", "added", "misnamed"][: 2 + (len(data.labels) > 1)]
planted = []

with data.project() as project:
    for n, chosen in enumerate(rng.permutation(len(everything))[: round(0.03 * len(everything))]):
        frame, box = everything[chosen]
        kind = kinds[n % len(kinds)]
        if kind == "added":
            size = np.array([box.width, box.height])
            corner = rng.uniform(0, project.frames.info(frame)[:2] - size)
            box = Box(*corner, *(corner + size), box.label)
        else:
            labels[frame].remove(box)
        if kind == "misnamed":
            box = replace(box, label=str(rng.choice([each for each in data.labels if each != box.label])))
        if kind != "dropped":
            labels[frame].append(box)
        planted.append((kind, frame, box))
    for frame, boxes in labels.items():
        project.commit(frame, boxes)
    listed = project.questions.mistakes()[: round(0.06 * len(everything))]


def is_listed(kind, frame, box):
    here = [each for each in listed if each.frame == frame]
    if kind != "dropped":
        return any(each.box == box for each in here)
    missed = edges_of(each.suggested for each in here if each.box is None)
    return bool((iou(edges_of([box]), missed) > 0.3).any())


found = Counter(kind for kind, frame, box in planted if is_listed(kind, frame, box))
totals = Counter(kind for kind, _, _ in planted)
row("set", "labels", *kinds, "share")
row(data.name, len(everything), *(f"{found[k]} of {totals[k]}" for k in kinds), found.total() / len(planted))
