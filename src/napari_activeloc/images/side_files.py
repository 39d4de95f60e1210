"""Telling images from the masks, thumbnails and other files that lie beside them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence

from napari_activeloc.images.base import PassedOver
from napari_activeloc.images.name_parts import GUID

_NOTE_SUFFIXES = (
    *(
        ".txt",
        ".csv",
        ".tsv",
        ".xls",
        ".xlsx",
        ".json",
        ".geojson",
        ".xml",
        ".yaml",
        ".yml",
        ".names",
        ".ini",
    ),
    *(".md", ".log", ".html", ".pdf", ".doc", ".docx", ".py", ".ipynb", ".ijm", ".roi", ".db", ".npy"),
    *(".htd", ".nd", ".ome", ".mlf", ".mrf", ".mes", ".wpi", ".wpp"),
)
"""Tables, annotations and instruments' notes, which nobody expects to be frames."""
_MASK_WORDS = (
    "masks?|labels?|labelled|labeled|lbl|seg|segmentation|segmented|gt|outlines|flows|probabilities|"
    "simple segmentation|object identities|object predictions"
)
_SUSPECT_WORDS = (
    *("thumb", "mask", "label", "lbl", "seg", "gt", "outlines", "flows", "probabilit", "object ", "_cp_"),
    *("man_track", "overlay", "merge", "composite", "dc_", "sc_"),
)
"""Every rule below needs one of these, so that a large plate is not tried against each rule."""
_CELLPOSE = re.compile(r".*_cp_(masks|outlines|output|flows)")
_TRACKING_CHALLENGE = re.compile(
    r"\d_(GT|ST|RES|ERR_SEG)/((TRA|SEG)/)?(man_track|man_seg|mask)[\d_]+\.tiff?$"
)
_MASK = re.compile(rf"(.+?)[_. -]+(?:{_MASK_WORDS})|(?:masks?|labels?|seg)[_-](.+)")
_OVERLAY = re.compile(r"(.+?)[_. -]+(?:overlay|merged?|composite)")
_THUMBNAIL = re.compile(r"[_. -]thumb(?:nail)?(?![a-z])|^thumb(?:nail)?[_-]")
_FOLDERS = {"masks": "masks", "labels": "masks", "thumbs": "thumbnails", "thumbnails": "thumbnails"}
_PHOTO_SUFFIXES = (".jpg", ".jpeg")


def split_side_files(images: Sequence[str], others: Sequence[str]) -> tuple[list[str], list[PassedOver]]:
    """The images that are frames, and the files that are passed over.

    A name alone never makes a mask or a thumbnail, Cellpose's apart: its image must be there too.
    """
    all_names = "/".join(images).lower()
    words = "|".join(word for word in _SUSPECT_WORDS if word in all_names)
    is_suspect = re.compile(words).search
    suspects = [name for name in images if is_suspect(name.lower())] if words else []
    reasons = {}
    if suspects:
        beside = _Neighbours(images, others)
        reasons = {name: reason for name in suspects if (reason := beside.reason_to_skip(name))}
    if len(reasons) == len(images):  # the user chose the masks themselves
        reasons = {}
    passed_over = [PassedOver(name, reason) for name, reason in reasons.items()]
    return [name for name in images if name not in reasons], passed_over + unknown_formats(others)


def unknown_formats(names: Sequence[str]) -> list[PassedOver]:
    """Of files that are not opened, those that might be pictures."""
    return [
        PassedOver(name, f"{name.rpartition('.')[2].upper()} files, which cannot be opened")
        for name in names
        if "." in name.rpartition("/")[2]
        and ".activeloc" not in name
        and not name.lower().endswith(_NOTE_SUFFIXES)
    ]


class _Neighbours:
    """The names that a suspected mask or thumbnail is compared with."""

    def __init__(self, images: Sequence[str], others: Sequence[str]) -> None:
        self._folders = {name.lower().rpartition("/")[0] for name in images}
        self._stems = sorted({_stem(name) for name in images if _folder_reason(name) is None})
        self._is_yokogawa = any(name.lower().endswith(".mlf") for name in others)

    def reason_to_skip(self, name: str) -> str | None:
        stem = _stem(name)
        if _CELLPOSE.fullmatch(stem) or _TRACKING_CHALLENGE.search(name):
            return "masks"
        if self._is_yokogawa and stem.startswith(("dc_", "sc_")):
            return "correction images"
        without_thumb = _THUMBNAIL.sub("", stem)
        if without_thumb != stem and self._has_image(without_thumb, stem):
            return "thumbnails"
        overlay = _OVERLAY.fullmatch(stem)
        if overlay and self._has_image(overlay[1], stem):
            return "overlays"
        mask = None if name.lower().endswith(_PHOTO_SUFFIXES) else _MASK.fullmatch(stem)
        if mask and self._has_image(mask[1] or mask[2], stem):
            return "masks"
        reason = _folder_reason(name)
        if reason:
            above, slash, _ = name.lower().rpartition("/")[0].rpartition("/")
            if f"{above}{slash}images" in self._folders or self._has_image(stem, ""):
                return reason
        return None

    def _has_image(self, stem: str, own_stem: str) -> bool:
        """Whether an image has this stem, alone or followed by a channel or a word such as `raw`."""
        at = bisect_left(self._stems, stem)
        if self._stems[at : at + 1] == [stem]:
            return True
        at = bisect_left(self._stems, stem + "_")
        for other in self._stems[at : at + 8]:
            rest = other.removeprefix(stem + "_")
            if other not in (rest, own_stem) and re.fullmatch(r"(w|c|ch)\d+|raw|img|image", rest):
                return True
        return False


def _stem(name: str) -> str:
    """In lower case, and without the identifier that ImageXpress gives each file."""
    stem = name.rpartition("/")[2].rpartition(".")[0]
    return (GUID.sub("", stem) or stem).lower().removesuffix(".ome")


def _folder_reason(name: str) -> str | None:
    folder = name.lower().rpartition("/")[0]
    return _FOLDERS.get(folder.rpartition("/")[2])
