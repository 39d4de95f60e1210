"""The experiments of Yao et al. 2012, with a simulated user. Plots go to docs/images.

python benchmarks/yao.py curves|estimates|baselines|sweeps DATA_SET...
"""

import sys
import time
from itertools import pairwise

import numpy as np
from common import PLOTS, DataSet, row, spread, work_left
from matplotlib.figure import Figure
from skimage.feature import match_template

from napari_activeloc.boxes import edges_of
from napari_activeloc.core.costs import EQUAL, STUDY
from napari_activeloc.formats import read_table
from napari_activeloc.images import open_frames
from napari_activeloc.measure.evaluation import Corrections, Truth
from napari_activeloc.report import plots
from napari_activeloc.simulate import LearningPoint, correct, simulate

STOPS = (2, 4, 8, 16)
REST = 35
SWEEPS = {
    "patches_per_leaf": (20, 1000),
    "votes_per_leaf": (2, 50),
    "min_patches_per_child": (5, 100),
    "tests_per_node": (10, 1000),
    "max_depth": (6, 30),
    "trees": (2, 12),
    "patch_fraction": (0.1, 0.4),
}


def offline(data, count, cost):
    """Every training frame is drawn by hand, and then the detector is fitted once."""
    with data.project(cost=cost) as project:
        frames = spread(list(data.truth), count)
        for frame in frames:
            project.commit(frame, data.truth[frame])
        project.retrain()
        rest, costs = data.rest(project, REST), (STUDY if cost == "study" else EQUAL)[:2]
        needed = [
            Corrections.of(edges_of(project.propose(f)), Truth.of(rest[f], data.labels[0])) for f in rest
        ]
    by_hand = sum(len(data.truth[frame]) for frame in frames) / sum(map(len, data.truth.values()))
    return by_hand + (1 - by_hand) * Corrections.total(needed).work_left(*costs)


def curves(sets):
    """Fig. 2, 4, 7 and 8."""
    figure = Figure((3.2 * len(sets), 7.5), dpi=100, layout="constrained")
    row("set", "costs", "learning", *STOPS)
    for data, panels in zip(sets, figure.subplots(3, len(sets), squeeze=False).T, strict=True):
        for cost, axes in zip(("study", "equal"), panels, strict=False):
            stages = {}
            for query in ("spaced", "costliest"):
                with data.project(query=query, cost=cost) as project:
                    stages[query] = simulate(project, data.truth, STOPS, REST)
                    if (cost, query) == ("study", "costliest"):
                        predicted_against_real(project, data, panels[2])
            lines = {"offline": [offline(data, count, cost) for count in STOPS]}
            lines |= {query: [stage.work_left for stage in stages[query]] for query in stages}
            for name, values in lines.items():
                axes.plot(STOPS, values, "o-", label=name)
                row(data.name, cost, name, *values)
            for name, style in (("rest_work_left", "--"), ("best_rest_work_left", ":")):
                title = "costliest: the rest" + ", best threshold" * name.startswith("best")
                axes.plot(
                    STOPS, [getattr(s, name) for s in stages["costliest"]], style, color="black", label=title
                )
            axes.set(
                title=f"{data.name}, {cost} costs",
                xlabel="frames learned from",
                ylabel="work left",
                ylim=(0, 0.5),
            )
    figure.axes[0].legend(frameon=False, fontsize=8)
    plots.save(figure, PLOTS / "yao-curves.png")


def predicted_against_real(project, data, axes):
    predicted = project.outlook(REST).frame_seconds
    frames = spread(sorted(predicted), REST)
    truths = (Truth.of(data.truth[frame], data.labels[0]) for frame in frames)
    real = [
        Corrections.of(edges_of(project.propose(f)), t).seconds(*STUDY[:2])
        for f, t in zip(frames, truths, strict=True)
    ]
    axes.plot([predicted[frame] for frame in frames], real, ".")
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.5)
    axes.set(title=f"{data.name}, each frame", xlabel="predicted s", ylabel="real s")


def estimates(sets):
    """After 16 frames, as the mean of three seeds."""

    def mean_stage(data, query):
        stages = []
        for seed in range(3):
            with data.project(query=query, seed=seed) as project:
                stages += simulate(project, data.truth, [16], 100)
        return LearningPoint(*np.mean(stages, 0).tolist())

    row("set", "spaced", "costliest", "rest", "best threshold", "predicted s", "real s", "looking s")
    for data in sets:
        spaced, stage = mean_stage(data, "spaced"), mean_stage(data, "costliest")
        seconds = stage.predicted_s, stage.real_s, STUDY.look_s * (len(data.truth) - 16)
        row(data.name, spaced.work_left, *stage[1:4], *map(round, seconds))


def baselines(sets):
    """Key frames drawn by hand, and filled in without a detector. It needs tracks in truth_extra.csv."""
    (data,), tracks = sets, {}
    for entry in read_table(data.folder / "truth_extra.csv"):
        edges = np.array([float(entry[edge]) for edge in ("x_min", "y_min", "x_max", "y_max")])
        tracks.setdefault(int(entry["image"]), {})[entry["track"]] = edges
    with open_frames(data.images) as frames:
        grey = [frames.read(frame)[::2, ::2].mean(2, dtype=np.float32) for frame in data.truth]
    row("key frames", "interpolation", "template tracking", "detector")
    for count in (16, 40, 80):
        keys = spread(list(data.truth), count)
        filled = {
            method: dict(fill(tracks, keys, grey))
            for method, fill in (("lines", interpolated), ("templates", tracked))
        }
        with data.project() as project:
            spent = [correct(project, frame, data.truth[frame]) for frame in keys]
            rest = work_left(project, data.rest(project, 100))
        share = Corrections.total(spent).objects / sum(
            not b.unsure for boxes in data.truth.values() for b in boxes
        )
        totals = [
            Corrections.total(
                [
                    Corrections.of(
                        np.reshape(boxes.get(f, []), (-1, 4)), Truth.of(data.truth[f], data.labels[0])
                    )
                    for f in data.truth
                ]
            )
            for boxes in filled.values()
        ]
        learned = share * Corrections.total(spent).work_left(*STUDY[:2]) + (1 - share) * rest
        row(count, *(total.work_left(*STUDY[:2]) for total in totals), learned)


def interpolated(tracks, keys, grey):
    for first, last in pairwise(keys):
        for frame in range(first + 1, last):
            share, both = (frame - first) / (last - first), tracks[first].keys() & tracks[last].keys()
            yield frame, [(1 - share) * tracks[first][track] + share * tracks[last][track] for track in both]


def tracked(tracks, keys, grey):
    """Each key frame's boxes follow their templates forward, at half the resolution."""
    for first, last in pairwise(keys):
        boxes = [(edges / 2).round().astype(int) for edges in tracks[first].values()]
        boxes = [edges for edges in boxes if (edges[2:] - edges[:2] > 2).all()]
        templates = [grey[first][y0:y1, x0:x1] for x0, y0, x1, y1 in boxes]
        for frame in range(first + 1, last):
            for edges, template in zip(boxes, templates, strict=True):
                left, top = np.maximum(edges[:2] - 8, 0)
                fit = match_template(grey[frame][top : edges[3] + 8, left : edges[2] + 8], template)
                down, across = np.unravel_index(fit.argmax(), fit.shape)
                edges += np.tile([left + across, top + down] - edges[:2], 2)
            yield frame, [2.0 * edges for edges in boxes]


def sweeps(sets):
    """Fig. 6, on the plain forest and single frames: one parameter at a time."""
    (data,) = sets
    row("parameter", "value", "work left", "seconds a frame learned", "seconds a frame scanned")
    changes = [(name, value) for name, values in SWEEPS.items() for value in values]
    for name, value in [("second_stage", False), *changes]:
        with data.project(ordered=False, parameters={"second_stage": False, name: value}) as project:
            started = time.perf_counter()
            data.learn_evenly(project)
            learned = time.perf_counter()
            left = work_left(project, data.rest(project, REST))
            row(name, str(value), left, (learned - started) / 16, (time.perf_counter() - learned) / REST)


PARTS = {"curves": curves, "estimates": estimates, "baselines": baselines, "sweeps": sweeps}
PARTS[sys.argv[1]](list(map(DataSet, sys.argv[2:])))
