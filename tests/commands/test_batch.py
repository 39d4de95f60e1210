import csv
import logging
import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext

import psutil
import pytest
import tifffile
from click.testing import CliRunner
from distributed import Client, LocalCluster, Security
from scenes import saved, scenes

from napari_activeloc import ActiveLocError, Cancelled, Project
from napari_activeloc.batch import detect_all
from napari_activeloc.batch.job import Job
from napari_activeloc.cli import main


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A project with two checked frames, learned once for all these tests."""
    folder = tmp_path_factory.mktemp("model")
    images, truth = scenes(2)
    with Project.create(folder / "cells.activeloc", saved(folder / "images", images)) as project:
        for frame, boxes in enumerate(truth):
            project.commit(frame, boxes)
        project.learn()
    return project.path


def detect(model, images, out, *options):
    return CliRunner().invoke(main, ["detect", *map(str, [model, images, "--out", out, *options])])


def running_cluster(workers=1, protocol="tcp", **options):
    """In this process, which saves starting others."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=2,
        processes=False,
        protocol=protocol,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **options,
    )


@contextmanager
def scheduler_process(folder):
    """A scheduler with no workers, in a process that a test can kill. Yields the process and the address."""
    code = "import sys; from distributed import LocalCluster; "
    code += "cluster = LocalCluster(n_workers=0, host='127.0.0.1', dashboard_address='127.0.0.1:0', "
    code += "scheduler_kwargs={'dashboard': False}); "
    code += "print(cluster.scheduler_address, flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=folder, text=True, **pipes) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def key_options(security, folder):
    folder.mkdir()
    (folder / "cert.pem").write_text(security.tls_client_cert)
    (folder / "key.pem").write_text(security.tls_client_key)
    return [
        "--tls-ca-file",
        folder / "cert.pem",
        "--tls-cert",
        folder / "cert.pem",
        "--tls-key",
        folder / "key.pem",
    ]


def listening_addresses(process):
    return {socket.laddr.ip for socket in process.net_connections() if socket.status == "LISTEN"}


def test_the_same_table_alone_in_a_project_and_from_workers_of_which_one_is_killed(
    model, tmp_path, monkeypatch
):
    frames = 36  # five chunks, the last of them short
    images = saved(tmp_path / "new", scenes(10 + frames)[0][10:])
    alone, shared, exported = (tmp_path / f"{name}.csv" for name in ("alone", "shared", "exported"))
    assert detect(model, images, alone).exit_code == 0
    with Project.create(tmp_path / "window", images, start_from=model) as project:
        project.predict()
        project.export(exported, predictions=True)

    killed, listening = [], set()

    def kill_a_worker(fraction):
        if 0.1 < fraction < 0.9 and not killed:
            workers = [
                child for child in psutil.Process().children(recursive=True) if listening_addresses(child)
            ]
            assert len(workers) == 2
            listening.update(*map(listening_addresses, [psutil.Process(), *workers]))
            killed.append(workers[0])
            workers[0].kill()

    monkeypatch.setattr("napari_activeloc.cli.detect.progress_bar", lambda _: nullcontext(kill_a_worker))
    result = detect(model, images, shared, "--workers", 2)
    assert result.exit_code == 0, result.exception
    assert killed[0].pid != os.getpid()
    assert listening == {"127.0.0.1"}
    assert alone.read_bytes() == shared.read_bytes() == exported.read_bytes()
    assert len(alone.read_text().splitlines()) == pytest.approx(1 + 4 * frames, abs=2)


def test_an_existing_scheduler_is_used_and_left_running_and_clean(model, folder, tmp_path):
    with running_cluster() as cluster:
        plugins = set(cluster.workers[0].plugins)
        assert (
            detect(model, folder, tmp_path / "a.csv", "--scheduler", cluster.scheduler_address).exit_code == 0
        )
        assert cluster.workers[0].state.executed_count == 1
        assert set(cluster.workers[0].plugins) == plugins
        with Client(cluster, set_as_default=False) as client:
            assert client.submit(abs, -1).result() == 1
    detect(model, folder, tmp_path / "b.csv")
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()


def test_a_tls_scheduler_takes_its_own_keys_and_other_cases_are_explained(model, folder, tmp_path):
    security = Security.temporary()
    own_keys = key_options(security, tmp_path / "own")
    other_keys = key_options(Security.temporary(), tmp_path / "other")
    out = tmp_path / "boxes.csv"
    with running_cluster(protocol="tls", security=security) as cluster:
        scheduler = ["--scheduler", cluster.scheduler_address]
        for options, message in [
            (scheduler, "needs TLS keys. Give --tls-ca-file"),
            ([*scheduler, *own_keys[:2]], "needs TLS keys"),
            ([*scheduler, *other_keys], "any TLS keys are its own"),
            ([*scheduler, *own_keys[:4], *other_keys[4:]], "the key must be the certificate's"),
            (
                ["--scheduler", cluster.scheduler_address.replace("tls", "tcp"), *own_keys],
                "starts with tls://",
            ),
            (own_keys, "Give --scheduler too"),
        ]:
            result = detect(model, folder, out, *options)
            assert result.exit_code == 1
            assert message in result.stderr
            assert not out.exists()
        assert detect(model, folder, out, *scheduler, *own_keys).exit_code == 0
    assert len(out.read_text().splitlines()) == 1 + 4 * 6


def test_a_cluster_with_no_workers_says_so_and_is_waited_for(model, folder, tmp_path, caplog):
    with running_cluster(workers=0) as cluster:

        def add_a_worker_once_warned(fraction):
            if "has no workers" in caplog.text:
                cluster.scale(1)

        address = cluster.scheduler_address
        detect_all(
            model, folder, tmp_path / "boxes.csv", scheduler=address, progress=add_a_worker_once_warned
        )
    assert [record.levelname for record in caplog.records if "has no workers" in record.message] == [
        "WARNING"
    ]
    assert len((tmp_path / "boxes.csv").read_text().splitlines()) == 1 + 4 * 6


def test_a_scheduler_that_dies_ends_the_run_with_a_message(model, folder, tmp_path, caplog):
    with scheduler_process(tmp_path) as (process, address):

        def kill_the_scheduler_once_connected(fraction):
            if "has no workers" in caplog.text:
                process.kill()

        with pytest.raises(ActiveLocError, match="Lost the connection"):
            detect_all(
                model,
                folder,
                tmp_path / "a.csv",
                scheduler=address,
                progress=kill_the_scheduler_once_connected,
            )
    assert (tmp_path / "a.csv.progress").exists()


def test_workers_that_lack_a_package_are_explained(model, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(Job, "run", lambda *_: __import__("a_missing_package"))
    with running_cluster() as cluster:
        result = detect(model, folder, tmp_path / "a.csv", "--scheduler", cluster.scheduler_address)
    assert result.exit_code == 1
    assert "needs the same packages" in result.stderr


def test_an_interrupted_run_resumes(model, folder, tmp_path, monkeypatch):
    def interrupt(fraction):
        if fraction > 0.6:
            raise Cancelled

    out, whole = tmp_path / "boxes.csv", tmp_path / "whole.csv"
    with pytest.raises(Cancelled):
        detect_all(model, folder, out, progress=interrupt)
    assert not out.exists()
    run, scanned = Job.run, []
    monkeypatch.setattr(Job, "run", lambda job, frames: scanned.extend(frames) or run(job, frames))
    detect_all(model, folder, out)
    assert [frame for frame, _ in scanned] == [4, 5]
    detect_all(model, folder, whole)
    assert out.read_bytes() == whole.read_bytes()
    assert not list(tmp_path.glob("*.progress"))


def test_an_unreadable_file_is_reported_and_the_rest_completes(model, tmp_path):
    images = saved(tmp_path / "new", scenes(3)[0])
    (images / "001.png").write_text("not a picture")
    result = detect(model, images, tmp_path / "boxes.csv")
    assert result.exit_code == 3
    assert "001.png" in result.stderr
    rows = csv.DictReader((tmp_path / "boxes.csv").read_text(encoding="utf-8-sig").splitlines())
    assert {row["image"] for row in rows} == {"000.png", "002.png"}


def test_verbose_shows_the_log_before_or_after_the_command_and_only_for_that_run(model, folder, tmp_path):
    command = ["detect", str(model), str(folder), "--out", str(tmp_path / "boxes.csv")]
    for arguments in (["--verbose", *command], [*command, "-v"]):
        assert CliRunner().invoke(main, arguments).stderr.count("INFO Detecting in 6 frames") == 1
    assert CliRunner().invoke(main, command).stderr == ""
    assert logging.getLogger("napari_activeloc").level == logging.NOTSET


def test_a_run_saves_no_pictures(model, tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", scenes(5)[0])
    detect_all(model, tmp_path / "stack.tif", tmp_path / "out.json")
    assert (tmp_path / "out.json").exists()
    assert not list(tmp_path.rglob("*.png"))
