"""One number everywhere: totals, audits, wells, comparisons, and the files that hold them."""

import csv
import math

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scenes import saved, scene, scenes

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.cli import main
from napari_activeloc.report import save_overlay, save_results, write_report


def marks(label, count, top=0):
    return [Box(12 * n, top, 12 * n + 9, top + 9, label) for n in range(count)]


def read(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def checked_plate(tmp_path, wells, classes=("mitotic", "cell")):
    """`wells` gives the boxes of each folder's one image."""
    for well in wells:
        saved(tmp_path / "plate" / well, scenes(1)[0])
    project = Project.create(tmp_path / "p", tmp_path / "plate", classes=classes)
    for frame in range(len(project)):
        project.commit(frame, wells[project.name(frame).rsplit("/", 1)[0]])
    return project


def cells(mitotic, others=10):
    return marks("mitotic", mitotic) + marks("cell", others - mitotic, top=30)


def test_a_total_always_has_bounds(project, truth):
    assert project.counts.total() == (0, 0, math.inf)
    for frame in (0, 1):
        project.commit(frame, truth[frame])
    assert project.counts.total(wait=False) == (8, 8, math.inf)
    total = project.counts.total()
    assert 16 < total.low < 24 < total.high < 32
    for frame in range(2, 6):
        project.commit(frame, truth[frame])
    assert project.counts.total() == (24, 24, 24)


def test_an_audit_gives_one_number_everywhere_and_scans_nothing_again(tmp_path):
    images, truth = scenes(16)
    with Project.create(tmp_path / "p", images, ordered=False, detector="hough") as project:
        project.commit(0, truth[0])
        project.audit.start()
        project.events.predictions.connect(lambda: pytest.fail("It scanned again."))
        for _ in range(6):  # this user counts only three of the four
            frame = project.audit.next_frame()
            project.commit(frame, truth[frame][:3])
        total = project.counts.total()
        assert total.low < 4 + 15 * 3 < total.high < 4 + 6 * 3 + 9 * 4
        results = project.counts.results()
        assert project.audit.result().totals == results.totals == {"object": total}
        assert sum(row.count for row in project.counts.table()) == pytest.approx(total.value, abs=0.1)
        assert results.conditions[0].per_frame["object"].value * 16 == pytest.approx(total.value)
        write_report(project, tmp_path / "report.html")
        assert (tmp_path / "report.html").read_text(encoding="utf-8").count(f"{total:.0f}") == 2

        project.configure(border="two-sides")
        assert project.audit.result() is None
        project.configure(border="all")
        project.audit.discard()
        assert project.audit.result() is None
        project.undo()
        assert project.audit.result().audited == 6


def test_a_large_frame_is_audited_by_regions(tmp_path):
    rng = np.random.default_rng(0)
    boxes = [Box(x, y, x + 16, y + 16) for x, y in rng.uniform(0, 2980, (3000, 2)).tolist()]
    with Project.create(tmp_path / "p", np.zeros((3000, 3000), np.uint8)) as project:
        project.audit.start()
        while project.audit.result(within=0.25).frames_needed:
            frame, region = project.audit.next_region()
            x_min, y_min, x_max, y_max = region
            inside = [b for b in boxes if x_min <= b.centre[0] < x_max and y_min <= b.centre[1] < y_max]
            project.commit(frame, inside, region=region)
        total = project.counts.total()
        assert total.low < 3000 < total.high
        assert project.state(0) == "draft"
        assert project.counts.table()[0].count == pytest.approx(total.value, abs=0.01)


def test_a_blank_is_brought_to_the_user_and_a_class_never_met_has_an_upper_bound(tmp_path):
    images, truth = scenes(5)
    images[4] = scene(4, count=0)[0]
    with Project.create(tmp_path / "p", images, ordered=False, classes=["object", "dead"]) as project:
        for frame in (0, 1):
            project.commit(frame, truth[frame])
        dead = project.counts.total("dead")
        assert dead[:2] == (0, 0)
        assert 3 < dead.high < 10
        assert project.counts.results().unfamiliar_frames == [4]
        project.commit(4, [])
        assert project.counts.results().unfamiliar_frames == []


def test_areas_are_exact_and_volumes_give_densities(tmp_path):
    layout = Layout(axes="ZYX", pixel_um=1, z_step_um=2)
    with Project.create(tmp_path / "p", np.zeros((2, 3000, 3000), np.uint8), layout=layout) as project:
        for plane in (0, 1):
            project.commit(plane, [Box(32, 32, 42, 42)])
        project.counts.set_regions(
            [[(x, x), (x + 15, x), (x + 15, x + 15), (x, x + 15)] for x in (30, 30, 2940)]
        )
        (row,) = project.counts.table()
        assert (row.per_mm2, row.per_mm3) == pytest.approx((1 / 450e-6, 1 / 1800e-9), rel=1e-5)


@pytest.mark.parametrize("also_as_cells", [False, True])
def test_the_index_counts_each_cell_once_and_passes_over_an_empty_well(tmp_path, also_as_cells):
    boxes = cells(2) + marks("cell", 2 * also_as_cells)
    with checked_plate(tmp_path, {"a/A1": boxes, "a/A2": boxes, "a/A3": []}) as project:
        (summary,) = project.counts.summary()
        assert (summary.wells, summary.index.value) == (3, pytest.approx(0.2))


def test_wells_that_found_nothing_have_an_upper_bound(tmp_path):
    with checked_plate(tmp_path, {"a/A1": cells(0), "a/A2": cells(0)}) as project:
        assert project.counts.summary()[0].index == pytest.approx((0, 0, 3 / 20), abs=1e-3)


def test_conditions_are_typed_compared_and_saved(tmp_path):
    mitotic = {"A1": 1, "A2": 2, "A3": 1, "B1": 6, "B2": 7, "B3": 7, "C1": 3}
    with checked_plate(tmp_path, {well: cells(count) for well, count in mitotic.items()}) as project:
        with pytest.raises(ActiveLocError, match="Name the control"):
            project.counts.compare()
        with pytest.raises(ActiveLocError, match="no well 'H9'"):
            project.counts.wells.set_conditions({"H9": "drug"})
        typed = {"a01": "none", "A2": "None ", "A3": "none", "B1": "=drug", "B2": "=drug", "B3": "=drug"}
        project.counts.wells.set_conditions(typed)
        project.counts.set_control("NONE")
        drug, lone = (each for each in project.counts.compare() if each.title == "index (%)")
        assert (drug.ratio.value, drug.p_value < 0.01) == (pytest.approx(5), True)
        assert (lone.p_value, "too few" in lone.note) == (None, True)

        save_results(project, tmp_path / "out")
        save_results(project, tmp_path / "out")
        assert [row["index (%)"] for row in read(tmp_path / "out/wells.csv")][:2] == ["10.0", "20.0"]
        assert read(tmp_path / "out/wells-in-columns.csv")[0]["'=drug"] == "60.0"
        assert read(tmp_path / "out/comparisons.csv")[0]["ratio"] == "5.0"
        assert (tmp_path / "out/plate-map.pdf").read_bytes().startswith(b"%PDF")
        assert "5.00 (" in (tmp_path / "out/report.html").read_text(encoding="utf-8").split("<h2>")[0]


def test_plates_as_repeats_are_paired(tmp_path):
    mitotic = {1: (1, 2), 2: (4, 5), 3: (7, 9)}
    wells = {f"plate{n}/A{k + 1}": cells(pair[k]) for n, pair in mitotic.items() for k in (0, 1)}
    (table := tmp_path / "wells.csv").write_text("well,condition\nA1,contrôle\nA2,drug\n", "cp1252")
    with checked_plate(tmp_path, wells) as project:
        project.counts.wells.read_conditions(table, "windows-1252")
        project.counts.set_control("contrôle")
        assert project.counts.compare()[0].p_value == pytest.approx(0.0572, abs=1e-3)
        project.counts.set_control("contrôle", "plates")
        assert project.counts.compare()[0].p_value == pytest.approx(0.0572, abs=1e-3)


def test_a_movie_is_one_well_with_its_divisions_and_can_be_saved_with_its_boxes(tmp_path):
    folder = saved(tmp_path / "movie", scenes(13)[0])
    layout = Layout(interval_s=600)
    with Project.create(tmp_path / "p", folder, ordered=True, layout=layout, classes=["mitotic"]) as project:
        for frame in range(13):
            boxes = [Box(10, 10, 30, 30, "mitotic")] * (2 <= frame <= 5)
            project.commit(frame, boxes + [Box(100, 50, 120, 70, "mitotic")] * (frame >= 9))
        (summary,) = project.counts.summary()
        assert (summary.wells, summary.per_frame["mitotic"].low) == (1, None)
        assert summary.values["divisions per hour"].value == 0.5
        assert summary.events == (1, 1, 0)
        assert summary.values["minutes in mitosis"].value == 40

        save_overlay(project, tmp_path / "movie.mp4")
        with av.open(tmp_path / "movie.mp4") as movie:
            assert len(list(movie.decode(video=0))) == 13
        save_overlay(project, tmp_path / "frame.png", 9)
        outline = Image.open(tmp_path / "frame.png").getpixel((450, 270))
        assert "#{:02x}{:02x}{:02x}".format(*outline) == project.classes["mitotic"].colour
        with pytest.raises(ActiveLocError, match="would be lost"):
            save_overlay(project, folder / "000.png")


def test_detect_gives_a_new_experiment_the_same_tables(trained, tmp_path):
    for well, count in {"control/A1": 2, "control/A2": 3, "drug/B1": 7, "drug/B2": 8}.items():
        saved(tmp_path / "new" / well, scenes(1, count=count)[0])
    arguments = ["detect", str(trained.path), str(tmp_path / "new"), "--results", str(tmp_path / "out")]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert "no test until frames of drug and of control have been checked" in result.output
    counts = [float(row["object per frame"]) for row in read(tmp_path / "out/wells.csv")]
    assert counts == pytest.approx([2, 3, 7, 8], abs=0.7)
    arguments[2] = str(tmp_path / "images")
    assert "results of other images" in CliRunner().invoke(main, arguments).output
