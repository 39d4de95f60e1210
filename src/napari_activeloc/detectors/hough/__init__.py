"""An incremental Hough forest (Yao, Gall, Leistner and Van Gool, CVPR 2012) with a second stage.

Detection (`model`) has three stages:

1. The image becomes a grid of HOG cells at each scale that the objects need (`sizes`). Every patch of 8×8
   cells descends the trees (`forest`, `tree`), and votes for a centre and a size. Peaks are boxes (`voting`).
2. Two small networks (`verifier`, `mlp`) read each box (`descriptors`), rescore it and move its edges.
3. A logistic regression joins votes, network and overlaps into a probability (`scoring`).

Learning (`training`) first runs the model on each new frame, to find its mistakes (`mining`). Then the trees
grow on new patches (`patches`, `splitting`), and the networks train on remembered crops (`examples`,
`augmentation`).

The second and third stages, the HOG cells and the votes for size are departures from the paper. Unless a
constant says that it was measured, it was set by hand, and what it trades is all that is known of it.
"""

from napari_activeloc.detectors.hough.detector import HoughForest
from napari_activeloc.detectors.hough.settings import HoughSettings

__all__ = ["HoughForest", "HoughSettings"]
