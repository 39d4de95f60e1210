import time

import pytest

from napari_activeloc.session.closing import wait_until_closed
from napari_activeloc.session.dock import DockController
from napari_activeloc.session.scheduler import Scheduler
from napari_activeloc.session.viewport import Viewport


class Host:
    """Stands where napari would: it runs the scheduler and shows each frame. Its clock is set by hand."""

    def __init__(self):
        self.now = 0.0
        self.said = []
        self.scheduler = Scheduler(clock=lambda: self.now)
        self._crashes = []
        self.scheduler.crashed.connect(self._crashes.append)
        self.dock = DockController(self.scheduler)
        self.dock.messages.posted.connect(lambda words, _: self.said.append(words))
        self.dock.started.connect(self._on_started)

    def _on_started(self, controller):
        self.controller = controller
        self.project = controller.project
        self.state = controller.state
        self.editor = controller.editor
        self.frames = controller.frame_review
        self.state.boxes_changed.connect(self._draw)
        self.state.view_requested.connect(self._fit)

    def _draw(self):
        self.state.note_drawn()

    def _fit(self, target):
        self.look_at(target if isinstance(target, tuple) else (0, 0, *self.state.frame_size))

    def look_at(self, region):
        """On a canvas that is 700 pixels wide."""
        self.state.set_viewport(Viewport(region, 700 / (region[2] - region[0])))
        self._draw()

    def wait(self, condition, time_passes=False):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, (self.dock.hint, self.said)
            due = self.scheduler.run_due()
            if self._crashes:
                raise self._crashes.pop()
            if time_passes and due is not None:
                self.now += due + 1e-6
            time.sleep(0.001)

    def settle(self):
        """Until all work is done, and long enough for the user to have seen the result."""
        self.wait(lambda: self.scheduler.is_idle, time_passes=True)
        self.now += 1

    def open(self, project):
        project.close()
        self.dock.opener.open(project.path)
        self.settle()

    def go_to(self, frame):
        self.state.go_to(frame)
        self.settle()

    def press(self, key):
        self.controller.press(key)
        self.settle()

    def close(self):
        project = self.dock.project
        self.dock.shut_down()
        if project is not None:
            wait_until_closed(project.path)


@pytest.fixture
def host():
    host = Host()
    yield host
    host.close()


@pytest.fixture
def working(host, trained):
    """At frame 5 of six scenes, two of them checked, with four proposals."""
    host.open(trained)
    host.go_to(5)
    assert len(host.state.proposals) == 4
    return host
