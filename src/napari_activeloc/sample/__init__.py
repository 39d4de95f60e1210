"""Images to try the plugin on: a synthetic time-lapse with its truth, and a real one to download."""

from napari_activeloc.sample.cetres import CETRES_CREDIT, download_cetres
from napari_activeloc.sample.synthetic import (
    INTERPHASE,
    MITOTIC,
    SYNTHETIC_NAME,
    Division,
    Timelapse,
    synthetic_timelapse,
)

__all__ = [
    "CETRES_CREDIT",
    "INTERPHASE",
    "MITOTIC",
    "SYNTHETIC_NAME",
    "Division",
    "Timelapse",
    "download_cetres",
    "synthetic_timelapse",
]
