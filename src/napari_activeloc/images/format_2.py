"""Images as format 2 read them, for the projects that it began. Their boxes belong to those frames."""

from __future__ import annotations

from napari_activeloc.images.readers import Readers
from napari_activeloc.images.reading_rules import ReadingRules
from napari_activeloc.images.source_frames import SourceFrames
from napari_activeloc.images.survey import Surveyor


class _Surveyor(Surveyor):
    """Reads each tile of a scan by itself."""

    readers = Readers(stitches_tiles=False)


class _Frames(SourceFrames):
    """They are stored as being of this format."""

    spec_version = 2


class Format2Rules(ReadingRules):
    """Each tile of a scan is a frame."""

    surveyor = _Surveyor
    frames = _Frames
