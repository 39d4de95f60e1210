"""Opening napari with the plugin in it."""

from __future__ import annotations

from pathlib import Path

import napari

from napari_activeloc.ui.widgets.panel import Panel

PLUGIN = "napari-activeloc"
WIDGET = "Annotate"


def panel_of(viewer: napari.Viewer) -> Panel:
    """The viewer's dock, which is opened if need be."""
    return viewer.window.add_plugin_dock_widget(PLUGIN, WIDGET)[1]


def launch(path: Path | None, sample: bool) -> None:
    viewer = napari.Viewer(title="napari-activeloc")
    panel = panel_of(viewer)
    if window := panel.window():
        window.showMaximized()
    if sample:
        viewer.open_sample(PLUGIN, "synthetic")
        panel.start_page.start_when_ready(classes="mitotic")
    elif path:
        panel.start_page.open(path)
    napari.run()
