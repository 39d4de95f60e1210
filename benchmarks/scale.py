"""Large projects, huge frames, long videos and batch runs, on generated data.

python benchmarks/scale.py project|frame|video|batch
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
import psutil
import tifffile
from common import peak_gb, row
from PIL import Image

from napari_activeloc import Box, Project
from napari_activeloc.boxes import edges_of, iou
from napari_activeloc.formats import Imported
from napari_activeloc.measure.evaluation import Truth
from napari_activeloc.sample import MITOTIC, synthetic_timelapse


@contextmanager
def timed(what, times=1):
    started = time.perf_counter()
    yield
    row(what, f"{(time.perf_counter() - started) / times:.4f} s")


def project(folder):
    boxes = [Box(6 * n, 2, 6 * n + 5, 9, origin="imported") for n in range(10)]
    for count in (10, 100_000):
        (images := folder / str(count)).mkdir()
        Image.new("L", (64, 16)).save(images / "0.png")
        data = (images / "0.png").read_bytes()
        for frame in range(1, count):
            (images / f"{frame}.png").write_bytes(data)
        with Project.create(path := folder / f"{count}.activeloc", images) as made:
            made.import_boxes(Imported(dict.fromkeys(range(count), boxes), ["object"]), "complete")
        with timed(f"open {count:,} frames, {10 * count:,} boxes"):
            opened = Project.open(path)
        with opened, timed("one edit", 100):
            for n in range(100):
                opened.add(n % 10, Box(0, 10, 5 + n / 10, 15))
    with Project.create(folder / "review.activeloc", np.zeros((10_000, 16, 64), np.uint8)) as made:
        made.import_boxes(Imported(dict.fromkeys(range(10_000), boxes), ["object"]))
        with timed("list 100,000 boxes for review"):
            made.review()


def frame(folder):
    """The same small field, over and over: 10,000 × 10,000 pixels with seams through its objects."""
    movie = synthetic_timelapse(1, (400, 400))
    image, boxes = movie.images[0], movie.boxes_of(MITOTIC)[0]
    (images := folder / "images").mkdir()
    tifffile.imwrite(images / "1.tif", np.tile(image, (2, 2)).astype(np.uint16) * 16)
    tifffile.imwrite(
        images / "2.tif",
        np.roll(np.tile(image, (25, 25)), shift := 100 - round(boxes[0].centre[0]), 1).astype(np.uint16) * 16,
    )

    def repeated(times, shift=0):
        edges = [
            edges_of(boxes) + np.array([x + shift, y] * 2)
            for x in range(-400, 400 * times + 1, 400)
            for y in range(0, 400 * times, 400)
        ]
        edges = np.vstack(edges)
        whole = (edges[:, 0] >= 0) & (edges[:, 2] <= 400 * times)
        return Truth(edges[whole], edges[~whole].clip(0, 400 * times))

    with Project.create(folder / "p", images) as made:
        made.commit(0, [Box(*edges) for edges in repeated(2).objects])
        made.learn()
        with timed("propose in 10,000 × 10,000"):
            proposed = made.propose(1)
        boxes_on_each = (iou(repeated(25, shift).objects, edges_of(proposed)) > 0.1).sum(1)
        row(
            "objects, lost, doubled",
            len(boxes_on_each),
            (boxes_on_each == 0).sum(),
            (boxes_on_each > 1).sum(),
        )
    row("peak memory", f"{peak_gb():.2f} GB")


def video(folder):
    with av.open(str(path := folder / "hour.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast"})
        stream.width, stream.height = 160, 120
        for n in range(90_000):
            container.mux(
                stream.encode(
                    av.VideoFrame.from_ndarray(np.full((180, 160), n % 200, np.uint8), format="yuv420p")
                )
            )
        container.mux(stream.encode())
    with timed("open an hour of video"):
        made = Project.create(folder / "p", path)
    with made, timed("read a frame from its middle"):
        made.image(45_123)
    row("peak memory", f"{peak_gb():.2f} GB")


def batch(folder):
    movie = synthetic_timelapse(20, (300, 400))
    with Project.create(folder / "p", movie.images, ordered=False) as made:
        for frame in (0, 9, 19):
            made.commit(frame, movie.boxes_of(MITOTIC)[frame])
        made.export_model(path := folder / "model.safetensors")
    for n, image in enumerate(movie.images):
        Image.fromarray(image).save(folder / f"{n}.png")
    row("frames", "workers", "seconds", "peak memory of all processes, MB")
    for count, workers in ((1000, 2), (10_000, 2), (10_000, 1)):
        if not (images := folder / f"{count} frames").exists():
            images.mkdir()
            for n in range(count):
                (images / f"{n}.png").hardlink_to(folder / f"{n % 20}.png")
        command = [
            Path(sys.executable).with_name("activeloc"),
            "detect",
            path,
            images,
            "--out",
            folder / "boxes.csv",
            "--workers",
            str(workers),
        ]
        started, peak = time.perf_counter(), 0
        with psutil.Popen(
            command, env=os.environ | {"ACTIVELOC_THREADS": "1"}, stdout=subprocess.DEVNULL
        ) as run:
            while run.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, sum(each.memory_info().rss for each in [run, *run.children(True)]))
                time.sleep(0.3)
        row(count, workers, round(time.perf_counter() - started, 1), peak >> 20)


with tempfile.TemporaryDirectory() as scratch:
    {"project": project, "frame": frame, "video": video, "batch": batch}[sys.argv[1]](Path(scratch))
