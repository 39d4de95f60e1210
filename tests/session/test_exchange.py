"""Imports and exports, with their questions and reports."""

import pytest

from napari_activeloc import Box
from napari_activeloc.session.exchange import BoxImport, export_boxes


@pytest.fixture
def opened(host, project):
    host.open(project)
    return host


def test_an_import_asks_for_one_thing_at_a_time_and_remembers_the_answers(opened, tmp_path):
    (tmp_path / "points.csv").write_text("image,x,y,label\n002.png,30,40,Zellkörper\n", "windows-1252")
    answers = {"encoding": "windows-1252", "point_size": 10}
    reports = []

    def ask(box_import, question):
        box_import.run(**{question.option: answers.pop(question.option)})

    BoxImport(opened.controller, tmp_path / "points.csv", "partial", ask, reports.append).run()
    opened.settle()
    assert not answers
    assert [(box.label, box.width) for box in opened.project.boxes(2)] == [("Zellkörper", 10)]
    assert [report.summary for report in reports] == ["Imported 1 box in 1 frame."]


def test_an_import_about_other_images_is_no_success(opened, tmp_path):
    (tmp_path / "other.csv").write_text("image,x_min,y_min,x_max,y_max\nother.png,1,1,9,9\n")
    reports = []
    BoxImport(opened.controller, tmp_path / "other.csv", "partial", None, reports.append).run()
    opened.settle()
    assert opened.said[-1].startswith("Nothing was imported")
    assert reports[0].left_out == ["No image matches other.png"]


def test_a_training_set_takes_its_options_and_tells_its_split(opened, tmp_path):
    for frame in range(6):
        opened.project.commit(frame, [Box(10, 10, 30, 30)])
    reports = []
    options = {"validation": 0.5, "pictures": "jpeg"}
    export_boxes(opened.controller, tmp_path / "set", "yolo", False, reports.append, **options)
    opened.wait(lambda: reports)
    assert len(list((tmp_path / "set").glob("images/val/*.jpg"))) == 3
    assert reports[0].notes


def test_an_export_has_the_colours_of_the_classes(project, tmp_path):
    project.commit(0, [Box(10, 10, 30, 30, "cell")])
    project.classes.restyle("cell", "#123456")
    project.export(tmp_path / "boxes.xml", "cvat")
    assert "#123456" in (tmp_path / "boxes.xml").read_text()
