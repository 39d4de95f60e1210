"""Classes, counts, conditions, the audit and the report."""

import re

import numpy as np
import pytest
from scenes import mistakes, saved, scenes

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.boxes import Detections, as_edges
from napari_activeloc.core.scan import Outcome, Scan
from napari_activeloc.inference.class_shares import with_own_shares
from napari_activeloc.inference.proposals import one_class_each
from napari_activeloc.report import write_report


def counts(project):
    return [(row.count, row.status) for row in project.counts.table()]


def test_each_object_gets_one_class_and_each_class_its_threshold(tmp_path):
    images, truth = scenes(4, rings=3)
    with Project.create(tmp_path / "p", images, ordered=False) as project:
        for frame in range(3):
            project.commit(frame, truth[frame])
        proposed = project.propose(3)
        for label in ("object", "ring"):
            assert (
                mistakes(*([box for box in some if box.label == label] for some in (proposed, truth[3]))) == 0
            )
        project.set_threshold(1, "ring")
        assert {box.label for box in project.propose(3)} == {"object"}


def test_a_cell_that_rounds_up_is_not_also_counted_as_flat():
    def scan(edges, probability):
        scores = np.array([probability])
        return Scan(Detections(as_edges(edges), scores, probabilities=scores), 0.3)

    scans = {
        "flat": scan([0, 0, 50, 50], 0.7),
        "round": scan([10, 10, 40, 40], 0.9),
        "speck": scan([20, 20, 26, 26], 0.8),
    }
    assert [label for label, kept in one_class_each(scans, frozenset()).items() if len(kept.found)] == [
        "round",
        "speck",
    ]


def test_a_later_class_is_not_taken_to_be_absent(trained):
    trained.classes.add("ring")
    assert [trained.state(0, label) for label in ("object", "ring", None)] == ["checked", "unseen", "draft"]
    assert counts(trained)[:2] == [(4, "checked"), (None, "unseen")]


def test_checked_and_predicted_counts_are_kept_apart(trained, truth):
    trained.commit(1, [*truth[1], Box(0, 0, 9, 9, unsure=True)])
    trained.add(2, truth[2][0])
    assert counts(trained)[:4] == [(4, "checked"), (4, "checked"), (None, "draft"), (None, "unseen")]
    trained.predict()
    assert counts(trained)[2:] == [(4, "predicted")] * 4
    trained.set_threshold(1)
    assert [(row.objects, row.count) for row in trained.counts.table()[2:4]] == [(1, 1), (0, 0)]


def test_regions_borders_and_areas(tmp_path):
    with Project.create(tmp_path / "p", np.zeros((100, 200)), layout=Layout(pixel_um=5)) as project:
        project.commit(0, [Box(0, 0, 10, 10), Box(50, 90, 60, 100), Box(150, 40, 160, 50)])
        assert project.counts.table()[0].per_mm2 == 3 / 0.5
        project.counts.set_regions([[(0, 0), (100, 0), (100, 100), (0, 100)]])
        assert (counts(project)[0][0], project.counts.table()[0].per_mm2) == (2, 2 / 0.25)
        project.configure(border="two-sides")
        assert counts(project) == [(1, "checked")]


def test_a_z_stack_has_one_count(tmp_path):
    with Project.create(tmp_path / "p", np.zeros((2, 3, 40, 60)), layout=Layout(axes="TZYX")) as project:
        for frame in (0, 1, 2, 3):
            project.commit(frame, [Box(10 + frame, 10, 30, 30), *[Box(40, 5, 55, 20)] * (frame == 1)])
        assert counts(project) == [(2, "checked"), (None, "draft")]


@pytest.fixture
def plate(tmp_path):
    """Wells with 1, 3, 2 and 2 mitotic cells among 4, in each of two images."""
    wells = {"A01": 1, "A02": 3, "A10": 2, "B01": 2}
    for well in wells:
        saved(tmp_path / "plate" / well, scenes(2)[0])
    with Project.create(tmp_path / "p", tmp_path / "plate", classes=["interphase", "Mitotic"]) as project:
        for frame, mitotic in enumerate(np.repeat(list(wells.values()), 2)):
            project.commit(
                frame,
                [Box(20 * n, 0, 20 * n + 9, 9, "Mitotic" if n < mitotic else "interphase") for n in range(4)],
            )
        yield project


def test_wells_are_the_repeats(plate, tmp_path):
    assert [(row.condition, row.index.value) for row in plate.counts.summary()][:2] == [
        ("A01", 0.25),
        ("A02", 0.75),
    ]
    (table := tmp_path / "wells.csv").write_text(
        "Plate 7\n\nWell;Treatment\na1;control\nA-2;control\nA10;drug\nC3;drug\n"
    )
    assert plate.counts.wells.read_conditions(table) == ["C3"]
    rows = {row.condition: row for row in plate.counts.summary()}
    assert (rows["control"].wells, rows["control"].index) == (
        2,
        (0.5, 0, 1),
    )
    assert rows["drug"].index == (0.5, None, None)
    assert rows["(no condition)"].checked_frames == 2


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("A1,x\nA01,y", "two conditions"), ("Z9,x", "No well"), ("A1,x\n000,y", "several wells")],
)
def test_an_ambiguous_table_of_wells_is_refused(plate, tmp_path, rows, cause):
    (table := tmp_path / "wells.csv").write_text(f"well,condition\n{rows}")
    with pytest.raises(ActiveLocError, match=cause):
        plate.counts.wells.read_conditions(table)


def test_the_report_stands_alone_keeps_text_as_text_and_can_be_blind(plate, tmp_path):
    plate.classes.rename("interphase", "<script>$\\x$")
    write_report(plate, page := tmp_path / "report.html")
    html = page.read_text(encoding="utf-8")
    assert "<script" not in html
    assert "&lt;script&gt;" in html
    assert "75.0" in html
    assert {source[:11] for source in re.findall('(?:src|href)="([^"]*)', html)} == {"data:image/"}
    plate.configure(hide_names=True)
    write_report(plate, page)
    assert "A02" not in re.sub('src="[^"]*"', "", page.read_text(encoding="utf-8")) + str(
        plate.counts.table()
    )


def test_an_audit_corrects_predictions_that_are_off(tmp_path):
    images, truth = scenes(30)
    with Project.create(tmp_path / "p", images, ordered=False) as project:
        project.commit(0, truth[0])
        assert project.audit.result() is None
        project.predict()
        project.audit.start()
        assert project.audit.result().frames_needed >= 5
        for _ in range(8):  # this user counts only three of the four
            frame = project.audit.next_frame()
            project.commit(frame, truth[frame][:3])
        result = project.audit.result(within=0.02)
        assert result.audited == 8
        assert result.totals["object"].low < 4 + 29 * 3 < result.totals["object"].high < 115
        assert result.frames_needed > 0


def test_review_puts_the_least_certain_first(trained):
    trained.add(0, unsure := Box(0, 0, 9, 9, unsure=True))
    trained.predict()
    first, *scored = (box for _, box in trained.review())
    assert first == unsure
    assert [box.score for box in scored] == [*sorted(box.score for box in scored[:16]), *[None] * 8]


def test_doubtful_objects_go_to_the_class_that_is_common_in_their_frame():
    def shown_as_rare(clearly_rare):
        rare = np.array([0.9] * clearly_rare + [0.02] * (20 - clearly_rare) + [0.15] * 4)
        edges = as_edges([(30 * n, 0, 30 * n + 20, 20) for n in range(24)])
        scans = {
            label: Scan(Detections(edges, each, probabilities=each), 0.32)
            for label, each in (("rare", rare), ("common", 0.95 - rare))
        }
        outcomes = {"rare": [Outcome(2, 0, 0)], "common": [Outcome(28, 0, 0)]}
        settled = one_class_each(with_own_shares(scans, outcomes, frozenset()), frozenset())
        assert sum(scan.is_shown.sum() for scan in settled.values()) == 24
        return settled["rare"].is_shown.sum()

    assert (shown_as_rare(1), shown_as_rare(8)) == (1, 12)
