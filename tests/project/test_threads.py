"""Groups of edits, other threads, other programs, and the announcement of changes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scenes import mistakes
from threadpoolctl import threadpool_info, threadpool_limits

from napari_activeloc import ActiveLocError, Box, Project

HUNG_S = 120


def test_proposals_inside_a_group_follow_its_edits(project, truth):
    with project.grouped("a script's loop"):
        for frame in range(3):
            assert len(project.propose(frame)) == (4 if frame else 0)
            project.commit(frame, truth[frame])
    assert mistakes(project.propose(3), truth[3]) == 0


def test_a_group_that_fails_leaves_no_work_model_setting_or_prediction(project, truth):
    def fail():
        with project.grouped("all or nothing"):
            project.commit(0, truth[0])
            project.configure(query="random")
            project.predict()
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert (project.state(0), project.settings.query) == ("unseen", "costliest")
    assert (project.propose(1), project.predicted(1), project.last_change()) == ([], [], None)


def test_an_edit_that_fails_inside_a_group_leaves_nothing_behind(project, truth):
    with project.grouped("carry on"):
        with pytest.raises(ActiveLocError, match="no box"):
            project.replace(0, Box(0, 0, 9, 9), Box(0, 0, 9, 9, "new class"))
        project.commit(0, truth[0])
    assert project.classes.names == ["object"]


def test_a_group_may_ask_for_proposals_while_another_thread_learns(project, truth):
    project.commit(0, truth[0])
    learning, grouped = threading.Event(), threading.Event()

    def wait_for_the_group(fraction):
        if fraction > 0.1:
            learning.set()
            grouped.wait(HUNG_S)

    def accept():
        learning.wait(HUNG_S)
        with project.grouped("accept"):
            grouped.set()
            project.commit(1, project.propose(1))

    threads = [
        threading.Thread(target=work, daemon=True)
        for work in (accept, lambda: project.learn(wait_for_the_group))
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(HUNG_S)
        assert not thread.is_alive()
    assert mistakes(project.boxes(1), truth[1]) == 0


def test_readers_see_the_last_stored_state_during_a_long_edit(trained, truth):
    with ThreadPoolExecutor(1) as reader, trained.grouped("a long import"):
        trained.commit(2, [Box(x / 500, 0, 50, 50) for x in range(20_000)])
        assert reader.submit(trained.checked_frames).result(HUNG_S) == [0, 1]
        assert mistakes(reader.submit(trained.propose, 2).result(HUNG_S), truth[2]) == 0


def test_a_second_writer_is_refused_even_without_the_lock_file(trained, truth):
    trained.path.with_name(f"{trained.path.name}.lock").unlink()
    with Project.open(trained.path) as second:
        trained.commit(2, truth[2])
        with pytest.raises(ActiveLocError, match="changed by another"):
            second.commit(3, truth[3])
    assert [trained.boxes(2), trained.boxes(3)] == [truth[2], []]


def test_a_share_without_flock_or_chmod_works(tmp_path, folder, truth, monkeypatch):
    def unsupported(*arguments):
        raise OSError(95, "Operation not supported")

    for name in ("fcntl.flock", "os.chmod", "os.fchmod"):
        monkeypatch.setattr(name, unsupported, raising=False)
    with Project.create(tmp_path / "p", folder) as project:
        project.commit(0, truth[0])
        with pytest.raises(ActiveLocError, match="already open"):
            Project.open(project.path)


def test_each_change_is_announced_once_it_is_stored(project, truth):
    heard = []
    project.events.connect(lambda event: heard.append((event.signal.name, *event.args)))
    with project.grouped("two frames"):
        project.commit(0, truth[0])
        project.add(2, Box(0, 0, 9, 9, "ring"))
        assert heard == []
    project.undo()
    project.configure(query="random")
    project.images.set_layout(ordered=False)
    assert heard == [("classes",), ("work", [0, 2])] * 2 + [("settings",), ("images",)]
    project.redo()
    project.predict()
    assert {("models",), ("predictions",)} <= set(heard[8:])


def test_ids_are_never_used_twice(project):
    def ids():
        box = project.add(0, Box(0, 0, 9, 9, "ring"))
        return box.id, project.classes["ring"].id

    project.add(0, Box(20, 0, 29, 9))
    first = ids()
    project.undo()
    project.add(1, Box(20, 0, 29, 9))
    assert (np.array(ids()) > first).all()


def test_the_host_program_keeps_its_blas_threads(trained):
    def threads():
        return {
            each["filepath"]: each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"
        }

    with threadpool_limits(2, "blas"):
        before = threads()
        trained.propose(2)
        assert before.items() <= threads().items()
