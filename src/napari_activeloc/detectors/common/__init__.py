"""What several detectors share.

shell        the `Detector` methods that are the same whatever the model
lessons      a lesson with its pixels read
clicks       ranking the boxes that a click could mean
dihedral     flips and quarter turns of images and boxes
orientation  which of those the user's objects allow
background   background in a draft, where only some objects are marked
cell_hog     a HOG variant, and `crops`, which applies it to boxes
logistic     logistic regression with a prior
sources      which lesson an example came from
fusion       two lists of candidates as one
cache        features that were already computed
stored       checked reading of a model's arrays
"""
