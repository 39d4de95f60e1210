"""Clicks, rejections and undo."""

import threading

from scenes import mistakes

from napari_activeloc import Box, Project


def test_clicks_add_the_best_box_then_the_next_best(working, truth):
    first, second, *_ = truth[5]
    clicks = working.controller.clicks
    working.controller.configure(threshold="fixed", fixed_threshold=1)
    working.settle()
    clicks.left_click(*second.centre)
    clicks.left_click(*first.centre)
    working.settle()
    assert mistakes(working.state.boxes, [first, second]) == 0
    best = working.state.boxes[1]
    clicks.left_click(*first.centre)
    assert (len(working.state.boxes), best in working.state.boxes) == (2, False)


def test_a_right_click_rejects_the_smallest_box_and_undo_brings_it_back(working, truth):
    working.editor.replace(None, Box(2, 2, 158, 94))
    working.controller.clicks.right_click(*truth[5][0].centre)
    assert (len(working.state.boxes), mistakes(working.project.rejected(5), truth[5][:1])) == (1, 0)
    working.go_to(4)
    working.editor.undo()
    working.editor.undo()
    working.settle()
    assert (working.state.frame, len(working.state.proposals)) == (5, 4)


def test_a_start_from_a_model_keeps_its_proposals_after_the_first_click(host, trained, folder, tmp_path):
    host.open(Project.create(tmp_path / "new", folder, start_from=trained.path))
    host.controller.clicks.left_click(*host.state.proposals[0].centre)
    host.settle()
    assert (len(host.state.boxes), len(host.state.proposals)) == (1, 3)


def test_rejecting_all_is_one_step_and_no_others_take_their_place(working):
    working.controller.configure(threshold="fixed", fixed_threshold=0)
    working.settle()
    kept = working.editor.keep(working.state.proposals[0])
    count = len(working.state.proposals)
    working.editor.reject_all()
    working.settle()
    assert (working.state.boxes, working.state.proposals) == ([kept], [])
    assert len(working.project.rejected(5)) == count
    working.editor.undo()
    working.settle()
    assert (working.project.rejected(5), bool(working.state.proposals)) == ([], True)


def test_an_area_rejects_the_proposals_centred_in_it(working):
    left = [box for box in working.state.proposals if box.centre[0] < 96]
    assert 0 < len(left) < 4
    working.editor.reject_within((0, 0, 96, 96))
    assert {box.edges for box in working.project.rejected(5)} == {box.edges for box in left}
    assert len(working.state.proposals) == 4 - len(left)


def test_edits_are_refused_without_waiting_while_a_task_writes(working):
    project = working.project
    is_writing = threading.Event()
    may_finish = threading.Event()

    def long_import(progress):
        with project.grouped("import"):
            project.add(5, Box(1, 1, 9, 9))
            is_writing.set()
            may_finish.wait(60)

    working.controller.commands.start("Importing", long_import, writes=True)
    is_writing.wait(60)
    working.frames.confirm()
    working.editor.reject_all()
    working.editor.undo()
    assert not working.controller.configure(query="random")
    working.state.set_frame(4)
    working.state.set_frame(5)
    assert working.state.boxes == []
    may_finish.set()
    working.settle()
    assert sum("a task is writing" in words for words in working.said) == 4
    assert (working.state.boxes, project.rejected(5), project.state(5)) == ([Box(1, 1, 9, 9)], [], "draft")


def test_the_state_follows_changes_that_a_script_makes(working):
    working.project.classes.rename("object", "cell")
    working.project.commit(5, [Box(1, 1, 9, 9, "cell")])
    assert (working.state.label, len(working.state.boxes), working.state.proposals) == ("cell", 1, [])
    assert working.frames.checked == {0, 1, 5}
