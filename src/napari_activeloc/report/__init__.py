"""Results for people: plots, and one self-contained HTML page."""

from napari_activeloc.report.page import write_report

__all__ = ["write_report"]
