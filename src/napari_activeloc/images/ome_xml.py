"""Calibration, channel names and wells from OME-XML."""

from __future__ import annotations

from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import tifffile
from defusedxml import ElementTree

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.plates import well_at
from napari_activeloc.images.source import SourceMetadata, StagePosition
from napari_activeloc.images.units import MICROMETRES, SECONDS, convert


class OmeImage(NamedTuple):
    """What OME-XML says of one image."""

    metadata: SourceMetadata
    position: StagePosition


def read_images(xml: str) -> list[OmeImage]:
    root = ElementTree.fromstring(xml)
    in_wells = _plate_positions(root)
    images = []
    for image in root.findall("{*}Image"):
        pixels = image.find("{*}Pixels")
        stage = image.find("{*}StageLabel")
        name = (image if stage is None else stage).get("Name", "")
        position = in_wells.get(image.get("ID"), StagePosition())._replace(name=name)
        images.append(OmeImage(SourceMetadata() if pixels is None else _metadata(pixels), position))
    return images


def read_companion(xml: str | None, path: Path) -> str | None:
    """The XML of the companion file beside `path`, if its own XML only points to one."""
    if not xml or "BinaryOnly" not in xml:
        return None
    pointer = ElementTree.fromstring(xml).find("{*}BinaryOnly")
    if pointer is None:
        return None
    companion = path.parent / PureWindowsPath(pointer.get("MetadataFile", "")).name
    if not companion.is_file():
        return None
    if companion.suffix.lower() in (".tif", ".tiff"):  # one file of the set holds the XML for all
        with tifffile.TiffFile(companion) as master:
            return master.ome_metadata
    try:
        return companion.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ActiveLocError(f"Its companion {companion.name} is not UTF-8 text. Save it as UTF-8.") from None


def _plate_positions(root: Any) -> dict[str, StagePosition]:
    """By the id of the image."""
    positions = {}
    for number, plate in enumerate(root.findall("{*}Plate"), 1):
        plate_name = plate.get("Name") or f"plate {number}"
        for element in plate.findall("{*}Well"):
            well = well_at(int(element.get("Row", -1)), int(element.get("Column", -1)))
            for site, image in enumerate(element.findall("{*}WellSample/{*}ImageRef"), 1):
                positions[image.get("ID")] = StagePosition("", plate_name, well and well.name, str(site))
    return positions


def _metadata(pixels: Any) -> SourceMetadata:
    x_um, y_um, z_um = (_quantity(pixels, f"PhysicalSize{axis}", "um", MICROMETRES) for axis in "XYZ")
    taken_s: dict[int, float] = {}
    for plane in pixels.findall("{*}Plane"):
        time_s = _quantity(plane, "DeltaT", "s", SECONDS)
        if time_s is not None:
            taken_s.setdefault(int(plane.get("TheT", 0)), time_s)
    has_all_times = len(set(taken_s.values())) == int(pixels.get("SizeT", 1)) and 0 in taken_s
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return SourceMetadata(
        pixel_um=(x_um, y_um) if x_um and y_um else None,
        z_step_um=z_um or None,
        interval_s=_quantity(pixels, "TimeIncrement", "s", SECONDS) or None,
        times_s=[time_s - taken_s[0] for _, time_s in sorted(taken_s.items())] if has_all_times else (),
        acquired_s=taken_s.get(0),
        channel_names=names if all(names) else (),
    )


def _quantity(element: Any, name: str, usual_unit: str, units: dict[str, float]) -> float | None:
    return convert(element.get(name), element.get(f"{name}Unit", usual_unit), units)
