"""Pixel size, times, channel names and positions, as each maker's TIFF files state them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import tifffile

from napari_activeloc.images import ome_xml
from napari_activeloc.images.source import SourceMetadata, StagePosition
from napari_activeloc.images.stage_positions import with_wells
from napari_activeloc.images.units import MICROMETRES, SECONDS, convert, pixel_size

_FINEST_PRINT_UM = 20
"""A plain TIFF's coarser resolution is a screen's or printer's, not the specimen's."""
_RESOLUTION_UNITS: dict[int, str] = {
    tifffile.RESUNIT.CENTIMETER: "cm",
    tifffile.RESUNIT.MILLIMETER: "mm",
    tifffile.RESUNIT.MICROMETER: "um",
}
_PHILIPS_SPACING = re.compile(
    r'"DICOM_PIXEL_SPACING"[^>]*>(?:&quot;|")([\d.e-]+)(?:&quot;|") (?:&quot;|")([\d.e-]+)'
)
_MICRO_MANAGER_TAG = 51123


def read_metadata(tiff: tifffile.TiffFile, series: Sequence[Any]) -> list[SourceMetadata]:
    """One for each position, or one for the whole file. `series` are those of its images that are used."""
    images = _ome_images(tiff, series)
    if images and series[0].kind == "mmstack":
        return [_on_schedule(image.metadata) for image in images]
    if images:
        return [image.metadata for image in images]
    if _MICRO_MANAGER_TAG in tiff.pages.first.tags:
        return [_from_micro_manager(tiff)]
    if tiff.is_metaseries:
        return [_from_metaseries((tiff.metaseries_metadata or {}).get("PlaneInfo", {}))]
    if tiff.is_lsm:
        return [_from_lsm(tiff.lsm_metadata or {})]
    if tiff.imagej_metadata is not None:
        return [_from_imagej(tiff.imagej_metadata, tiff.pages.first)]
    return [_from_tags(tiff, series[0].keyframe)]


def read_positions(tiff: tifffile.TiffFile, series: Sequence[Any], count: int) -> list[StagePosition]:
    """What the file says of each of its `count` positions. Empty if it says nothing."""
    if series[0].kind == "mmstack":
        names = _micro_manager_positions(tiff, series[0], count)
        if len(names) == count:
            return with_wells([StagePosition(name) for name in names])
    positions = with_wells([image.position for image in _ome_images(tiff, series)])
    files = [Path(one.keyframe.parent.filehandle.path).stem for one in series]
    if len(set(files)) == len(positions) > 1 and not any(position.well for position in positions):
        return with_wells([StagePosition(name) for name in files])
    return positions if len(positions) == count else []


def _ome_images(tiff: tifffile.TiffFile, series: Sequence[Any]) -> list[ome_xml.OmeImage]:
    if series[0].kind not in ("ome", "mmstack") or not tiff.ome_metadata:
        return []
    images = ome_xml.read_images(tiff.ome_metadata)
    if series[0].kind == "ome" and len(images) == len(tiff.series):
        used = set(map(id, series))
        return [image for image, one in zip(images, tiff.series, strict=True) if id(one) in used]
    return images


def _micro_manager_positions(tiff: tifffile.TiffFile, series: Any, count: int) -> list[str]:
    settings = tiff.micromanager_metadata or {}
    summary = settings["Summary"]
    listed = summary.get("StagePositions") or summary.get("InitialPositionList") or []
    names = [str(entry.get("Label") or entry.get("label") or "") for entry in listed]
    # Without the other files of the run, the series starts at this file's own position.
    first = 0 if series.is_multifile else int(settings["IndexMap"][:, 3].min())
    return names[first : first + count]


def _on_schedule(metadata: SourceMetadata) -> SourceMetadata:
    """Micro-Manager stamps a picture when it arrives, so each position jitters around the planned times.

    While a run kept up with its interval, the planned times are used, and all positions share them.
    """
    interval_s = metadata.interval_s
    if interval_s and all(round(time_s / interval_s) == t for t, time_s in enumerate(metadata.times_s)):
        return metadata._replace(times_s=())
    return metadata


def _from_micro_manager(tiff: tifffile.TiffFile) -> SourceMetadata:
    """Its ImageJ note says micrometres while its resolution tags count centimetres, so neither is used."""
    plane = tiff.pages.first.tags[_MICRO_MANAGER_TAG].value
    plane = plane if isinstance(plane, dict) else {}
    summary = (tiff.micromanager_metadata or {}).get("Summary") or plane.get("Summary") or {}
    size = plane.get("PixelSizeUm") or plane.get("PixelSize_um") or summary.get("PixelSize_um")
    is_stack = tiff.series[0].kind == "mmstack"
    names = summary.get("ChNames", ()) if is_stack else [plane.get("Channel")]
    z_step = summary.get("z-step_um")
    return SourceMetadata(
        pixel_um=pixel_size(size, size, "um"),
        z_step_um=abs(z_step) or None if isinstance(z_step, int | float) else None,
        interval_s=convert(summary.get("Interval_ms") or summary.get("WaitInterval"), "ms", SECONDS) or None,
        acquired_s=convert(plane.get("ElapsedTime-ms"), "ms", SECONDS),
        channel_names=tuple(map(str, names)) if all(names) else (),
    )


def _from_metaseries(plane: dict[str, Any]) -> SourceMetadata:
    """MetaMorph and ImageXpress."""
    size = pixel_size(*(plane.get(f"spatial-calibration-{part}") for part in ("x", "y", "units")))
    taken = plane.get("acquisition-time-local")
    channel = plane.get("_IllumSetting_")
    return SourceMetadata(
        pixel_um=size if plane.get("spatial-calibration-state") else None,
        acquired_s=(taken - datetime(2000, 1, 1)).total_seconds() if isinstance(taken, datetime) else None,
        channel_names=(str(channel),) if channel else (),
    )


def _from_lsm(lsm: dict[str, Any]) -> SourceMetadata:
    return SourceMetadata(
        pixel_um=pixel_size(lsm.get("VoxelSizeX"), lsm.get("VoxelSizeY"), "m"),
        z_step_um=convert(lsm.get("VoxelSizeZ"), "m", MICROMETRES) or None,
        interval_s=convert(lsm.get("TimeIntervall"), "s", SECONDS) or None,
    )


def _from_imagej(imagej: dict[str, Any], page: Any) -> SourceMetadata:
    unit = imagej.get("unit")
    spacing = imagej.get("spacing", 1 if "slices" in imagej else None)  # ImageJ leaves out a spacing of 1
    width, height = _pixel_in_tags(page)
    x_um = convert(width, unit, MICROMETRES)
    y_um = convert(height, imagej.get("yunit", unit), MICROMETRES)
    return SourceMetadata(
        pixel_um=(x_um, y_um) if x_um and y_um else None,
        z_step_um=convert(spacing, imagej.get("zunit", unit), MICROMETRES) or None,
        interval_s=convert(imagej.get("finterval"), imagej.get("tunit", "s"), SECONDS) or None,
    )


def _from_tags(tiff: tifffile.TiffFile, page: Any) -> SourceMetadata:
    """Plain files, and slides: Aperio notes its pixel size, and other scanners use the resolution tags."""
    aperio = re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description)
    if aperio:
        size = aperio[1].replace(",", ".")
        return SourceMetadata(pixel_size(size, size, "um"))
    if philips := _PHILIPS_SPACING.findall(page.description):
        y_mm, x_mm = min(philips, key=lambda each: float(each[0]))
        return SourceMetadata(pixel_size(x_mm, y_mm, "mm"))
    pixel_um = pixel_size(*_pixel_in_tags(page), _RESOLUTION_UNITS.get(page.resolutionunit))
    if page.resolutionunit == tifffile.RESUNIT.INCH and page.is_tiled:  # elsewhere inches are a printer's
        x_inches, y_inches = _pixel_in_tags(page)
        pixel_um = pixel_size(25.4 * x_inches, 25.4 * y_inches, "mm")
    names = (tiff.shaped_metadata or [{}])[0].get("channel_names", ())
    return SourceMetadata(
        pixel_um=pixel_um if pixel_um and pixel_um[0] < _FINEST_PRINT_UM else None,
        channel_names=tuple(map(str, names)),
    )


def _pixel_in_tags(page: Any) -> tuple[float, float]:
    """(x, y) in the file's unit. 0 where it is not given."""
    x, y = (1 / resolution if resolution else 0.0 for resolution in page.resolution)
    return x, y
