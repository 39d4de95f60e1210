import napari
import pytest
from napari.settings import get_settings
from napari.utils.notifications import notification_manager
from user import User


@pytest.fixture
def user(qtbot, tmp_path, monkeypatch):
    """With the installed plugin, which napari's own fixture would hide."""
    monkeypatch.setattr("napari.settings._SETTINGS", None)
    get_settings(tmp_path / "settings.yaml")
    notification_manager.records.clear()
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    user = User(viewer)
    yield user
    user.leave()
    assert not [note.message for note in notification_manager.records if note.severity == "error"]


@pytest.fixture
def working(user, trained):
    """At frame 5 of six scenes, two of them checked, with four proposals."""
    trained.close()
    user.open(trained.path)
    user.state.go_to(5)
    user.settle()
    assert len(user.state.proposals) == 4
    return user
