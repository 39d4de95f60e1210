"""napari's File menu: sample data, readers and a writer."""

from __future__ import annotations

from collections.abc import Callable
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
from napari_activeloc.images import Frames, Layout, LazyStack, display_stack, open_frames
from napari_activeloc.project.places import data_folder
from napari_activeloc.ui.conventions import CLEAR, IMAGES, ORDERED, RIGHT, ROLE, to_napari
from napari_activeloc.ui.image_layers import layer_data
from napari_activeloc.ui.launch import panel_of
from napari_activeloc.ui.layer_marks import reader_of_layer
from napari_activeloc.ui.sources import images_of_layers
from napari_activeloc.ui.widgets.panel import Panel

LayerData = list[tuple[Any, ...]]
Reader = Callable[[str], LayerData]
_NO_LAYER: LayerData = [(None,)]
_SAMPLE_SLIDE_SHAPE = (4096, 6144)


def synthetic_sample() -> LayerData:
    return [(sample.synthetic_timelapse().images, {"name": sample.SYNTHETIC_NAME}, "image")]


def tissue_sample() -> LayerData:
    tissue = sample.synthetic_tissue()
    options = _calibrated({"y": tissue.pixel_um, "x": tissue.pixel_um})
    return [(tissue.images, {"name": "Stained tissue (synthetic)", "rgb": True, **options}, "image")]


def stacks_sample() -> LayerData:
    stacks = sample.synthetic_stacks()
    options = _calibrated({"z": stacks.z_step_um, "y": stacks.pixel_um, "x": stacks.pixel_um})
    return [(stacks.images, {"name": "Nuclei in z stacks (synthetic)", **options}, "image")]


def cetres_sample() -> LayerData:
    with napari_progress(total=100, desc="Downloading 13 MB") as bar:
        files = sample.download_cetres(progress=lambda fraction: bar.update(round(100 * fraction) - bar.n))
    show_info(sample.CETRES_CREDIT)
    return _image_layers(files, "CeTReS frames", {ORDERED: True})


def slide_sample() -> LayerData:
    path = data_folder() / "Tissue slide (synthetic).ome.tif"
    if not path.exists():
        with napari_progress(total=100, desc="Making the slide") as bar:
            slide = sample.SyntheticSlide(_SAMPLE_SLIDE_SHAPE)
            slide.save(path, lambda fraction: bar.update(round(100 * fraction) - bar.n))
    return _image_layers(path, "Tissue slide", {})


def project_reader(path: str | list[str]) -> Reader | None:
    return _read_project if isinstance(path, str) else None


def video_reader(path: str | list[str]) -> Reader | None:
    return _read_images if isinstance(path, str) else None


def slide_reader(path: str | list[str]) -> Reader | None:
    """Also for vendors' files. It takes no folders: napari would then ask which reader to use for each."""
    return _read_images if isinstance(path, str) else None


def boxes_reader(path: str | list[str]) -> Reader | None:
    """Many programs write JSON and XML, so the content decides."""
    return _read_boxes if isinstance(path, str) and not formats.is_other_document(Path(path)) else None


def write_boxes(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """The plugin's own layer stands for the whole project. Any other is drawn on the top visible image."""
    panel = _working_panel() if ROLE in attributes["metadata"] else None
    if panel is not None and panel.dock.project is not None:
        result = panel.dock.project.export(path)
    else:
        result = _write_shapes(path, attributes["name"])
    if result.left_out:
        show_warning(f"{len(result.left_out)} unchecked or unreadable frame(s) were left out.")
    if result.notes:
        show_info(" ".join(result.notes))
    return [path]


def _calibrated(steps_um: dict[str, float]) -> dict[str, Any]:
    """A layer's options, for unrelated fields with these further axes."""
    return {
        "axis_labels": ("field", *steps_um),
        "scale": (1, *steps_um.values()),
        "units": ("pixel", *["µm"] * len(steps_um)),
    }


def _read_project(path: str) -> LayerData:
    panel_of(_viewer()).start_page.open(Path(path))
    return _NO_LAYER


def _read_images(path: str) -> LayerData:
    return _image_layers(Path(path), Path(path).stem, {})


def _read_boxes(path: str) -> LayerData:
    """Into the open project or, without one, as a Shapes layer over the top image."""
    if panel := _working_panel():
        panel.import_file(Path(path))
        return _NO_LAYER
    layer, frames = _top_image()
    with frames:
        found = formats.read(path, frames)
    if left_out := found.unmatched + found.skipped:
        show_warning(f"{len(left_out)} left out: {'; '.join(left_out[:10])}")
    if found.notes:
        show_info(" ".join(found.notes))
    shapes = []
    labels = []
    for frame, boxes in found.boxes.items():
        index = _index_in_layer(layer, frames, frame)
        for box in boxes:
            corners = to_napari(np.array(box.edges)[[[0, 1], [2, 1], [2, 3], [0, 3]]])
            shapes.append(np.column_stack([np.tile(index, (4, 1)), corners]))
            labels.append(box.label)
    options = {
        "name": Path(path).stem,
        "ndim": layer.ndim,
        "features": {"label": labels},
        "edge_color": RIGHT,
        "face_color": CLEAR,
        "scale": layer.scale,
        "translate": layer.translate,
        "rotate": layer.rotate,
        "shear": layer.shear,
        "affine": layer.affine.affine_matrix,
        "units": layer.units,
    }
    return [(shapes, options, "shapes")]


def _index_in_layer(layer: Image, frames: Frames, frame: int) -> list[int]:
    """Along the layer's axes before y and x."""
    pixels = layer.data[0] if layer.multiscale else layer.data
    if isinstance(pixels, LazyStack):
        return list(pixels.sliders.index_of(frame))
    if frames.shape:
        position = frames.position(frame)
        return [position.get(axis, 0) for axis in (frames.layout.axes or "T")[: layer.ndim - 2]]
    return [frame] if layer.ndim > 2 else []


def _write_shapes(path: str, name: str) -> formats.Exported:
    """napari gives a writer no layer, but only the layer knows where its shapes lie over the image."""
    layers = _viewer().layers
    if name not in layers:
        raise ActiveLocError(f"Add {name} to the viewer, over its image, before saving it as boxes.")
    image, frames = _top_image()
    with frames:
        found = reader_of_layer(layers[name], image, frames, None)(None, silent)
        checked = frozenset(found.classes)
        annotated = [formats.FrameBoxes(frame, boxes, checked) for frame, boxes in found.boxes.items()]
        return formats.write(path, None, frames, found.classes, annotated)


def _image_layers(files: Path | list[Path], name: str, metadata: dict[str, Any]) -> LayerData:
    frames = open_frames(files)
    layers = layer_data(display_stack(frames), name, frames.channel_names)
    return [
        (data, options | {"metadata": {IMAGES: files, **metadata}}, kind) for data, options, kind in layers
    ]


def _viewer() -> napari.Viewer:
    viewer = napari.current_viewer()
    if viewer is None:
        raise ActiveLocError("Open a napari window first.")
    return viewer


def _working_panel() -> Panel | None:
    """The dock, if it has a project open."""
    panels = (widget for widget in _viewer().window.dock_widgets.values() if isinstance(widget, Panel))
    return next((panel for panel in panels if panel.view is not None), None)


def _top_image() -> tuple[Image, Frames]:
    for layer in reversed(_viewer().layers):
        if isinstance(layer, Image) and layer.visible and ROLE not in layer.metadata:
            return layer, images_of_layers([layer], Layout(), silent).frames
    raise ActiveLocError("Open the images that these boxes belong to, and make them visible.")
