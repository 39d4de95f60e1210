"""napari's File menu: sample data, readers and a writer."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image
from napari.utils import progress as napari_progress
from napari.utils.notifications import show_info, show_warning

from napari_activeloc import formats, sample
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import silent
from napari_activeloc.images import Frames, Layout, lazy_stack, open_frames
from napari_activeloc.ui.display import layer_data
from napari_activeloc.ui.launch import panel_of
from napari_activeloc.ui.mirror import ROLE
from napari_activeloc.ui.sources import IMAGES, ORDERED, of_layers
from napari_activeloc.ui.stage import to_napari
from napari_activeloc.ui.widgets.panel import Panel

LayerData = list[tuple[Any, ...]]
_NO_LAYER: LayerData = [(None,)]


def synthetic_sample() -> LayerData:
    return [(sample.synthetic_timelapse().images, {"name": sample.SYNTHETIC_NAME}, "image")]


def cetres_sample() -> LayerData:
    with napari_progress(total=100, desc="Downloading 13 MB") as bar:
        files = sample.download_cetres(progress=lambda fraction: bar.update(round(100 * fraction) - bar.n))
    show_info(sample.CETRES_CREDIT)
    return _image_layers(files, "CeTReS frames", {ORDERED: True})


def project_reader(path: str | list[str]) -> Any:
    def read(path: str) -> LayerData:
        panel_of(_viewer()).start_page.open(Path(path))
        return _NO_LAYER

    return read if isinstance(path, str) else None


def video_reader(path: str | list[str]) -> Any:
    return (lambda path: _image_layers(Path(path), Path(path).stem, {})) if isinstance(path, str) else None


def boxes_reader(path: str | list[str]) -> Any:
    """Into the open project or, without one, as a Shapes layer over the top image."""

    def read(path: str) -> LayerData:
        if panel := _working_panel():
            panel.import_file(Path(path))
            return _NO_LAYER
        layer, frames = _top_image()
        with frames:
            found = formats.read(path, frames)
        if left_out := found.unmatched + found.skipped:
            show_warning(f"{len(left_out)} left out: {'; '.join(left_out[:10])}")
        axes = (
            (frames.layout.axes or "T")[: layer.ndim - 2]
            if frames.shape and IMAGES not in layer.metadata
            else None
        )
        shapes, labels = [], []
        for frame, boxes in found.boxes.items():
            index = (
                [frame] * (layer.ndim > 2)
                if axes is None
                else [frames.position(frame).get(a, 0) for a in axes]
            )
            for box in boxes:
                corners = to_napari(np.array(box.edges)[[[0, 1], [2, 1], [2, 3], [0, 3]]])
                shapes.append(np.column_stack([np.tile(index, (4, 1)), corners]))
                labels.append(box.label)
        options = {"name": Path(path).stem, "ndim": layer.ndim, "features": {"label": labels}}
        options |= {
            "edge_color": "#56b4e9",
            "face_color": "#00000000",
            "scale": layer.scale,
            "translate": layer.translate,
        }
        return [(shapes, options, "shapes")]

    return read if isinstance(path, str) else None


def write_boxes(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """The plugin's own layer stands for the whole project. Any other is taken as drawn on the top image."""
    if ROLE in attributes["metadata"] and (panel := _working_panel()) and panel.desk:
        result = panel.desk.project.export(path)
    else:
        with _top_image()[1] as frames:
            labels = attributes["features"].get("label")
            found = formats.from_shapes(
                data, frames, attributes["shape_type"], None if labels is None else list(labels)
            )
            pages = [
                formats.FrameBoxes(f, boxes, frozenset(found.classes)) for f, boxes in found.boxes.items()
            ]
            result = formats.write(path, None, frames, found.classes, pages)
    if result.left_out:
        show_warning(f"{len(result.left_out)} unchecked or unreadable frame(s) were left out.")
    return [path]


def _image_layers(files: Path | list[Path], name: str, metadata: dict[str, Any]) -> LayerData:
    frames = open_frames(files)
    layers = layer_data(lazy_stack(frames), name, frames.channel_names)
    return [
        (data, options | {"metadata": {IMAGES: files, **metadata}}, kind) for data, options, kind in layers
    ]


def _viewer() -> napari.Viewer:
    if (viewer := napari.current_viewer()) is None:
        raise ActiveLocError("Open a napari window first.")
    return viewer


def _working_panel() -> Panel | None:
    panels = (widget for widget in _viewer().window.dock_widgets.values() if isinstance(widget, Panel))
    return next((panel for panel in panels if panel.desk), None)


def _top_image() -> tuple[Image, Frames]:
    for layer in reversed(_viewer().layers):
        if isinstance(layer, Image):
            return layer, of_layers([layer], Layout(), silent).frames
    raise ActiveLocError("Open the images that these boxes belong to first.")
