"""A small head on a frozen, pretrained backbone. Importing this package does not import torch."""

from napari_activeloc.detectors.pretrained.detector import Pretrained
from napari_activeloc.detectors.pretrained.settings import PretrainedSettings

__all__ = ["Pretrained", "PretrainedSettings"]
