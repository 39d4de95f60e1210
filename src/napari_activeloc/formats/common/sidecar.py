"""What YOLO, MOT and masks have no room for, in a small file beside them: frames, classes and predictions."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from napari_activeloc.formats.common.files import optional_number, read_json, reading, whole

SIDECAR_SUFFIX = ".activeloc.json"


@dataclass
class SidecarFrame:
    """What an export says of one frame or tile."""

    image: str = ""
    status: str = ""
    predicted: dict[str, float | None] = field(default_factory=dict)
    """Scores, by the text of the box's line, so that an edit elsewhere in the file moves no mark."""
    region: list[float] | None = None
    """Of a tile, in its frame."""
    accepted: list[str] = field(default_factory=list)
    """The text of each box that nobody placed by hand."""


@dataclass
class Sidecar:
    """The content of such a file."""

    classes: list[str] = field(default_factory=list)
    frames: dict[str, SidecarFrame] = field(default_factory=dict)
    """By what the format calls the frame."""
    untracked: list[int] = field(default_factory=list)
    """The numbers that were made up for boxes in no track."""

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1), encoding="ascii")

    @classmethod
    def read(cls, path: Path) -> Sidecar:
        """An empty one if there is no such file."""
        if not path.exists():
            return cls()
        with reading(path, "the notes of an export"):
            content = read_json(path)
            sidecar = cls(classes=[str(name) for name in content["classes"]])
            sidecar.untracked = [whole(track, "a track") for track in content.get("untracked", ())]
            for key, entry in content["frames"].items():
                scores = {
                    line: optional_number(score, "a score") for line, score in entry["predicted"].items()
                }
                accepted = [str(line) for line in entry.get("accepted", ())]
                sidecar.frames[key] = SidecarFrame(
                    str(entry["image"]), str(entry["status"]), scores, entry.get("region"), accepted
                )
        return sidecar


def sidecar_of(path: Path) -> Path:
    return path.with_name(path.name + SIDECAR_SUFFIX)
