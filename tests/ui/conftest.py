import pytest
from user import User


@pytest.fixture
def user(make_napari_viewer):
    viewer = make_napari_viewer(show=True, block_plugin_discovery=False)
    viewer.window.resize(1366, 768)
    user = User(viewer)
    yield user
    lanes = [user.panel.start_page.lane, user.panel._compiling, *(user.session.lanes if user.desk else [])]
    user.panel.shut_down()
    for lane in lanes:
        lane.join()
    user.pause(20)


@pytest.fixture
def working(user, trained):
    """At frame 5 of six scenes, two of them checked, with four proposals."""
    trained.close()
    user.panel.start_page.open(trained.path)
    user.wait(lambda: user.desk)
    user.settle()
    user.session.go_to(5)
    user.settle()
    assert len(user.session.proposals) == 4
    return user
