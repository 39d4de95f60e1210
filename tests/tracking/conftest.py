import numpy as np
import pytest

from napari_activeloc import Layout, Project


@pytest.fixture
def blank(tmp_path):
    """A project of 60 empty frames, a minute apart, for tests that need no detector."""
    movie = np.zeros((60, 200, 400), np.uint8)
    layout = Layout(axes="TYX", interval_s=60)
    with Project.create(tmp_path / "blank", movie, layout=layout, detector="hough") as project:
        yield project
