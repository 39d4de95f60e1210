"""What YOLO and MOT files have no room for, in a small file beside them: frames, classes and predictions."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.files import finite, read_json, reading

NOTES = ".activeloc.json"
"""How the name of such a file ends."""


class FrameNote(NamedTuple):
    image: str
    status: str
    predicted: dict[str, float | None]
    """Scores, by the text of the box's line, so that an edit elsewhere in the file moves no mark."""


@dataclass
class Notes:
    classes: list[str] = field(default_factory=list)
    frames: dict[str, FrameNote] = field(default_factory=dict)
    """By what the format calls the frame."""

    def save(self, path: Path) -> None:
        frames = {key: note._asdict() for key, note in self.frames.items()}
        with atomic_file(path) as temporary, temporary.open("w", encoding="ascii") as file:
            json.dump({"classes": self.classes, "frames": frames}, file, indent=1)

    @classmethod
    def load(cls, path: Path) -> Notes:
        with reading(path, "the notes of an export"):
            content = read_json(path)
            notes = cls([str(name) for name in content["classes"]])
            for key, note in content["frames"].items():
                scores = {
                    line: score and finite(score, "a score") for line, score in note["predicted"].items()
                }
                notes.frames[key] = FrameNote(str(note["image"]), str(note["status"]), scores)
        return notes


def notes_beside(path: Path) -> Path:
    return path.with_name(path.name + NOTES)
