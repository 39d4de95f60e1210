"""Someone at a real viewer, with a mouse and a keyboard."""

import threading

import numpy as np
from qtpy.QtCore import QEvent, QEventLoop, QPointF, Qt, QTimer
from qtpy.QtGui import QEnterEvent, QKeyEvent, QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_activeloc.ui.launch import panel_of
from napari_activeloc.ui.widgets.page import STEPS

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
NO_BUTTON, PLAIN = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
CONTROL = Qt.KeyboardModifier.ControlModifier
PATIENCE_MS = 120_000
THREADS = ("activeloc-task", "activeloc-closing")


class User:
    def __init__(self, viewer):
        self.viewer, self.panel = viewer, panel_of(viewer)
        self._canvas = viewer.window._qt_viewer.canvas

    @property
    def view(self):
        return self.panel.view

    @property
    def controller(self):
        return self.panel.dock.controller

    @property
    def state(self):
        return self.controller.state

    @property
    def project(self):
        return self.panel.dock.project

    @property
    def opener(self):
        return self.panel.dock.opener

    @property
    def painting(self):
        return self._canvas._scene_canvas.events.draw

    def wait(self, condition):
        for _ in range(PATIENCE_MS // 10):
            if condition():
                return
            self.pause(10)
        raise TimeoutError(f"{self.panel.hint.text()} {self.panel.message.text()}")

    def pause(self, ms):
        loop = QEventLoop()
        QTimer.singleShot(ms, loop.quit)
        loop.exec()

    def settle(self):
        """Until the dock has nothing running or timed. The network may still be training."""
        self.pause(20)
        self.wait(lambda: self.panel.dock.scheduler.is_idle)

    def confirm(self):
        """Look at the frame, and press Enter."""
        self.wait(lambda: self.state.has_proposals and self.state.seen.is_seen)
        self.press("Return")

    def leave(self):
        """Close the window, whatever is going on, and wait for its threads."""
        if self.viewer:
            viewer = self.viewer
            self.viewer = None
            viewer.close()
        self.wait(lambda: not any(thread.name in THREADS for thread in threading.enumerate()))
        self.pause(20)

    def open(self, path):
        self.panel.start_page.open(path)
        self.settle()

    def start(self):
        self.settle()
        self.take_next_step("Start")
        self.wait(lambda: self.view)
        self.settle()

    def push(self, widget, button=LEFT, at=None):
        QTest.mouseClick(widget, button, PLAIN, at or widget.rect().center())

    def choose(self, choice, value):
        choice.choose(value)
        choice.activated.emit(choice.currentIndex())

    def take_next_step(self, title):
        """Press the main button, once it says this."""
        self.wait(lambda: title in self.panel.main_button.text())
        self.push(self.panel.main_button)

    def open_tab(self, page):
        steps = self.panel.steps
        self.push(steps.step_bar, at=steps.step_bar.tabRect(STEPS.index(page.step)).center())
        self.pause(20)
        self.push(steps.page_bar, at=steps.page_bar.tabRect(steps.siblings(page).index(page)).center())
        self.settle()

    def on_screen(self, x, y):
        image = self.view.adapter.image
        world = np.array(image.data_to_world([0] * (image.ndim - 2) + [y - 0.5, x - 0.5]))[-2:]
        world = world if self.viewer.dims.displayed[0] < self.viewer.dims.displayed[1] else world[::-1]
        return QPointF(
            *self._canvas.view.scene.node_transform(self._canvas._scene_canvas.scene).map(world[::-1])[:2]
        )

    def mouse(self, kind, point, button=NO_BUTTON, held=NO_BUTTON):
        QApplication.sendEvent(self._canvas.native, QMouseEvent(kind, point, point, button, held, PLAIN))

    def hover(self, x, y):
        QApplication.sendEvent(self._canvas.native, QEnterEvent(*[self.on_screen(x, y)] * 3))
        self.mouse(QEvent.Type.MouseMove, self.on_screen(x, y))
        self.pause(40)

    def click(self, x, y, button=LEFT):
        point = self.on_screen(x, y)
        self.mouse(QEvent.Type.MouseButtonPress, point, button, button)
        self.mouse(QEvent.Type.MouseButtonRelease, point, button)
        self.pause(20)

    def drag(self, x0, y0, x1, y1, button=LEFT):
        start, end = self.on_screen(x0, y0), self.on_screen(x1, y1)
        self.mouse(QEvent.Type.MouseButtonPress, start, button, button)
        for point in (start + (end - start) * 0.01, (start + end) / 2, end):
            self.pause(25)
            self.mouse(QEvent.Type.MouseMove, point, held=button)
        self.pause(25)
        self.mouse(QEvent.Type.MouseButtonRelease, end, button)
        self.pause(20)

    def key(self, name, modifier=PLAIN, kind=QEvent.Type.KeyPress, repeat=False):
        text = name.lower() if len(name) == 1 else ""
        QApplication.sendEvent(
            self._canvas.native, QKeyEvent(kind, getattr(Qt.Key, f"Key_{name}"), modifier, text, repeat)
        )

    def press(self, name, modifier=PLAIN):
        self.key(name, modifier)
        self.key(name, modifier, QEvent.Type.KeyRelease)
        self.pause(20)
