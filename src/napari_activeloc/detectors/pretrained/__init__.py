"""CenterNet on a pretrained backbone, fine-tuned frame by frame. Importing this does not import torch.

To detect, an image is resized so that a typical object has a fixed size (`pixels`). A ConvNeXt (`backbones`)
and a feature pyramid (`head`) give a centre score and a box for every fourth pixel (`scanning`), and box
voting turns those into detections (`decoding`).

An update (`training`) first scans some frames for the network's mistakes (`mining`). It then takes a fixed
number of steps on mosaics of crops (`mosaics`), each cut afresh with a random zoom, angle and colour
(`augmentation`), under a quality focal loss (`targets`).
"""

from napari_activeloc.detectors.pretrained.detector import Pretrained
from napari_activeloc.detectors.pretrained.settings import PretrainedSettings

__all__ = ["Pretrained", "PretrainedSettings"]
