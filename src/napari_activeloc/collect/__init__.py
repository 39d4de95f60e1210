"""Building a pool of images from a keyword search, with the credit that each one is owed."""

from napari_activeloc.collect.commons import COMMONS_ADDRESS, Commons
from napari_activeloc.collect.flickr import FLICKR_ADDRESS, KEY_VARIABLE, Flickr
from napari_activeloc.collect.pool import CREDITS, Collected, collect

__all__ = [
    "COMMONS_ADDRESS",
    "CREDITS",
    "FLICKR_ADDRESS",
    "KEY_VARIABLE",
    "Collected",
    "Commons",
    "Flickr",
    "collect",
]
