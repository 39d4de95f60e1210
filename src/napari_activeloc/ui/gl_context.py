"""Keeping napari 0.10 from crashing after a layer is removed."""

from __future__ import annotations

from napari import Viewer
from napari.components import ViewerModel


def guard_layer_removal(viewer: ViewerModel) -> None:
    """On removing a layer, napari sends its waiting OpenGL commands to whichever context is current.

    After another widget was painted, that is not the canvas's. The next paint then lacks its buffers.
    """
    if isinstance(viewer, Viewer):  # a bare model has no canvas
        canvas = viewer.window._qt_viewer.canvas.native
        viewer.layers.events.removing.connect(lambda _: canvas.makeCurrent())
