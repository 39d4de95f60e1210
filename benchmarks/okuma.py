"""The experiments of Okuma et al. 2011, with a simulated user. The data set needs split.csv too.

python benchmarks/okuma.py parts|choice|clicks|few DATA_SET LABEL [SEEDS]
"""

import sys
import time
from dataclasses import replace

import numpy as np
from common import PLOTS, DataSet, peak_gb, row

from napari_activeloc.boxes import edges_of, iou
from napari_activeloc.formats import read_table
from napari_activeloc.images import open_frames
from napari_activeloc.report import plots
from napari_activeloc.simulate import evaluate, scratch_project

label = sys.argv[3]
data = DataSet(sys.argv[2], [label])
seeds = range(int(sys.argv[4]) if sys.argv[4:] else 3)
split = {entry["image"]: entry["split"] for entry in read_table(data.folder / "split.csv")}
train = [frame for frame, name in enumerate(data.names) if split[name] == "trainval"]
test = [frame for frame, name in enumerate(data.names) if split[name] == "test"]
truth = [data.truth[frame] for frame in train]
positive = [frame for frame, boxes in enumerate(truth) if any(not box.unsure for box in boxes)]
negative = [frame for frame, boxes in enumerate(truth) if not boxes]


def new_project(seed, **settings):
    files = [data.images / data.names[frame] for frame in train]
    return scratch_project(files, detector="lsvm", classes=[label], seed=seed, **settings)


def evaluate_on_test(project):
    with open_frames(data.images) as frames:
        scores, _ = evaluate(project.models(), frames, {frame: data.truth[frame] for frame in test})
    return scores[label]


def precision(project):
    return evaluate_on_test(project).curve.average_precision


def commit(project, frames):
    for frame in frames:
        project.commit(frame, truth[frame])


def parts():
    row("class", "roots alone", "with parts")
    results = []
    for parameters in ({"parts": 0}, {}):
        with new_project(0, parameters=parameters) as project:
            commit(project, range(len(truth)))
            project.retrain()
            results.append(precision(project))
    row(label, *results)


def choice():
    """Fig. 2: each further quarter of the positive images is the most uncertain one, or a random one."""
    results = {"active": [], "random": []}
    for seed in seeds:
        quarters = np.array_split(np.random.default_rng(seed).permutation(positive), 4)
        for method, runs in results.items():
            with new_project(seed) as project:
                commit(project, [*negative, *quarters[0]])
                project.retrain()
                # Both methods start from the same model.
                runs.append([precision(project) if method == "active" else results["active"][-1][0]])
                for quarter in quarters[1:]:
                    commit(project, most_uncertain(project, len(quarter)) if method == "active" else quarter)
                    runs[-1].append(precision(project))
    show("choice", "share of the positive images (%)", [25, 50, 75, 100], results)


def most_uncertain(project, count):
    def distance_to_boundary(frame):
        return abs(project.detect(project.image(frame))[0].score - 0.5)

    waiting = [frame for frame in positive if project.state(frame) == "unseen"]
    return sorted(waiting, key=distance_to_boundary)[:count]


def clicks():
    """Fig. 5: from ten checked images, batches of answers, with or without the user's own corrections."""
    results = {"answers": [], "answers and clicks": []}
    updates = []
    queries = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        start = [*rng.choice(positive, 5, replace=False), *rng.choice(negative, 5, replace=False)]
        for method, runs in results.items():
            with new_project(seed, batch=20) as project:
                commit(project, start)
                runs.append([results["answers"][-1][0] if method != "answers" else precision(project)])
                for batch in range(1, 7):
                    started = time.perf_counter()
                    project.questions.update()
                    updates.append(time.perf_counter() - started)
                    for _ in range(20):
                        started = time.perf_counter()
                        question = project.questions.next(wait=False)
                        queries.append(time.perf_counter() - started)
                        answer(project, question)
                        if method == "answers and clicks":
                            click_missed_objects(project, question.frame)
                    if batch % 3 == 0:
                        runs[-1].append(precision(project))
    show("clicks", "questions answered", [0, 60, 120], results)
    row("update: median s", "longest s", "next query: median s", "peak GB")
    row(float(np.median(updates)), max(updates), float(np.median(queries)), peak_gb())


def few():
    """The proposals in other images after 8 drawn boxes and 150 answers, with no image checked."""
    row("seed", "share found", "share right", "AP")
    objects = [(frame, box) for frame in positive for box in truth[frame] if not box.unsure]
    for seed in seeds:
        with new_project(seed) as project:
            for index in np.random.default_rng(seed).choice(len(objects), 8, replace=False):
                project.add(*objects[index])
            for _ in range(150):
                question = project.questions.next()
                project.questions.answer(question, true_answer(question))
            result = evaluate_on_test(project)
        corrections = result.corrections
        found = corrections.objects - corrections.drawn
        proposed = max(found + corrections.deleted, 1)
        row(seed, found / corrections.objects, found / proposed, result.curve.average_precision)


def true_answer(question):
    boxes = truth[question.frame]
    overlaps = iou(edges_of([question.box]), edges_of(boxes))[0]
    if overlaps.max(initial=0) < 0.3:
        return "no"
    return "yes" if overlaps.max() > 0.5 and not boxes[overlaps.argmax()].unsure else "maybe"


def answer(project, question):
    if truth[question.frame]:
        project.questions.answer(question, true_answer(question))
    else:
        project.questions.nothing_here(question)


def click_missed_objects(project, frame):
    """Click on each object that has no box yet, and take the first of three offers that fits."""

    def fitting(candidates, box):
        overlaps = iou(edges_of(candidates), edges_of([box]))[:, 0]
        return [candidate for candidate, overlap in zip(candidates, overlaps, strict=True) if overlap > 0.5]

    for box in truth[frame]:
        marked = [own for own in project.boxes(frame) if not own.unsure]
        if box.unsure or fitting(marked, box):
            continue
        offers = fitting(project.boxes_at(frame, *box.centre, wait=False)[:3], box)
        if offers:
            project.add(frame, replace(offers[0], label=label))


def show(name, x_title, xs, results):
    figure, axes = plots.new_axes(x_title, f"AP, {label}", (4.4, 3))
    row(x_title, *xs)
    for method, runs in results.items():
        means = np.mean(runs, 0)
        spreads = np.std(runs, 0)
        axes.errorbar(xs, means, spreads, marker="o", capsize=3, label=method)
        row(method, *(f"{mean:.2f} ± {spread:.2f}" for mean, spread in zip(means, spreads, strict=True)))
    axes.legend(frameon=False)
    plots.save(figure, PLOTS / f"okuma-{name}.png")


{"parts": parts, "choice": choice, "clicks": clicks, "few": few}[sys.argv[1]]()
