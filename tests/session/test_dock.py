"""Opening and closing projects."""

import threading

import pytest
import tifffile
from scenes import scenes


def test_a_new_file_is_kept_when_the_layout_changes(host, tmp_path):
    stack = tmp_path / "stack.tif"
    tifffile.imwrite(stack, scenes(4)[0].reshape(2, 2, 96, 160), imagej=True, metadata={"axes": "TZYX"})
    opener = host.dock.opener
    opener.open(stack)
    host.settle()
    opener.use_new_file(tmp_path / "second.activeloc")
    opener.change_layout(z="max")
    host.settle()
    opener.start("cell; debris")
    host.settle()
    assert (host.project.path.name, len(host.project)) == ("second.activeloc", 2)
    assert host.project.classes.names == ["cell", "debris"]


def test_moved_images_can_be_pointed_out(host, trained, folder, tmp_path):
    trained.close()
    moved = folder.rename(tmp_path / "moved")
    host.open(trained)
    assert "Choose the images here" in host.said[-1]
    host.dock.opener.open(moved)
    host.settle()
    host.dock.opener.start()
    host.settle()
    assert (host.project.path, host.project.checked_frames()) == (trained.path, [0, 1])


def test_a_project_that_is_open_elsewhere_does_not_ask_for_its_images(host, project):
    host.dock.opener.open(project.path)
    host.settle()
    assert (host.dock.project, host.dock.opener.path) == (None, None)
    assert project.path.name in host.said[-1]


@pytest.mark.parametrize("name", ["broken.activeloc", "broken.tif"])
def test_a_broken_file_gets_a_message(host, tmp_path, name):
    (tmp_path / name).write_text("hello")
    host.dock.opener.open(tmp_path / name)
    host.settle()
    assert name in host.said[-1]


def test_closing_does_not_wait_for_the_models_but_reopening_does(working, monkeypatch):
    project = working.project
    may_close = threading.Event()
    close = project.close
    monkeypatch.setattr(project, "close", lambda: (may_close.wait(60), close()))
    working.dock.close_project()
    working.dock.opener.open(project.path)
    assert working.dock.project is None
    may_close.set()
    working.settle()
    assert working.dock.project.checked_frames() == [0, 1]


def test_a_change_to_the_images_starts_the_work_afresh(working):
    before = working.controller
    working.dock.change_images(lambda: before.project.images.set_layout(ordered=True), [])
    working.settle()
    assert working.controller is not before
    assert (len(working.project.frames.sequence(0)), working.state.has_proposals) == (6, True)
