"""From pixels to proposals: models, tiling, neighbouring frames and calibration. It never imports `store`."""
