"""Asking the user for a file or a folder. Each gives None if the dialog is cancelled."""

from __future__ import annotations

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_activeloc.project.places import unused_path

MODEL_FILES = "ActiveLoc models and projects (*.safetensors *.activeloc)"
PROJECT_FILES = "ActiveLoc projects (*.activeloc)"


def file_to_open(parent: QWidget, title: str, kinds: str = "") -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, "", kinds)
    return Path(name) if name else None


def files_to_open(parent: QWidget, title: str, kinds: str) -> list[Path]:
    names, _ = QFileDialog.getOpenFileNames(parent, title, "", kinds)
    return [Path(name) for name in names]


def folder_to_open(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def file_to_save(parent: QWidget, title: str, project: Path, ending: str) -> Path | None:
    """A free name beside the project is suggested."""
    suggested = project.with_name(project.stem + ending)
    name, _ = QFileDialog.getSaveFileName(parent, title, str(unused_path(suggested)))
    if not name:
        return None
    if Path(name).suffix or "." not in ending:
        return Path(name)
    return unused_path(Path(name + suggested.suffix))  # the dialog has not asked about this name
