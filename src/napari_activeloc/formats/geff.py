"""GEFF, the Graph Exchange File Format: a Zarr group with a node for each box, and an edge to its successor.

Positions are centres, with whole numbers at the centres of pixels, as napari has them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_activeloc.boxes import Box
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import Coordinates, Mark, from_centre, is_predicted
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.tracks import TrackNumbers, tracks_from_links
from napari_activeloc.formats.common.units import PIXEL, parse_unit
from napari_activeloc.images import Frames
from napari_activeloc.images.units import SECONDS, convert

_VERSION = "1.0"
_PROPERTY_TYPES = {
    **dict.fromkeys(("t", "track_id", "sequence"), "int64"),
    **dict.fromkeys(("z", "y", "x", "depth", "height", "width", "score"), "float64"),
    **dict.fromkeys(("unsure", "predicted"), "bool"),
    "label": "str",
}

_Node = dict[str, Any]
"""A node's properties. One that it lacks is None."""


def write_folder(folder: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    import zarr

    listed = list(items)
    nodes, edges = _graph(exporter, listed)
    names = [
        name
        for name in _PROPERTY_TYPES
        if name in ("t", "y", "x") or any(node[name] is not None for node in nodes)
    ]
    # Format 2 is the one that every reader of GEFF opens.
    group = zarr.open_group(folder, mode="w", zarr_format=2)
    group.create_array("nodes/ids", data=np.arange(len(nodes), dtype=np.uint64))
    group.create_array("edges/ids", data=np.array(edges, np.uint64).reshape(-1, 2))
    for name in names:
        is_missing = np.array([node[name] is None for node in nodes], bool)
        values = np.array([0 if node[name] is None else node[name] for node in nodes], _PROPERTY_TYPES[name])
        group.create_array(f"nodes/props/{name}/values", data=values)
        if is_missing.any():
            group.create_array(f"nodes/props/{name}/missing", data=is_missing)
    axes = [{"name": name, "type": "space", "unit": "pixel"} for name in "zyx" if name in names]
    frames = [[item.sequence.start, item.time, item.name, item.status] for item in listed]
    group.attrs["geff"] = {
        "geff_version": _VERSION,
        "directed": True,
        "axes": [{"name": "t", "type": "time", "unit": "frame"}, *axes],
        "node_props_metadata": {name: {"identifier": name, "dtype": _PROPERTY_TYPES[name]} for name in names},
        "edge_props_metadata": {},
        "track_node_props": {"tracklet": "track_id"} if "track_id" in names else None,
        "extra": {"activeloc": {"classes": exporter.classes, "frames": frames}},
    }


def _graph(exporter: Exporter, items: list[ExportFrame]) -> tuple[list[_Node], list[tuple[int, int]]]:
    """Each box links to the next of its track, and a mother's last box to each daughter's first."""
    numbers = TrackNumbers(items)
    nodes: list[_Node] = []
    edges = []
    latest: dict[int, int] = {}  # The last node so far of each track.
    for item in items:
        linked = {}
        for box in item.boxes:
            track = None if box.track is None else numbers.of_track(item.sequence.start, box.track)
            if track is not None:
                mother = exporter.mother_of(item, box)
                is_daughter = track not in latest and mother is not None
                before = numbers.of_track(item.sequence.start, mother or 0) if is_daughter else track
                if before in latest:
                    edges.append((latest[before], len(nodes)))
                linked[track] = len(nodes)
            nodes.append(_node(item, box) | {"track_id": track})
        latest |= linked
    return nodes, edges


def _node(item: ExportFrame, box: Box) -> _Node:
    x, y = box.centre
    node = {
        "sequence": item.sequence.start,
        "t": item.time,
        "y": y - 0.5,
        "x": x - 0.5,
        "height": box.height,
        "width": box.width,
        "label": box.label,
        "score": box.score,
        "unsure": box.unsure,
        "predicted": is_predicted(box),
    }
    if box.z_min is None or box.z_max is None:
        return node | {"z": None, "depth": None}
    return node | {"z": (box.z_min + box.z_max) / 2 - 0.5, "depth": box.z_max - box.z_min}


def find_store(folder: Path) -> Path | None:
    """The folder itself if it is a GEFF store, or the one within it that is, as beside an OME-Zarr image."""
    candidates = [
        folder,
        *(path for path in folder.iterdir() if path.suffix == ".geff" or path.name == "tracks"),
    ]
    return next((path for path in candidates if (path / "nodes" / "ids").is_dir()), None)


def read(path: Path, importer: Importer) -> None:
    try:
        metadata, nodes, edges = _read_store(path)
    except RuntimeError as error:  # What Zarr's codecs raise.
        raise ValueError(f"it is damaged ({error})") from error
    axes = metadata["axes"] or []
    time_axes = [axis for axis in axes if axis.get("type") == "time" or axis["name"].lower() in ("t", "time")]
    space_axes = {axis["name"].lower()[-1]: axis for axis in axes if axis not in time_axes}
    if not time_axes or not {"x", "y"} <= space_axes.keys():
        raise ValueError("it lacks an axis for time, y or x")
    unit = parse_unit(space_axes["x"].get("unit"))
    if unit is None and importer.is_calibrated():
        unit = importer.ask_unit(path, "does not give its unit of length, and the images are calibrated")
    coordinates = Coordinates((unit or importer.unit or PIXEL).um, origin=0.5)

    ours = (metadata.get("extra") or {}).get("activeloc") or {}
    for name in ours.get("classes", ()):
        importer.add_class(name)
    exported = {}
    for sequence, time, name, status in ours.get("frames", ()):
        exported[sequence, time] = FrameRef(str(name))
        importer.add_frame(FrameRef(str(name)), status)

    movie_times = cache(partial(_times_of_movie, importer.frames))
    times = {id: _frame_number(node, time_axes[0], movie_times) for id, node in nodes.items()}
    in_order = sorted(nodes, key=times.__getitem__)
    track_property = (metadata.get("track_node_props") or {}).get("tracklet", "")
    given = {
        id: int(node[track_property]) for id, node in nodes.items() if node.get(track_property) is not None
    }
    tracks, mothers = tracks_from_links(in_order, edges, given)
    for id in in_order:
        node = nodes[id]
        position = {letter: node[axis["name"]] for letter, axis in space_axes.items()}
        mark = _mark(node, position, node.get(metadata.get("sphere") or "radius"))
        mark.label = node.get("label") if ours else None  # Elsewhere, a label is a number in a label image.
        mark.coordinates = coordinates
        mark.track = tracks.get(id)
        mark.mother = None if mark.track is None else mothers.get(mark.track)
        ref = exported.get((node.get("sequence"), times[id]))
        importer.add(ref or named_after(path)._replace(number=times[id]), mark)


def _read_store(path: Path) -> tuple[Any, dict[Hashable, _Node], list[tuple[Hashable, Hashable]]]:
    import zarr

    group: Any = zarr.open_group(path, mode="r")
    metadata = group.attrs["geff"]
    files.check_box_count(path, max(group["nodes/ids"].shape[0], group["edges/ids"].shape[0] // 2))
    ids = group["nodes/ids"][:].tolist()
    nodes: dict[Hashable, _Node] = {id: {} for id in ids}
    properties = group["nodes/props"]
    # Zarr passes over a damaged array, so the metadata's list comes first.
    for name in metadata.get("node_props_metadata") or properties.group_keys():
        arrays = properties[name]
        if arrays["values"].shape != (len(ids),):
            continue  # An outline, a covariance or the like.
        values = arrays["values"][:].tolist()
        missing = arrays["missing"][:] if "missing" in arrays else [False] * len(ids)
        for id, value, is_missing in zip(ids, values, missing, strict=True):
            nodes[id][name] = None if is_missing else value
    return metadata, nodes, [(source, target) for source, target in group["edges/ids"][:].tolist()]


def _times_of_movie(frames: Frames) -> np.ndarray:
    """In seconds, and NaN where they are not known."""
    return np.array([frames.info(frame).time_s for frame in frames.sequence(0)], float)


def _frame_number(node: _Node, time_axis: dict[str, Any], movie_times: Callable[[], np.ndarray]) -> int:
    if time_axis.get("unit") in (None, "frame"):
        return files.whole(node[time_axis["name"]], "a node's time")
    frame = node.get("frame", node.get("FRAME"))
    if frame is None:
        seconds = convert(node[time_axis["name"]], time_axis["unit"], SECONDS)
        misses = np.abs(movie_times() - (math.nan if seconds is None else seconds))
        if len(misses) < 2 or not misses.min() < np.diff(movie_times()).min() / 4:
            raise ValueError(f"its times are in {time_axis['unit']}s, and fit no frames of the images")
        return int(misses.argmin())
    return files.whole(frame, "a node's frame")


def _mark(node: _Node, position: dict[str, float], radius: float | None) -> Mark:
    """A box if the node has a size or a radius, and otherwise a point."""
    diameter = 2 * radius if radius and math.isfinite(radius) else 0
    width, height, depth = (node.get(name) or diameter for name in ("width", "height", "depth"))
    mark = Mark(from_centre(position["x"], position["y"], width, height), is_point=not (width and height))
    if position.get("z") is not None:
        mark.z_extent = position["z"] - depth / 2, position["z"] + depth / 2
    mark.score = files.optional_number(node.get("score"), "a score")
    mark.unsure = bool(node.get("unsure"))
    mark.predicted = bool(node.get("predicted"))
    return mark
