import pytest
from click.testing import CliRunner
from PIL import Image

from napari_activeloc import Project
from napari_activeloc.cli import main
from napari_activeloc.formats import write_table


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def table_in(output):
    titles, *rows = (line.split() for line in output.splitlines()[:-1])
    return [dict(zip(titles, row, strict=True)) for row in rows]


@pytest.fixture
def truth_file(tmp_path, truth):
    rows = [(f"{frame:03}.png", "cell", *box.edges) for frame, boxes in enumerate(truth) for box in boxes]
    write_table(path := tmp_path / "truth.csv", ["image", "label", "x_min", "y_min", "x_max", "y_max"], rows)
    return path


def test_import_then_export(tmp_path, folder, truth_file):
    assert "24 boxes in 6 frames" in run(
        "import", tmp_path / "p", truth_file, "--images", folder, "--as", "complete"
    )
    assert "24 boxes in 6 frames" in run("export", tmp_path / "p", tmp_path / "coco.json")


def test_an_export_names_the_image_that_has_no_predictions(tmp_path, folder, truth):
    (folder / "004.png").write_bytes(b"no picture")
    with Project.create(tmp_path / "p", folder, detector="hough") as project:
        project.commit(0, truth[0])
    assert "004.png" in run("export", tmp_path / "p", tmp_path / "boxes.csv", "--predictions", status=3)


def test_count_gives_what_the_project_gives_even_while_it_is_open(trained, tmp_path):
    run(
        "count", trained.path, "--out", counts := tmp_path / "counts.csv", "--events", tmp_path / "events.csv"
    )
    trained.predict()
    trained.counts.export(own := tmp_path / "own.csv")
    assert counts.read_bytes() == own.read_bytes()
    assert counts.read_text(encoding="utf-8-sig").startswith("frame,label,count,status,")
    run("report", trained.path)
    assert "Estimated" in trained.path.with_suffix(".html").read_text(encoding="utf-8")


def test_evaluate_leaves_out_what_was_learned(trained, truth_file, tmp_path):
    output = run("evaluate", trained.path, truth_file, "--plot", plot := tmp_path / "pr.png")
    (row,) = table_in(output)
    assert (row["ap"], row["objects"], row["work_left"]) == ("1.000", "16", "0.000")
    assert Image.open(plot).width > 100


def test_simulate(folder, truth_file, tmp_path):
    first, second = table_in(
        run("simulate", folder, truth_file, "--frames", 2, "--plot", tmp_path / "curve.svg")
    )
    assert (first["frames"], second["frames"]) == ("1", "2")
    assert float(second["work_left"]) == pytest.approx(1 / 6, abs=0.05)
    assert "<svg" in (tmp_path / "curve.svg").read_text(encoding="utf-8")


def test_a_pool_is_scanned_from_a_shared_model(trained, folder, tmp_path):
    run("export-model", trained.path, model := tmp_path / "model.safetensors")
    run("scan", tmp_path / "pool", "--images", folder, "--start-from", model)
    with Project.open(tmp_path / "pool") as pool:
        assert {question.frame for question in pool.questions.ranked(999)} == set(range(6))


def test_an_error_is_one_line(truth_file, tmp_path):
    assert run("count", truth_file, "--out", tmp_path / "c.csv", status=1).count("\n") == 1


def test_a_name_outside_the_code_page_is_still_printed(trained):
    trained.classes.rename(trained.classes.names[0], "5 μM")
    result = CliRunner(charset="cp1252").invoke(main, ["count", str(trained.path)])
    assert (result.exit_code, "5 \\u03bcM" in result.stdout) == (0, True)
