"""The loop: choose a frame, propose, take corrections, learn. `Project` is its face."""

from napari_activeloc.project.project import Project

__all__ = ["Project"]
