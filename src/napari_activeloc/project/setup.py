"""Setting up a new experiment like an earlier one."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from napari_activeloc.core.errors import ActiveLocError

if TYPE_CHECKING:
    from napari_activeloc.project.project import Project

THRESHOLD_SETTINGS = {"threshold", "fixed_threshold", "cost"}


def count_alike(
    project: Project, original: Project, takes_conditions: bool = True, takes_areas: bool = True
) -> None:
    """The same rules for counting and, as far as they fit these images, the same conditions and areas."""
    project.configure(**original.settings.model_dump(include={"border", *THRESHOLD_SETTINGS}))
    for area in original.areas.of_all_frames() if takes_areas else ():
        with suppress(ActiveLocError):  # it lies outside these images
            project.areas.add(0, area.outline, ignore=area.ignored, scope="all")
    index = original.counts.index
    if index is None:
        project.counts.set_index([], [])
    elif {*index.part, *index.whole} <= set(project.classes.names):
        project.counts.set_index(*index)
    with suppress(ActiveLocError):  # these images have other channels
        project.counts.set_measurements(original.counts.measurements)
    if takes_conditions:
        with suppress(ActiveLocError):  # one of these images fits several of its rows
            project.counts.wells.take_from(original.counts.wells)
