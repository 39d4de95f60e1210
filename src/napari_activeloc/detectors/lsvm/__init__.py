"""A deformable part model, trained as a latent SVM.

Reference: Felzenszwalb, Girshick, McAllester and Ramanan, "Object detection with discriminatively trained
part-based models", PAMI 2010. Section numbers in this package are that paper's.

Detection, in the order of the modules:

1. `hog` and `pyramid` turn an image into HOG cells at many scales.
2. `mixture` is the model: a few components, each with a root filter and part filters (see `geometry`).
3. `hypotheses` scores every position with the root filters, and places the parts at the best positions.
   Its kernels are in `matching`.
4. `search` adds `box_prediction`, non-maximum suppression and box voting.

In learning, `schedule` picks one of two learners, and `initialisation` chooses the components for either.

- With a few scattered objects, or mostly answers, `few_shot` makes rigid roots by `whitening` and a
  linear `discriminant`, and `platt` turns their scores into probabilities.
- With complete images of many or crowded objects, `training` runs rounds of choosing the boxes' `latent`
  values, `mining` hard negatives, and solving each component's `svm`.

Departures from the paper: a rigid root scans first and parts rescore only its best windows; each component is
an SVM of its own; cells also hold brightness; and roots see a cell of context.
"""

from napari_activeloc.detectors.lsvm.detector import LatentSVM
from napari_activeloc.detectors.lsvm.settings import LatentSVMSettings

__all__ = ["LatentSVM", "LatentSVMSettings"]
