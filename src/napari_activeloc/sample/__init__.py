"""Images to try the plugin on: generated ones with their truth, and a real time-lapse to download."""

from napari_activeloc.sample.cetres import CETRES_CREDIT, download_cetres
from napari_activeloc.sample.stacks import NUCLEUS, ZStacks, synthetic_stacks
from napari_activeloc.sample.timelapse import (
    INTERPHASE,
    MITOTIC,
    SYNTHETIC_NAME,
    Division,
    Timelapse,
    synthetic_timelapse,
)
from napari_activeloc.sample.tissue import SyntheticSlide, Tissue, synthetic_tissue

__all__ = [
    "CETRES_CREDIT",
    "INTERPHASE",
    "MITOTIC",
    "NUCLEUS",
    "SYNTHETIC_NAME",
    "Division",
    "SyntheticSlide",
    "Timelapse",
    "Tissue",
    "ZStacks",
    "download_cetres",
    "synthetic_stacks",
    "synthetic_timelapse",
    "synthetic_tissue",
]
