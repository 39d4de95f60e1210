"""The first page: choosing images, and starting or resuming their project."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLineEdit

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images import Layout
from napari_activeloc.project import Project
from napari_activeloc.project.places import SUFFIX, unused_path
from napari_activeloc.settings import Settings
from napari_activeloc.store.database import is_database
from napari_activeloc.ui import mirror, sources
from napari_activeloc.ui.lane import Lane
from napari_activeloc.ui.sources import Source
from napari_activeloc.ui.widgets.layout_form import LayoutForm
from napari_activeloc.ui.widgets.method_form import MethodForm
from napari_activeloc.ui.widgets.parts import (
    Choice,
    Page,
    button,
    column,
    file_to_open,
    file_to_save,
    folded,
    folder_to_open,
    form,
    holder,
    made,
    row,
    text,
    tip,
)


class StartPage(Page):
    opened = Signal(object, list)
    """A project, and the layers that show its images."""
    said = Signal(str, bool)

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self.lane = Lane()
        self.lane.failed.connect(self._on_failed)
        self.source: Source | None = None
        self._finder: Callable[[Layout, Progress], Source] | None = None
        self._layout, self._settings, self._path = Layout(), Settings(), Path()
        self._lacks_images: Path | None = None
        self._start_at_once = False
        self.layer = Choice({}, self._choose_layer, "An image layer that is open in napari.")
        self.images = LayoutForm(self._change_layout, lambda chosen: self._change_settings(channels=chosen))
        self.classes = made(QLineEdit, placeholderText="for example: mitotic, interphase")
        self.classes.setToolTip(
            tip("What you will box. Separate several kinds with commas. You can add more later.")
        )
        self.method = MethodForm(self._change_settings)
        self._about, self._where = text(), text()
        self.start = button("Start", self.begin)
        self.start.setStyleSheet("font-weight: bold; padding: 6px")
        self._new = holder(
            column(
                self.images,
                form({"Kinds of object": self.classes}),
                folded("Detector and method", self.method),
            )
        )
        self._chosen = holder(
            column(
                self._about,
                self._new,
                self.start,
                self._where,
                button("Start a new project in another file…", self._choose_path),
            )
        )
        self.lay_out(
            form({"Image layer": self.layer}),
            row(
                button("Open a folder…", lambda: self.open(folder_to_open(self, "A folder of images"))),
                button(
                    "Open a file…",
                    lambda: self.open(file_to_open(self, "A stack, a video or a project")),
                    "A TIFF stack, a video, or a saved project.",
                ),
            ),
            self._chosen,
        )
        self._chosen.hide()
        self._events = (viewer.layers.events.inserted, viewer.layers.events.removed)
        for emitter in self._events:
            emitter.connect(self._on_layers)

    @property
    def hint(self) -> str:
        if self.source is None:
            return "Open your images here, or drag them into napari."
        return "Press Start to go on where you left off." if self._path.exists() else "Press Start."

    def stop(self) -> None:
        self.lane.close()
        for emitter in self._events:
            emitter.disconnect(self._on_layers)

    def refresh(self) -> None:
        layers = [
            layer
            for layer in self._viewer.layers
            if isinstance(layer, Image) and mirror.ROLE not in layer.metadata
        ]
        known = self.layer.values
        self.layer.offer({layer: layer.name for layer in layers})
        self.layer.setEnabled(bool(layers))
        gone = self.source is not None and any(layer not in layers for layer in self.source.layers)
        new = [layer for layer in layers if layer not in known]
        opening_project = self.lane.busy and self._lacks_images is not None
        if (new or gone or self._finder is None) and not opening_project:
            self._choose_layer((new or layers or [None])[-1])

    def forget(self) -> None:
        self.source = self._finder = None
        self._chosen.hide()

    def start_when_ready(self, classes: str) -> None:
        self.classes.setText(classes)
        self._start_at_once = True

    def open(self, path: Path | None) -> None:
        """Images, or a project."""
        if path is not None and (is_database(path) or path.suffix == SUFFIX):
            self._lacks_images = path
            self._run(lambda progress: _reopened(path, None, progress), [])
        elif path is not None:
            self._choose(partial(sources.of_files, path))

    def begin(self) -> None:
        if (source := self.source) is None or self.lane.busy:
            return
        path, layout, settings = self._path, self._layout, self._settings
        names = [name.strip() for name in self.classes.text().replace(";", ",").split(",") if name.strip()]

        def create(progress: Progress) -> Project:
            if path.exists():
                return _reopened(path, source.images, progress)
            chosen: dict[str, Any] = settings.model_dump(exclude={"parameters"}) | {
                "parameters": settings.parameters.get(settings.detectors[0], {})
            }
            ordered = source.frames.layout.ordered
            return Project.create(
                path,
                source.images,
                ordered=ordered,
                layout=layout,
                classes=names,
                progress=progress,
                **chosen,
            )

        self._run(create, source.layers)

    def _run(self, work: Callable[[Progress], Project], layers: list[Image]) -> None:
        def done(project: Project) -> None:
            self._lacks_images = None
            self.opened.emit(project, layers)

        self.lane.run(lambda progress: (mirror.warm_up(), work(progress))[1], done, "Opening")

    def _on_layers(self, event: Any) -> None:
        self.refresh_soon()

    def _on_failed(self, message: str) -> None:
        """A project whose images have moved waits for the user to choose them."""
        if self._lacks_images and "images=" in message:
            message = message.partition(" (in a script")[0] + ": choose them here, then press Start."
            if self.source:
                self._show_source(self.source)
        else:
            self._lacks_images = None
        self.said.emit(message, True)

    def _choose_layer(self, layer: Image | None) -> None:
        if layer is None:
            self.forget()
            return
        self.layer.choose(layer)
        self._choose(partial(sources.of_layers, sources.channels_of(layer, self.layer.values)))

    def _choose(self, finder: Callable[[Layout, Progress], Source]) -> None:
        self.forget()
        self._finder, self._settings = finder, self._settings.changed(channels=None)
        self._look(Layout())

    def _change_layout(self, **changes: Any) -> None:
        self._look(self._layout.model_copy(update=changes))

    def _look(self, layout: Layout) -> None:
        def look(progress: Progress) -> Source:
            assert finder is not None
            source = finder(layout, progress)
            with source.frames:
                source.frames.channel_names  # noqa: B018  # read from the files here, and remembered
            return source

        def done(source: Source) -> None:
            self._layout = layout
            self._show_source(source)
            if self._start_at_once:
                self._start_at_once = False
                self.begin()

        finder = self._finder
        self.lane.run(look, done, "Opening")

    def _show_source(self, source: Source) -> None:
        self.source, frames = source, source.frames
        name = frames.root.name if frames.root else source.layers[0].name
        self._about.setText(f"{name}: {len(frames)} frame{'s' * (len(frames) > 1)}")
        self.images.show_frames(frames, frames.channel_names, self._settings.channels)
        self._use_path(self._lacks_images or source.project)
        self._chosen.show()

    def _use_path(self, path: Path) -> None:
        self._path = path
        self._new.setVisible(not path.exists())
        self._where.setText(
            f"Your work {'is' if path.exists() else 'will be'} saved as you go, in:\n{breakable(path)}"
        )

    def _choose_path(self) -> None:
        if path := file_to_save(self, "A new project file", self._path, SUFFIX):
            self._lacks_images = None
            self._use_path(unused_path(path))  # a project is never overwritten

    def _change_settings(self, **changes: Any) -> None:
        try:
            self._settings = self._settings.changed(**changes)
        except ActiveLocError as error:
            self.said.emit(str(error), True)
        self.method.show_settings(self._settings)


def breakable(path: Path) -> str:
    """With room for a line break after every few characters."""
    return "\u200b".join(str(path)[at : at + 12] for at in range(0, len(str(path)), 12))


def _reopened(path: Path, images: Any, progress: Progress) -> Project:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Work on")  # the window says it itself
        return Project.open(path, images, progress=progress)
