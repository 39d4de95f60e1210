"""Box every object in an image collection while a detector learns from the corrections."""

from napari_activeloc.boxes import Box
from napari_activeloc.errors import ActiveLocError

__all__ = ["ActiveLocError", "Box"]
