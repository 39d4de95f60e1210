"""An incremental Hough forest (Yao, Gall, Leistner and Van Gool, CVPR 2012) with a second stage.

Detection (`model`) has three stages:

1. The image becomes a grid of HOG cells at each scale that the objects need (`sizes`). Every patch of 8×8
   cells descends the trees (`forest`, `tree`), and votes for a centre and a size. Peaks are boxes (`voting`).
2. Two small networks (`verifier`, `mlp`) read each box (`descriptors`), rescore it and move its edges.
3. A fixed formula joins those opinions and the overlaps into a score (`scoring`).

Learning (`training`) first runs the model on each new frame, to find its mistakes (`mining`). Then the trees
grow on new patches (`patches`, `splitting`), and the networks train on remembered crops (`examples`,
`augmentation`). All that is remembered names its lesson (`sources`), so that a correction can replace it.

The stages after the first, the HOG cells and the votes for size are departures from the paper. Unless a
constant says that it was measured, take it for a guess that has worked.
"""

from napari_activeloc.detectors.hough.detector import HoughForest
from napari_activeloc.detectors.hough.settings import HoughSettings

__all__ = ["HoughForest", "HoughSettings"]
