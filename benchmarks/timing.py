"""What the cases of features.py share: the stopwatch, and generated images."""

import resource
import time
from contextlib import contextmanager

from PIL import Image
from scenes import scenes

from napari_activeloc import Project

CASES = {}
FIELD = {"count": 40, "shape": (480, 640)}
_results = []


def case(function):
    """It takes an empty folder and the scale, and first says its `size`."""
    CASES[function.__name__] = function
    return function


def size(words):
    print(words, end=" | ")


def note(words):
    _results.append(words)


def note_seconds(what, seconds):
    note(f"{what} {seconds:.2g} s" if seconds < 10 else f"{what} {seconds:.0f} s")


@contextmanager
def timed(what, times=1):
    started = time.perf_counter()
    yield
    note_seconds(what, (time.perf_counter() - started) / times)


def finish():
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(", ".join([*_results, f"{peak / 2**20:.1f} GB"]))


def fields(folder, names, different=10, **options):
    """A folder in which a few images take turns under these names, and the boxes of each."""
    images, truth = scenes(different, **options)
    (folder / "images").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.png")
    for number, name in enumerate(names):
        (folder / "images" / f"{name}.png").hardlink_to(folder / f"{number % different}.png")
    return folder / "images", [truth[number % different] for number in range(len(names))]


def taught(folder, frames, **options):
    """A project of stills in which the forest has learned three, and the boxes of all."""
    images, truth = fields(folder, [f"{number:06}" for number in range(frames)], **FIELD | options)
    project = Project.create(folder / "p.activeloc", images, ordered=False, detector="hough")
    for frame in range(3):
        project.commit(frame, truth[frame])
    project.learn()
    return project, truth
