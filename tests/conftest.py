import pytest
from hypothesis import HealthCheck, settings
from scenes import saved, scenes

from napari_activeloc import Project
from napari_activeloc.core.errors import DetectorUnavailableError

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: _made(tmp_path / "user data"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "user cache")


def _made(folder):
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def offline(monkeypatch):
    """The network's weights cannot be had."""

    def refuse(*_):
        raise DetectorUnavailableError("Cannot download the backbone.")

    monkeypatch.setattr("napari_activeloc.detectors.pretrained.download.weights_file", refuse)


@pytest.fixture
def truth():
    return scenes(6)[1]


@pytest.fixture
def folder(tmp_path):
    return saved(tmp_path / "images", scenes(6)[0])


@pytest.fixture
def project(tmp_path, folder):
    with Project.create(tmp_path / "cells.activeloc", folder) as project:
        yield project


@pytest.fixture
def trained(project, truth):
    for frame in (0, 1):
        project.commit(frame, truth[frame])
    return project
