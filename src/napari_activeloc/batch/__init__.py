"""Applying trained models to new images, with no display: here, or on a Dask cluster."""

from napari_activeloc.batch.run import detect_all, predict_with_workers

__all__ = ["detect_all", "predict_with_workers"]
