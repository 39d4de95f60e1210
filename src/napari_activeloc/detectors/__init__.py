"""The detectors, found by name among the `napari_activeloc.detectors` entry points."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.detectors.base import Detector, DetectorSettings, Lesson

__all__ = ["Detector", "DetectorSettings", "Lesson", "detector_class", "detector_names"]

ENTRY_POINTS = "napari_activeloc.detectors"
STARTERS = {"everyday": "Everyday", "mitoses": "Mitoses"}
"""The ready-made detectors' modules and classes.

A project starts from one, and cannot choose it otherwise.
"""


def detector_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINTS).names)


@cache
def detector_class(name: str) -> type[Detector]:
    if name in STARTERS:
        return getattr(import_module(f"{__name__}.starters.{name}"), STARTERS[name])
    if name not in detector_names():
        raise ActiveLocError(f"There is no detector {name!r}. Installed: {', '.join(detector_names())}.")
    return entry_points(group=ENTRY_POINTS)[name].load()
