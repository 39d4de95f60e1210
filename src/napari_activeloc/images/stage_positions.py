"""Wells and sites from what an instrument calls its stage positions."""

from __future__ import annotations

import re
from collections.abc import Sequence

from napari_activeloc.images.names import read_names
from napari_activeloc.images.source import StagePosition

_LEICA_WELL = re.compile(r"(?<![^/])([A-P])/(\d\d?)(?![^/])")
_ZEISS_SITE = re.compile(r"^P(\d+)-([A-P]\d\d?)$")


def with_wells(positions: Sequence[StagePosition]) -> list[StagePosition]:
    """Positions that state no well get the one in their name, such as `B2-Site_0`, if there is one."""
    # They are read as file names would be.
    names = (_LEICA_WELL.sub(r"\1\2", position.name) for position in positions)
    labels = [_ZEISS_SITE.sub(r"\2-Site_\1", name) + ".tif" for name in names]
    return [
        position._replace(plate=named.plate, well=named.well, site=named.site)
        if named.well and not position.well
        else position
        for position, named in zip(positions, read_names(labels).files, strict=True)
    ]
