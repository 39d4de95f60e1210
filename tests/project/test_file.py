"""The project file under misfortune."""

import json
import ntpath
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import warnings
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from scenes import mistakes, scenes

from napari_activeloc import ActiveLocError, Box, Project
from napari_activeloc.images import source_spec
from napari_activeloc.project.places import data_folder, default_path

FIXTURES = Path(__file__).parent.parent / "fixtures"


def everything(project):
    return [(project.boxes(f), project.rejected(f), project.state(f)) for f in range(len(project))]


def test_a_project_is_never_overwritten_or_written_twice(project, folder):
    with pytest.raises(ActiveLocError, match="already exists"):
        Project.create(project.path, folder)
    with pytest.raises(ActiveLocError, match="already open"):
        Project.open(project.path)
    with (
        Project.open(project.path, read_only=True) as reader,
        pytest.raises(ActiveLocError, match="read-only"),
    ):
        reader.commit(0, [])


def test_opening_changes_nothing(trained):
    trained.commit(2, [])
    before = everything(trained)
    trained.close()
    content = trained.path.read_bytes()
    for _ in range(3):
        with Project.open(trained.path) as project:
            assert everything(project) == before
    assert trained.path.read_bytes() == content
    assert [state for _, _, state in before[1:4]] == ["checked", "checked", "unseen"]


def set_version(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


def add_trigger(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TRIGGER t AFTER INSERT ON edits BEGIN DELETE FROM boxes; END")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (set_version, "newer"),
        (add_trigger, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(b""), "not an ActiveLoc project"),
        (lambda path: path.write_text("x_min,y_min\n" * 99), "not an ActiveLoc project"),
    ],
)
def test_an_unusable_file_is_named_and_left_alone(trained, spoil, cause):
    trained.close()
    spoil(trained.path)
    content = trained.path.read_bytes()
    with pytest.raises(ActiveLocError, match=cause):
        Project.open(trained.path)
    assert trained.path.read_bytes() == content


def test_a_full_disk_refuses_the_edit_and_harms_nothing(trained):
    before, database = everything(trained), trained._store.database
    database.run(f"PRAGMA max_page_count = {database.value('PRAGMA page_count')}")
    with pytest.raises(ActiveLocError, match="disk is full"):
        trained.commit(2, [Box(x / 100, 0, 50, 50) for x in range(2000)])
    assert everything(trained) == before
    database.run("PRAGMA max_page_count = 1000000")
    trained.commit(2, [])
    assert trained.checked_frames() == [0, 1, 2]


WRITER = """
import os, sys
from napari_activeloc import Box, Project
for line in sys.stdin:
    if os.fork() == 0:
        with Project.open(sys.argv[1]) as project:
            project.commit(1, [])
            print(os.getpid(), flush=True)
            while True:
                count = len(project.boxes(0))
                project.commit(0, [*project.boxes(0), Box(0, 0, 9, 9 + count)])
                os.write(1, b"%d\\n" % (count + 1))
    os.wait()
    print("dead", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it forks, to start a hundred writers quickly")
def test_a_hundred_kills_lose_no_acknowledged_edit(project):
    project.close()
    rng, stored = random.Random(0), 0
    command = [sys.executable, "-c", WRITER, project.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writers:
        for _ in range(100):
            print(file=writers.stdin, flush=True)
            pid = int(writers.stdout.readline())
            if rng.random() < 0.5:  # however slow the disk, half the writers get an edit acknowledged
                stored = int(writers.stdout.readline())
            time.sleep(rng.uniform(0, 0.02))
            os.kill(pid, signal.SIGKILL)
            acknowledged = max([stored, *map(int, iter(writers.stdout.readline, "dead\n"))])
            with Project.open(project.path) as reopened:
                stored = len(reopened.boxes(0))
            assert acknowledged <= stored <= acknowledged + 1
    assert stored > 20


def test_a_crash_before_the_model_is_saved_gives_the_same_proposals(trained, truth, tmp_path):
    trained.propose(2)
    trained.commit(2, truth[2])
    proposals = trained.propose(3)
    with Project.open(shutil.copy(trained.path, tmp_path / "as left by a crash")) as project:
        assert project.propose(3) == proposals


def mutants(data, count, start=0):
    rng = random.Random(0)
    places = [at for at in range(start, min(len(data), 200_000)) if data[at]]
    for _ in range(count):
        mutant = bytearray(data)
        for at in rng.sample(places, rng.choice([1, 3, 30])):
            mutant[at] = rng.randrange(256)
        yield mutant


def test_mutated_projects_open_or_are_refused_cleanly(trained, tmp_path):
    trained.counts.set_regions([[(0, 0), (90, 0), (0, 90)]])
    trained.audit.start()
    trained.close()
    refused = 0
    for mutant in mutants(trained.path.read_bytes(), 300):
        (path := tmp_path / "mutant").write_bytes(mutant)
        try:
            with warnings.catch_warnings(action="ignore"), Project.open(path) as project:
                everything(project)
                project.audit.result()
                project.export(tmp_path / "out.csv")
                project.undo()
        except ActiveLocError:
            refused += 1
    assert refused > 100


def test_mutated_models_load_or_are_refused_cleanly(trained, tmp_path):
    trained.export_model(path := tmp_path / "model.safetensors")
    refused = 0
    for mutant in mutants(path.read_bytes(), 100):
        path.write_bytes(mutant)
        try:
            assert Project.read_models(path).models
        except ActiveLocError:
            refused += 1
    assert refused > 20


def test_a_file_of_format_1_opens_whole(tmp_path):
    images, truth = scenes(6, rings=2)
    with Project.open(shutil.copy(FIXTURES / "format-1.activeloc", tmp_path), images) as project:
        assert project.classes.names == ["object", "ring"]
        assert [project.state(frame) for frame in range(4)] == ["checked", "checked", "draft", "unseen"]
        assert project.boxes(1) == truth[1]
        assert [box.unsure for box in project.boxes(2)] == [True]
        assert project.rejected(2) == [Box(0, 0, 10, 10)]
        assert project.settings.cost == "measured"
        assert project.counts.index == (["ring"], ["object", "ring"])
        assert len(project.predicted(4)) == 6
        assert project.redo().description == "add a box"
        assert mistakes(project.propose(5), truth[5]) == 0


def test_work_follows_its_picture_when_files_come_go_and_move(trained, folder, truth, tmp_path):
    trained.close()
    (folder / "000.png").rename(folder / "zzz.png")
    shutil.copy(folder / "005.png", folder / "0.png")
    moved = folder.rename(tmp_path / "moved")
    with pytest.raises(ActiveLocError, match="no longer at"):
        Project.open(trained.path)
    with Project.open(trained.path, moved) as project:
        worked = {project.name(frame): project.boxes(frame) for frame in project.checked_frames()}
    assert worked == {"zzz.png": truth[0], "001.png": truth[1]}


def test_a_changed_image_is_reported_and_its_work_kept(trained, folder, truth):
    trained.close()
    shutil.copy(folder / "005.png", folder / "001.png")
    with pytest.warns(UserWarning, match=r"001.png \(changed\)"):
        project = Project.open(trained.path)
    with project:
        assert project.boxes(1) == []
        project.images.relink(accept_changed=True)
        assert project.boxes(1) == truth[1]


def test_pixels_in_memory_can_be_saved_with_the_project(tmp_path):
    images, truth = scenes(3)
    with Project.create(tmp_path / "p.activeloc", images) as project:
        project.commit(1, truth[1])
    with pytest.raises(ActiveLocError, match="images="):
        Project.open(project.path)
    with Project.open(project.path, images) as project:
        project.images.save_pixels()
    with Project.open(project.path) as project:
        assert np.array_equal(project.image(1), images[1])
        assert project.boxes(1) == truth[1]


def test_images_at_the_root_of_a_drive_get_a_project_with_a_name():
    assert default_path(Path("/")).name.startswith("images")


def test_a_mapped_drive_and_its_share_are_one_place(monkeypatch):
    windows = SimpleNamespace(
        relpath=ntpath.relpath, realpath=lambda path: str(path).replace("Z:", r"\\nas\lab")
    )
    monkeypatch.setattr(source_spec, "os", SimpleNamespace(path=windows))
    assert source_spec.relative(Path(r"Z:\day\images"), Path(r"\\nas\lab\day")) == "images"
    assert source_spec.relative(Path(r"D:\images"), Path(r"\\nas\lab\day")) is None


def test_on_windows_a_colon_in_a_name_is_no_damage_unless_it_names_a_drive(monkeypatch):
    monkeypatch.setattr(source_spec, "os", SimpleNamespace(name="nt"))
    record = {"kind": "folder", "absolute": "/lab/images", "layout": {}}
    assert source_spec.SourceSpec.parse(record | {"names": ["10:30.png"]}).names == ["10:30.png"]
    with pytest.raises(ActiveLocError, match="outside the image folder"):
        source_spec.SourceSpec.parse(record | {"names": ["C:other.png"]})


def test_a_movie_from_windows_is_found_alone_in_its_new_folder(tmp_path):
    movie = np.zeros((5, 32, 32), np.uint8)
    for name in ("movie.tif", "other.tif"):
        tifffile.imwrite(tmp_path / name, movie, imagej=True, metadata={"axes": "TYX"})
    Project.create(tmp_path / "p", tmp_path / "movie.tif").close()
    with closing(sqlite3.connect(tmp_path / "p")) as file, file:
        here, there = (json.dumps(each) for each in (str(tmp_path / "movie.tif"), r"D:\lab\movie.tif"))
        changed = "UPDATE settings SET value = replace(value, ?1, ?2) WHERE instr(value, ?1)"
        assert file.execute(changed, (here, there)).rowcount
    with Project.open(tmp_path / "p", tmp_path) as project:
        assert len(project) == 5


def test_a_project_goes_beside_its_images_but_never_in_a_temporary_folder(folder, monkeypatch):
    assert default_path(folder).parent == data_folder()
    monkeypatch.setattr("tempfile.gettempdir", lambda: str(folder / "elsewhere"))
    assert default_path(folder) == folder.with_name("images.activeloc")
