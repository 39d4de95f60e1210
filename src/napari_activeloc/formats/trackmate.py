"""TrackMate's table of spots, and its own XML file.

Positions are in the image's calibrated unit, with 0 at the centre of the first pixel. Frames count from 0.
A TrackMate track is a whole lineage, which is cut into one track for each cell.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_activeloc.formats.common.files import finite, whole, xml_children
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import Coordinates, Mark, from_centre
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.tables import read_table
from napari_activeloc.formats.common.tracks import tracks_from_links
from napari_activeloc.formats.common.units import PIXEL, LengthUnit, parse_unit

_POSITION = ("POSITION_X", "POSITION_Y", "POSITION_Z")
_CALIBRATION = ("pixelwidth", "pixelheight", "voxeldepth")
_OPTIONAL_COLUMNS = dict.fromkeys(("POSITION_Z", "RADIUS", "TRACK_ID"), ())
_MOST_HEADER_ROWS = 3
"""Below the titles, TrackMate 7 writes a row of names, one of short names, and one of units."""


class _Spot(NamedTuple):
    """An object in one frame."""

    frame: int
    x: float
    y: float
    z: float
    radius: float | None
    z_scale: float = 1
    """From the unit of the radius to that of z."""


class _Model(NamedTuple):
    """What either kind of file holds. Spots are known by their id, or by their line in a table."""

    image: FrameRef
    unit: LengthUnit | None
    spots: dict[Hashable, _Spot]
    lineages: dict[Hashable, int]
    """TrackMate's track number of each spot that has one."""
    links: list[tuple[Hashable, Hashable]]


def read(path: Path, importer: Importer) -> None:
    model = _read_xml(path, importer) if path.suffix.lower() == ".xml" else _read_table(path, importer)
    unit = model.unit or importer.ask_unit(path, "is from TrackMate, and does not give its unit of length")
    coordinates = Coordinates(unit.um, origin=0.5)
    in_order = sorted(model.spots, key=lambda id: model.spots[id].frame)
    tracks, mothers = tracks_from_links(in_order, model.links, model.lineages)
    has_depth = any(spot.z for spot in model.spots.values())
    for id in in_order:
        spot = model.spots[id]
        radius = (spot.radius or 0) if importer.point_size is None else 0
        mark = Mark(from_centre(spot.x, spot.y, 2 * radius, 2 * radius), is_point=not radius)
        mark.coordinates = coordinates
        mark.z_extent = (
            (spot.z - radius * spot.z_scale, spot.z + radius * spot.z_scale) if has_depth else None
        )
        mark.track = tracks.get(id)
        mark.mother = None if mark.track is None else mothers.get(mark.track)
        importer.add(model.image._replace(number=spot.frame), mark)


def _read_xml(path: Path, importer: Importer) -> _Model:
    children = xml_children(path, "TrackMate", importer.encoding, importer.progress, ("Spot",))
    sections = {child.tag: child for child in children}
    section = sections["Model"]
    spots: dict[Hashable, _Spot] = {}
    for spot in section.iterfind("AllSpots/SpotsInFrame/Spot"):
        if finite(spot.get("VISIBILITY", 1), "VISIBILITY"):  # Others were filtered out by the user.
            x, y, z = (finite(spot.get(name), name) for name in _POSITION)
            radius = finite(spot.get("RADIUS"), "RADIUS")
            spots[spot.get("ID")] = _Spot(whole(spot.get("FRAME"), "FRAME"), x, y, z, radius)
    kept_tracks = {track.get("TRACK_ID") for track in section.iterfind("FilteredTracks/TrackID")}
    lineages: dict[Hashable, int] = {}
    links: list[tuple[Hashable, Hashable]] = []
    for track in section.iterfind("AllTracks/Track"):
        if track.get("TRACK_ID") in kept_tracks:
            for edge in track.iterfind("Edge"):
                links.append((edge.get("SPOT_SOURCE_ID"), edge.get("SPOT_TARGET_ID")))
                lineages |= dict.fromkeys(links[-1], whole(track.get("TRACK_ID"), "TRACK_ID"))
    image_data = sections["Settings"].find("ImageData") if "Settings" in sections else None
    file_name = None if image_data is None else image_data.get("filename")
    image = FrameRef(file_name, is_hint=True) if file_name else named_after(path)
    if image_data is None or not all(image_data.get(name) for name in _CALIBRATION):
        return _Model(image, parse_unit(section.get("spatialunits")), spots, lineages, links)
    # The file's own calibration gives the pixels back, whatever the images say of theirs.
    width, height, depth = (finite(image_data.get(name), name) or 1 for name in _CALIBRATION)
    in_pixels = {
        id: _Spot(frame, x / width, y / height, z / depth, radius and radius / width, width / depth)
        for id, (frame, x, y, z, radius, _) in spots.items()
    }
    return _Model(image, PIXEL, in_pixels, lineages, links)


def _read_table(path: Path, importer: Importer) -> _Model:
    table = read_table(path, (*_POSITION[:2], "FRAME"), _OPTIONAL_COLUMNS, encoding=importer.encoding)
    unit = None
    spots: dict[Hashable, _Spot] = {}
    lineages: dict[Hashable, int] = {}
    for index, row in enumerate(table.box_rows(importer.progress)):
        if index < _MOST_HEADER_ROWS and not any(map(str.isdigit, row["POSITION_X"] + row["FRAME"])):
            unit = parse_unit(row["POSITION_X"])
            continue
        spots[table.line] = _Spot(
            frame=table.whole_number(row, "FRAME"),
            x=table.number(row, "POSITION_X"),
            y=table.number(row, "POSITION_Y"),
            z=table.optional_number(row, "POSITION_Z") or 0,
            radius=table.optional_number(row, "RADIUS"),
        )
        lineage = table.optional_whole_number(row, "TRACK_ID")
        if lineage is not None:
            lineages[table.line] = lineage
    if len({(lineage, spots[id].frame) for id, lineage in lineages.items()}) < len(lineages):
        importer.note(
            "A table of spots does not say which cell is which after a division, so the nearest were linked. "
            "TrackMate's XML file has the links themselves."
        )
    image = named_after(path.with_stem(path.stem.removesuffix("spots").rstrip("-_ ") or path.stem))
    return _Model(image, unit, spots, lineages, list(_nearest_links(spots, lineages)))


def _nearest_links(
    spots: dict[Hashable, _Spot], lineages: dict[Hashable, int]
) -> Iterator[tuple[Hashable, Hashable]]:
    """Pairs each lineage's spots from frame to frame. One that is left over is a daughter of the nearest."""
    from scipy.optimize import linear_sum_assignment

    by_frame: dict[int, dict[int, list[Hashable]]] = defaultdict(lambda: defaultdict(list))
    for id, lineage in lineages.items():
        by_frame[lineage][spots[id].frame].append(id)
    for frames in by_frame.values():
        for before, after in pairwise(frames[frame] for frame in sorted(frames)):
            if len(before) == len(after) == 1:
                yield before[0], after[0]
                continue
            starts, ends = (
                [(spots[id].x, spots[id].y, spots[id].z) for id in ids] for ids in (before, after)
            )
            distances = np.linalg.norm(np.array(starts)[:, None] - ends, axis=2)
            parents = distances.argmin(0)
            rows, columns = linear_sum_assignment(distances)
            parents[columns] = rows
            yield from ((before[parent], child) for parent, child in zip(parents, after, strict=True))
