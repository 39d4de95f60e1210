"""Which files of a folder give frames, and what reads them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from napari_activeloc.images.base import PassedOver
from napari_activeloc.images.folder_listing import IMAGE_SUFFIXES, VENDOR_SUFFIXES, VIDEO_SUFFIXES
from napari_activeloc.images.side_files import split_side_files
from napari_activeloc.images.source_frames import SourceFrames
from napari_activeloc.images.survey import Surveyor
from napari_activeloc.images.vendors import install_hint


class ReadingRules:
    """How images are read. A project keeps the rules under which its boxes were drawn."""

    suffixes: tuple[str, ...] = IMAGE_SUFFIXES + VIDEO_SUFFIXES
    surveyor = Surveyor
    frames = SourceFrames

    def split(
        self, listed: list[str], others: Sequence[str], known: Collection[str]
    ) -> tuple[list[str], list[PassedOver]]:
        """The files that give frames, and the rest. A `known` file keeps its frames even without a reader."""
        names, passed_over = split_side_files(listed, others)
        hints = {suffix: hint for suffix in VENDOR_SUFFIXES if (hint := install_hint(suffix))}
        unreadable = {name for name in names if name[-4:].lower() in hints and name not in known}
        passed_over += [PassedOver(name, hints[name[-4:].lower()]) for name in sorted(unreadable)]
        return [name for name in names if name not in unreadable], passed_over
