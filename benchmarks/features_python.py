"""The cases of features.py that a script would meet. They use the forest."""

from dataclasses import replace

import av
import numpy as np
from scenes import mistakes, saved, scenes
from timing import case, fields, note, size, taught, timed

from napari_activeloc import Box, Layout, Project
from napari_activeloc.formats import Imported
from napari_activeloc.images import describe, open_frames
from napari_activeloc.report import save_results
from napari_activeloc.sample import synthetic_stacks


@case
def plate(folder, scale):
    wells = [f"{row}{column:02}" for row in "ABCDEFGHIJ" for column in range(1, 21)]
    names = [
        f"p_{well}_s{site}_w{channel}" for well in wells for site in range(25 * scale) for channel in (1, 2)
    ]
    images, _ = fields(folder, names)
    size(f"{len(names):,} files")
    with timed("open"):
        frames = open_frames(images)
    with frames, timed("describe"):
        describe(frames)


@case
def video(folder, scale):
    size(f"{6 * scale} minutes")
    with av.open(str(path := folder / "video.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = 160, 120
        for number in range(9000 * scale):
            pixels = np.full((180, 160), number % 200, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="yuv420p")))
        container.mux(stream.encode())
    with timed("open"):
        project = Project.create(folder / "p", path)
    with project, timed("read a frame"):
        project.image(4512 * scale)


@case
def boxes(folder, scale):
    size(f"{20_000 * scale:,} boxes")
    images, _ = fields(folder, range(2000 * scale))
    row = [Box(6 * n, 2, 6 * n + 5, 9, origin="imported") for n in range(10)]
    with Project.create(folder / "p", images) as project:
        project.import_boxes(Imported(dict.fromkeys(range(len(project)), row)), "complete")
        with timed("export"):
            project.export(folder / "boxes.csv")
    with Project.create(folder / "q", images) as project, timed("import"):
        project.import_boxes(folder / "boxes.csv")
    with timed("reopen"):
        project = Project.open(folder / "p")
    with project, timed("edit", 100):
        for n in range(100):
            project.add(n, Box(0, 10, 5, 15))


@case
def crowded_frame(folder, scale):
    side = round(32 * (1000 * scale) ** 0.5) + 32
    size(f"{1000 * scale:,} objects")
    images, truth = scenes(4, count=900, shape=(992, 992))
    tiles = -(-side // 992)
    large = np.tile(images[3], (tiles, tiles))[:side, :side]
    with Project.create(
        folder / "p", saved(folder / "images", [*images[:3], large]), detector="hough"
    ) as project:
        for frame in range(3):
            project.commit(frame, truth[frame])
        project.learn()
        with timed("propose"):
            proposals = project.propose(3)
        with timed("confirm"):
            project.commit(3, proposals)


@case
def classes(folder, scale):
    """Each class has three objects in a frame, and differs from the others by its brightness."""
    count = 2 * scale
    size(f"{count} classes")
    images, truth = scenes(8, count=3 * count, shape=(480, 640))
    for image, boxes in zip(images, truth, strict=True):
        for place, box in enumerate(boxes):
            boxes[place] = replace(box, label=f"class {place % count}")
            left, top, right, bottom = map(int, box.edges)
            pattern = np.random.default_rng(place % count).uniform(0.4, 1.3, (3, 3))
            patch = image[max(top, 0) : bottom, max(left, 0) : right]
            rows, columns = (np.arange(length) * 3 // length for length in patch.shape)
            patch[:] = (patch * pattern[np.ix_(rows, columns)]).clip(0, 255)
    with Project.create(folder / "p", images, ordered=False, detector="hough") as project:
        for frame in range(3):
            project.commit(frame, truth[frame])
        project.propose(3)
        with timed("round"):
            project.commit(3, truth[3])
            project.propose(4)
        with timed("propose", 3):
            wrong = sum(mistakes(project.propose(frame), truth[frame]) for frame in (5, 6, 7))
        note(f"{wrong} mistakes")
        project.export_model(folder / "model.safetensors")
    note(f"project {(folder / 'p').stat().st_size >> 20} MB")


@case
def counting(folder, scale):
    size(f"{50 * scale} frames")
    project, _ = taught(folder, 50 * scale)
    with project:
        with timed("detect"):
            project.predict()
        with timed("count"):
            project.counts.results()
        with timed("start an audit"):
            project.audit.start()
        with timed("save the results"):
            save_results(project, folder / "results")


@case
def search(folder, scale):
    size(f"{50 * scale} frames")
    project, _ = taught(folder, 50 * scale, count=2)
    with project:
        with timed("first page"):
            page = project.questions.likeliest(12)
        project.questions.answer_page((question, "yes") for question in page)
        with timed("next page"):
            project.questions.likeliest(12, wait=False)


@case
def stack(folder, scale):
    stacks = synthetic_stacks(3)
    size(f"{np.prod(stacks.images.shape[1:]) * scale / 1e6:.1f} million voxels")
    with Project.create(folder / "p", stacks.images, layout=Layout(axes="PZYX", z="volume")) as project:
        for frame in range(2):
            project.commit(frame, stacks.boxes[frame])
        project.propose(2)
        with timed("detect"):
            project.detect(np.tile(stacks.images[2], (1, 2, 5) if scale > 1 else 1))


def walkers(frame):
    """Six objects are in view at any time, each for 200 frames."""
    boxes = []
    for lane in range(6):
        generation, age = divmod(frame + 33 * lane, 200)
        boxes.append(Box(20 + age, 20 + 30 * lane, 30 + age, 40 + 30 * lane, track=6 * generation + lane))
    return boxes


@case
def track_edits(folder, scale):
    """Every 100th frame is checked. The others hold imported predictions, so that no detector has to run."""
    length = 1000 * scale
    size(f"{length:,} frames")
    movie = np.broadcast_to(np.zeros((220, 250), np.uint8), (length, 220, 250))
    with Project.create(folder / "p", movie, layout=Layout(axes="TYX"), detector="hough") as project:
        found = {
            frame: [replace(box, score=0.9, track=None) for box in walkers(frame)] for frame in range(length)
        }
        project.import_boxes(Imported(found), "predictions")
        for frame in range(0, length, 100):
            project.commit(frame, walkers(frame))
        tracks = project.tracks
        one, other, *rest = (box.track for box in walkers(550))
        edits = {
            "first reading": lambda: None,
            "swap": lambda: tracks.swap(550, one, other),
            "split": lambda: tracks.cut(550, rest[0]),
            "hide": lambda: tracks.hide(550, 560, rest[1]),
            "delete": lambda: tracks.delete(550, rest[2]),
            "accept": lambda: tracks.accept(550, rest[3]),
        }
        for name, edit in edits.items():
            with timed(name):
                edit()
                tracks.boxes(555, wait=False)
