"""Pixel size, times and channel names from OME, ImageJ and plain TIFF files."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import tifffile
from defusedxml import ElementTree

_MICROMETRES = {"nm": 1e-3, "um": 1.0, "micron": 1.0, "micrometer": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_SECONDS = {"us": 1e-6, "ms": 1e-3, "msec": 1e-3, "s": 1.0, "sec": 1.0, "second": 1.0, "min": 60.0}
_SECONDS |= {"minute": 60.0, "h": 3600.0, "hr": 3600.0, "hour": 3600.0, "d": 86400.0, "day": 86400.0}
_FINEST_PRINT_UM = 20
"""A plain TIFF's coarser resolution is a screen's or printer's, not the specimen's."""


class Calibration(NamedTuple):
    pixel_um: tuple[float, float] | None = None
    interval_s: float | None = None
    times_s: tuple[float, ...] = ()
    """When each time point was taken, if the file says so for all."""
    channel_names: tuple[str, ...] = ()


def calibrations(tiff: tifffile.TiffFile) -> list[Calibration]:
    """One for each OME image, or one for the whole file."""
    page = tiff.pages.first
    if tiff.series[0].kind == "ome":
        return [
            _from_ome(pixels) for pixels in ElementTree.fromstring(tiff.ome_metadata).findall("*/{*}Pixels")
        ]
    sizes = [1 / resolution if resolution else None for resolution in page.resolution]
    if (imagej := tiff.imagej_metadata) is not None:
        units = imagej.get("unit"), imagej.get("yunit", imagej.get("unit"))
        x, y = (_convert(size, unit, _MICROMETRES) for size, unit in zip(sizes, units, strict=True))
        interval = _convert(imagej.get("finterval"), imagej.get("tunit", "s"), _SECONDS)
        return [Calibration((x, y) if x and y else None, interval or None)]
    known: dict[int, str] = {tifffile.RESUNIT.CENTIMETER: "cm", tifffile.RESUNIT.MICROMETER: "um"}
    unit = known.get(page.resolutionunit)
    x, y = (_convert(size, unit, _MICROMETRES) for size in sizes)
    names = (tiff.shaped_metadata or [{}])[0].get("channel_names", ())
    pixel_um = (x, y) if x and y and x < _FINEST_PRINT_UM else None
    return [Calibration(pixel_um, channel_names=tuple(map(str, names)))]


def _from_ome(pixels: Any) -> Calibration:
    def quantity(element: Any, name: str, usual_unit: str, units: dict[str, float]) -> float | None:
        return _convert(element.get(name), element.get(f"{name}Unit", usual_unit), units)

    x, y = (quantity(pixels, f"PhysicalSize{axis}", "um", _MICROMETRES) for axis in "XY")
    taken: dict[int, float] = {}
    for plane in pixels.findall("{*}Plane"):
        if (time := quantity(plane, "DeltaT", "s", _SECONDS)) is not None:
            taken.setdefault(int(plane.get("TheT", 0)), time)
    complete = len(set(taken.values())) == int(pixels.get("SizeT", 1)) and 0 in taken
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return Calibration(
        (x, y) if x and y else None,
        quantity(pixels, "TimeIncrement", "s", _SECONDS) or None,
        tuple(time - taken[0] for _, time in sorted(taken.items())) if complete else (),
        names if all(names) else (),
    )


def _convert(value: Any, unit: object, units: dict[str, float]) -> float | None:
    """None for a value or unit that is absent or makes no sense."""
    name = str(unit).lower()
    for micro in ("\\u00b5", "\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}"):  # ImageJ writes the escape
        name = name.replace(micro, "u")
    try:
        converted = float(value) * (units.get(name) or units[name.removesuffix("s")])
    except (KeyError, TypeError, ValueError):
        return None
    return converted if 0 <= converted < math.inf else None
