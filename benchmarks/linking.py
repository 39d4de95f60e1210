"""Links between true boxes, beside laptrack's. Then the time to accept and delete a long track.

    pip install laptrack
    python benchmarks/linking.py DATA/pets DATA/street

A data set's truth_extra.csv gives each box its `track`. The figure is the F1 of links from one frame to the
next. laptrack gets the best of several distances for each movie, and the plugin has no setting.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from laptrack import LapTrack

from napari_activeloc import Box, Layout
from napari_activeloc.sample import synthetic_timelapse
from napari_activeloc.simulate import scratch_project

EDGES = ["x_min", "y_min", "x_max", "y_max"]
DISTANCES = (10, 20, 40, 80)


def synthetic(jump):
    movie = synthetic_timelapse(seed=3)
    rows = [
        (t, id, *(box.edges + np.tile([2 * t + jump * (t >= 20), t], 2)))
        for t, (boxes, ids) in enumerate(zip(movie.boxes, movie.cell_ids, strict=True))
        for box, id in zip(boxes, ids, strict=True)
    ]
    return pd.DataFrame(rows, columns=["time", "track", *EDGES])


def recorded(folder, step):
    table = pd.read_csv(folder / "truth_extra.csv")
    table["time"] = pd.factorize(table["image"])[0]
    table = table[table["time"] % step == 0].reset_index(drop=True)
    return table.assign(time=table["time"] // step)


def blank_project(frames, height, width):
    pixels = np.broadcast_to(np.uint8(0), (frames, height, width))
    return scratch_project(pixels, layout=Layout(axes="TYX"), detector="hough")


def ours(table):
    size = int(table["y_max"].max()) + 1, int(table["x_max"].max()) + 1
    with blank_project(table["time"].max() + 1, *size) as project:
        for t, rows in table.groupby("time"):
            project.commit(t, [Box(*edges) for edges in rows[EDGES].to_numpy()])
        tracks = {(t, box.edges): box.track for t in range(len(project)) for box in project.boxes(t)}
    return [tracks[t, tuple(edges)] for t, edges in zip(table["time"], table[EDGES].to_numpy(), strict=True)]


def theirs(table, distance):
    points = table.assign(
        x=(table.x_min + table.x_max) / 2, y=(table.y_min + table.y_max) / 2, row=table.index
    )
    tracker = LapTrack(cutoff=distance**2, gap_closing_cutoff=False)
    linked = tracker.predict_dataframe(points, ["x", "y"], "time")[0]
    return linked.sort_values("row")["track_id"].tolist()


def link_f1(table, tracks):
    def links(numbers):
        rows = {key: row for row, key in enumerate(zip(table["time"], numbers, strict=True))}
        return {(row, rows[t + 1, number]) for (t, number), row in rows.items() if (t + 1, number) in rows}

    found, true = links(tracks), links(table["track"])
    return 2 * len(found & true) / (len(found) + len(true))


def time_edits(length=10_000):
    with blank_project(length, 64, 64) as project:
        with project.grouped("two keyframes"):
            for t in (0, length - 1):
                project.add(t, Box(10, 10, 30, 30, track=7))
        # The first edit is the first thing to be stored about most frames, which takes a look at each.
        for name in ("accept", "delete", "undo", "undo", "delete", "undo", "accept"):
            project.tracks.view(0, wait=False)
            start = time.perf_counter()
            project.undo() if name == "undo" else getattr(project.tracks, name)(0, 7)
            print(f"{name}, {length} frames: {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    movies = {"synthetic, drift": synthetic(0), "synthetic, drift and a jump": synthetic(45)}
    for folder in map(Path, sys.argv[1:]):
        movies |= {f"{folder.name}, every {step}": recorded(folder, step) for step in (1, 5)}
    for name, table in movies.items():
        best = max(link_f1(table, theirs(table, distance)) for distance in DISTANCES)
        print(f"{name}: ours {link_f1(table, ours(table)):.4f}, laptrack {best:.4f}", flush=True)
    time_edits()
