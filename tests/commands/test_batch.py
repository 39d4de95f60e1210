import csv
import os

import psutil
import pytest
from click.testing import CliRunner
from scenes import saved, scenes

from napari_activeloc import Cancelled, Project
from napari_activeloc.batch import cluster, detect_all
from napari_activeloc.batch.job import Job
from napari_activeloc.cli import main


@pytest.fixture
def images(tmp_path):
    return saved(tmp_path / "new", scenes(100)[0][10:])


def detect(project, images, out, *options):
    return CliRunner().invoke(main, ["detect", str(project.path), str(images), "--out", str(out), *options])


def test_the_same_table_alone_with_workers_and_when_one_is_killed(trained, images, tmp_path):
    trained.learn()
    assert detect(trained, images, alone := tmp_path / "alone.csv").exit_code == 0
    assert detect(trained, images, four := tmp_path / "four.csv", "--workers", "4").exit_code == 0
    killed, listening = [], set()

    def kill_a_worker(fraction):
        if fraction > 0.15 and not killed:
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            sockets = {
                process: [s for s in process.net_connections() if s.status == "LISTEN"] for process in family
            }
            listening.update(socket.laddr.ip for some in sockets.values() for socket in some)
            killed.append(next(process for process in family[1:] if sockets[process]))
            killed[0].kill()

    assert (
        detect_all(trained.path, images, two := tmp_path / "two.csv", workers=2, progress=kill_a_worker) == []
    )
    assert killed[0].pid != os.getpid()
    assert listening == {"127.0.0.1"}
    with Project.create(tmp_path / "window", images, start_from=trained.path) as project:
        project.predict()
        project.export(window := tmp_path / "window.csv", predictions=True)
    assert alone.read_bytes() == four.read_bytes() == two.read_bytes() == window.read_bytes()
    assert len(alone.read_text().splitlines()) == pytest.approx(4 * 90, abs=5)


def test_an_existing_scheduler_is_used_and_left_running(trained, folder, tmp_path):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as existing:
        assert (
            detect(trained, folder, tmp_path / "a.csv", "--scheduler", existing.scheduler_address).exit_code
            == 0
        )
        with cluster.connected(0, existing.scheduler_address) as client:
            assert client.submit(abs, -1).result() == 1
    detect(trained, folder, tmp_path / "b.csv")
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()


def test_an_interrupted_run_resumes(trained, folder, tmp_path, monkeypatch):
    def interrupt(fraction):
        if fraction > 0.6:
            raise Cancelled

    with pytest.raises(Cancelled):
        detect_all(trained.path, folder, out := tmp_path / "boxes.csv", progress=interrupt)
    assert not out.exists()
    run, scanned = Job.run, []
    monkeypatch.setattr(Job, "run", lambda job, frames: scanned.extend(frames) or run(job, frames))
    detect_all(trained.path, folder, out)
    assert [frame for frame, _ in scanned] == [4, 5]
    detect_all(trained.path, folder, whole := tmp_path / "whole.csv")
    assert out.read_bytes() == whole.read_bytes()
    assert not list(tmp_path.glob("*.progress"))


def test_an_unreadable_file_is_reported_and_the_rest_completes(trained, tmp_path):
    (saved(images := tmp_path / "new", scenes(3)[0]) / "001.png").write_text("not a picture")
    result = detect(trained, images, out := tmp_path / "boxes.csv")
    assert result.exit_code == 3
    assert "001.png" in result.stderr
    assert {row["image"] for row in csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines())} == {
        "000.png",
        "002.png",
    }
