"""Box every object in an image collection while a detector learns from the corrections."""

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError, Cancelled
from napari_activeloc.images import Channels, Layout
from napari_activeloc.project import Project

__all__ = ["ActiveLocError", "Box", "Cancelled", "Channels", "Layout", "Project"]
