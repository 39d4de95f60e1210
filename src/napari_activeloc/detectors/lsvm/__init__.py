"""A deformable part model, trained as a latent SVM (Felzenszwalb et al. 2010)."""

from napari_activeloc.detectors.lsvm.detector import LatentSVM
from napari_activeloc.detectors.lsvm.settings import LatentSVMSettings

__all__ = ["LatentSVM", "LatentSVMSettings"]
