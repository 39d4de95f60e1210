"""Building a pool of images from a keyword search, with the credit that each one is owed."""

from napari_activeloc.collect.pool import CREDITS, Collected, collect
from napari_activeloc.collect.services import KEY_VARIABLE, Commons, Flickr

__all__ = ["CREDITS", "KEY_VARIABLE", "Collected", "Commons", "Flickr", "collect"]
