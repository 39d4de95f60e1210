"""The experiments of Okuma et al. 2011, with a simulated user. The data set needs split.csv too.

python benchmarks/okuma.py parts|choice|clicks DATA_SET LABEL [SEEDS]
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

data = DataSet(sys.argv[2], [label := sys.argv[3]])
seeds = range(int(sys.argv[4]) if sys.argv[4:] else 3)
split = {entry["image"]: entry["split"] for entry in read_table(data.folder / "split.csv")}
train, test = (
    [f for f, name in enumerate(data.names) if split[name] == part] for part in ("trainval", "test")
)
truth = [data.truth[frame] for frame in train]
positive = [frame for frame, boxes in enumerate(truth) if any(not box.unsure for box in boxes)]
negative = [frame for frame, boxes in enumerate(truth) if not boxes]


def new_project(seed, **settings):
    files = [data.images / data.names[frame] for frame in train]
    return scratch_project(files, detector="lsvm", classes=[label], seed=seed, **settings)


def precision(project):
    with open_frames(data.images) as frames:
        scores, _ = evaluate(project.models(), frames, {frame: data.truth[frame] for frame in test})
    return scores[label].curve.average_precision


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
                runs.append([results["active"][-1][0] if method == "random" else precision(project)])
                for quarter in quarters[1:]:
                    waiting = [frame for frame in positive if project.state(frame) == "unseen"]
                    if method == "active":
                        doubt = {
                            frame: abs(project.detect(project.image(frame))[0].score - 0.5)
                            for frame in waiting
                        }
                        quarter = sorted(waiting, key=doubt.get)[: len(quarter)]
                    commit(project, quarter)
                    runs[-1].append(precision(project))
    show("choice", "share of the positive images (%)", [25, 50, 75, 100], results)


def clicks():
    """Fig. 5: from ten checked images, batches of answers, with or without the user's own corrections."""
    results, updates, queries = {"answers": [], "answers and clicks": []}, [], []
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
                        answer(project, question, method != "answers")
                    runs[-1] += [] if batch % 3 else [precision(project)]
    show("clicks", "questions answered", [0, 60, 120], results)
    row("update: median s", "longest s", "next query: median s", "peak GB")
    row(float(np.median(updates)), max(updates), float(np.median(queries)), peak_gb())


def answer(project, question, with_clicks):
    frame, boxes = question.frame, truth[question.frame]
    overlaps = iou(edges_of([question.box]), edges_of(boxes))[0]
    if not boxes:
        project.questions.nothing_here(question)
        return
    fit = overlaps.max()
    project.questions.answer(
        question,
        "no" if fit < 0.3 else "yes" if fit > 0.5 and not boxes[overlaps.argmax()].unsure else "maybe",
    )
    for box in (box for box in boxes if with_clicks and not box.unsure):
        if (
            iou(edges_of([box]), edges_of(b for b in project.boxes(frame) if not b.unsure)).max(initial=0)
            <= 0.5
        ):
            offers = project.boxes_at(frame, *box.centre, wait=False)[:3]
            for offer in [offer for offer in offers if iou(edges_of([offer]), edges_of([box]))[0, 0] > 0.5][
                :1
            ]:
                project.add(frame, replace(offer, label=label))


def show(name, x_title, xs, results):
    figure, axes = plots.new_axes(x_title, f"AP, {label}", (4.4, 3))
    row(x_title, *xs)
    for method, runs in results.items():
        means, spreads = np.mean(runs, 0), np.std(runs, 0)
        axes.errorbar(xs, means, spreads, marker="o", capsize=3, label=method)
        row(method, *(f"{mean:.2f} ± {spread:.2f}" for mean, spread in zip(means, spreads, strict=True)))
    axes.legend(frameon=False)
    plots.save(figure, PLOTS / f"okuma-{name}.png")


{"parts": parts, "choice": choice, "clicks": clicks}[sys.argv[1]]()
