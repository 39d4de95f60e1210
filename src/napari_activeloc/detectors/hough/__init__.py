"""The default detector: an incremental Hough forest (Yao et al. 2012) with a second stage."""

from napari_activeloc.detectors.hough.detector import HoughForest
from napari_activeloc.detectors.hough.settings import HoughSettings

__all__ = ["HoughForest", "HoughSettings"]
