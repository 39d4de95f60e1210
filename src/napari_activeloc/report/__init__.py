"""Results for people: one self-contained HTML page, figures, tables and overlays."""

from napari_activeloc.report.experiment import open_experiment
from napari_activeloc.report.joining import join_experiments
from napari_activeloc.report.overlay import save_overlay
from napari_activeloc.report.page import save_results, write_report

__all__ = ["join_experiments", "open_experiment", "save_overlay", "save_results", "write_report"]
