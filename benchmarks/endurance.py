"""Rough use, after which nothing may be lost, broken, or labelled without the user.

xvfb-run python benchmarks/endurance.py gestures MINUTES [SEED]
python benchmarks/endurance.py kills COUNT
"""

import faulthandler
import os
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from common import row

from napari_activeloc import Box, Project

TESTS = Path(__file__).parent.parent / "tests"
sys.path.append(str(TESTS))
from scenes import HEIGHT, WIDTH, saved, scene, scenes, walking_discs  # noqa: E402

GESTURES_PER_PROJECT = 300
KEYS = [*["Return"] * 4, *"SRREAMXCYNGKJWQHBFV0123", "Left", "Right", "Escape", "Delete", "BracketLeft"]


def work_of(project):
    return [(project.boxes(frame), project.state(frame) == "checked") for frame in range(len(project))]


class Monkey:
    """Random gestures in a real viewer. Those that edit nothing must leave the work as it was."""

    def __init__(self, user, rng):
        self.user = user
        self.rng = rng

    def act(self):
        from user import CONTROL, RIGHT

        user, rng = self.user, self.rng
        editing = [
            lambda: user.drag(*self.point(), *self.point()),
            lambda: user.drag(*self.point(), *self.point(), RIGHT),
            lambda: user.click(*self.point()),
            lambda: user.click(*self.point(), RIGHT),
            lambda: user.press(rng.choice(KEYS)),
            lambda: user.press(rng.choice(KEYS)),
            lambda: user.press(rng.choice("ZYCV"), CONTROL),
            self.take_next_step,
        ]
        harmless = [self.change_page] * 3 + [self.wait] * 3
        harmless += [self.remove_layer, self.zoom, self.slide, self.detect, self.reopen, self.hide_class]
        if rng.random() < 0.6:
            rng.choice(editing)()
            return
        # A click is answered in the background, and a stretch of frames is accepted there.
        user.wait(lambda: not user.controller.clicks.is_pending and user.view.layers.up_to_date)
        is_writing = user.controller.commands.runner.busy
        before = work_of(user.project)
        action = rng.choice(harmless)
        action()
        assert is_writing or work_of(user.project) == before, action

    def point(self):
        return self.rng.uniform(3, WIDTH - 3), self.rng.uniform(3, HEIGHT - 3)

    def take_next_step(self):
        if not self.user.panel.main_button.text().endswith("…"):  # those open dialogs
            self.user.push(self.user.panel.main_button)

    def change_page(self):
        steps = self.user.panel.steps
        steps.show_page(self.rng.choice([*steps.pages, self.user.panel.annotate, self.user.panel.annotate]))
        self.user.pause(30)

    def wait(self):
        self.user.pause(self.rng.choice([50, 700, 1500]))

    def remove_layer(self):
        layers = [layer for layer in self.user.viewer.layers if layer not in self.user.view.adapter.layers]
        self.user.viewer.layers.remove(self.rng.choice(layers))
        self.user.pause(100)

    def zoom(self):
        self.user.viewer.scene.camera.zoom *= self.rng.choice([0.7, 1.4])

    def slide(self):
        self.user.viewer.dims.set_point(0, self.rng.randrange(len(self.user.project)))
        self.user.pause(30)

    def detect(self):
        self.user.controller.predict()

    def hide_class(self):
        self.user.state.hide_classes(
            self.rng.choices(self.user.project.classes.names, k=self.rng.randrange(2))
        )

    def reopen(self):
        """In the middle of whatever is going on."""
        user = self.user
        path = user.project.path
        if self.rng.random() < 0.5:
            user.push(user.panel.close_button)
        else:
            user.viewer.layers.remove(user.view.adapter.image)
        user.pause(50)
        user.panel.start_page.open(path)
        user.wait(lambda: user.view)


def gestures(folder, minutes, seed=0):
    import napari
    from user import User

    faulthandler.enable()
    errors = []
    sys.excepthook = lambda *error: errors.append(error[1])
    user = User(napari.Viewer())
    user.viewer.window.resize(1366, 768)
    user.panel.dock.scheduler.crashed.connect(errors.append)
    rng = random.Random(seed)
    monkey = Monkey(user, rng)
    deadline = time.monotonic() + 60 * minutes
    done = 0
    while time.monotonic() < deadline:
        if done % GESTURES_PER_PROJECT == 0:
            is_video = done // GESTURES_PER_PROJECT % 2 == 0
            images, truth = walking_discs() if is_video else scenes(12, rings=2)
            detector = rng.choice(["auto", "hough", "hough", "lsvm"])
            images = saved(folder / f"images {done}", images)
            with Project.create(folder / str(done), images, ordered=is_video, detector=detector) as project:
                for frame in (0, 5):
                    project.commit(frame, truth[frame])
            user.panel.start_page.open(project.path)
            user.wait(lambda path=project.path: user.view and user.project.path == path)
            row(f"{done} gestures so far", detector)
        monkey.act()
        done += 1
        if errors:
            raise errors[0]
    user.leave()
    row(f"{done} gestures in {minutes} minutes, with no error")


def migrate(path):
    Project.open(path).close()


def train(path):
    with Project.open(path) as project:
        project.retrain()


def scan(path):
    with Project.open(path) as project:
        project.predict()


def prepared_projects(folder):
    """For each job, the file that it starts from."""
    fixtures = TESTS / "fixtures" / "format-1"
    shutil.copytree(fixtures / "images", folder / "images")
    with tarfile.open(fixtures / "projects.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    images, truth = scenes(6)
    with Project.create(folder / "stills", saved(folder / "fields", images), detector="hough") as project:
        for frame in range(4):
            project.commit(frame, truth[frame])
        project.learn()
    patch, boxes = scene(0, count=30, shape=(512, 512))
    with tifffile.TiffWriter(folder / "slide.tif") as tiff:
        tiff.write(slide := np.tile(patch, (6, 6)), tile=(256, 256), subifds=1)
        tiff.write(slide[::4, ::4], tile=(256, 256), subfiletype=1)
    with Project.create(folder / "slide", folder / "slide.tif", detector="hough") as project:
        project.commit(0, boxes, region=(0, 0, 512, 512))
        project.learn()
    return {migrate: folder / "hough.activeloc", train: folder / "stills", scan: folder / "slide"}


def outcome(job, path):
    """What the project holds once the job has been finished."""
    job(path)
    with Project.open(path) as project:
        found = project.predicted(0) if job is scan else project.propose(len(project) - 1)
        return work_of(project), project.checked_regions(0), [Box(*np.round(box.edges, 3)) for box in found]


def kills(folder, count):
    """Each job is killed at a random moment, and must then give what it gives undisturbed."""
    rng = random.Random(0)
    command = [sys.executable, __file__, "worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as workers:

        def run(job, path, patience_s):
            """Returns how long it ran, and whether it was still running when it was killed."""
            print(job.__name__, path, file=workers.stdin, flush=True)
            pid = int(workers.stdout.readline())
            started = time.monotonic()
            if patience_s is not None:
                time.sleep(patience_s)
                os.kill(pid, signal.SIGKILL)
            print(file=workers.stdin, flush=True)
            status = int(workers.stdout.readline())
            return time.monotonic() - started, status == signal.SIGKILL

        for job, original in prepared_projects(folder).items():
            expected = outcome(job, shutil.copy(original, folder / f"{job.__name__}-whole"))
            seconds, _ = run(job, shutil.copy(original, folder / f"{job.__name__}-timed"), None)
            killed = 0
            while killed < count / 3:
                path = shutil.copy(original, folder / f"{job.__name__}-{rng.random()}")
                killed += run(job, path, rng.uniform(0, seconds))[1]
                assert outcome(job, path) == expected
            row(job.__name__, f"{killed} kills within {seconds:.2f} s, and nothing lost")


def worker():
    """It forks for each job, which is quicker than starting Python, and has started no thread itself."""
    for line in sys.stdin:
        name, path = line.rstrip("\n").split(" ", 1)
        if not (pid := os.fork()):
            print(os.getpid(), flush=True)
            globals()[name](path)
            os._exit(0)
        sys.stdin.readline()
        print(os.waitpid(pid, 0)[1], flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "worker":
        worker()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            {"gestures": gestures, "kills": kills}[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))
