import errno
import io
import os
import zipfile

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from safetensors.numpy import save

from napari_activeloc import ActiveLocError, Box
from napari_activeloc.formats import atomic_file, write_table


def picture(shade, format="PNG"):
    Image.new("L", (9, 6), shade).save(data := io.BytesIO(), format)
    return data.getvalue()


def plot(width):
    Figure((width, 1)).savefig(data := io.BytesIO(), format="png")
    return data.getvalue()


def archive(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        file.writestr(name, "")
    return data.getvalue()


def write(path, content):
    with atomic_file(path) as temporary:
        temporary.write_bytes(content)


OURS = {
    "counts.csv": (b"frame,count\n0,1\n", b"frame,count\n0,2\n"),
    "counts": (b"frame,count\n0,1\n", b"frame,count\n0,2\n"),
    "gt.txt": (b"1,1,5,5,9,9\n", b""),
    "report.html": (b"<!doctype html><p>1", b"<!doctype html><p>2"),
    "model.safetensors": (save({"a": np.zeros(1)}), save({"b": np.zeros(99)})),
    "coco.json": (b'{"images": []}', b'{"info": {}, "categories": []}'),
    "cvat.xml": (b"<annotations/>", b'<?xml version="1.0"?>\n<annotations></annotations>'),
    "RoiSet.zip": (archive("1.roi"), archive("2.roi")),
    "plot.png": (plot(1), plot(2)),
}
THEIRS = {
    "field.png": picture(1),
    "field": picture(1, "TIFF"),
    "cut short.tif": b"II",
    "clip.mp4": b"\0\0\0\x18ftypmp42",
    "well.nd2": b"\xda\xce\xbe\x0a\x20\0\0\0",
    "project": b"SQLite format 3\0",
    "book.xlsx": archive("xl/workbook.xml"),
    "Index.xml": b"<EvaluationInputData/>",
    "field.json": b'{"shapes": []}',
    "notes.txt": b"Day 1, in the morning\n",
}


@pytest.mark.parametrize("name", OURS)
def test_a_file_replaces_one_of_its_own_kind(tmp_path, name):
    for content in OURS[name]:
        write(tmp_path / name, content)
        assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize("name", THEIRS)
def test_nothing_replaces_a_file_of_another_kind(tmp_path, name):
    (folder := tmp_path / "data").mkdir()
    (folder / name).write_bytes(THEIRS[name])
    for content in [picture(2), *(first for first, _ in OURS.values())]:
        with pytest.raises(ActiveLocError, match="Choose another name"):
            write(folder / name, content)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == {name: THEIRS[name]}


def test_a_table_replaces_no_model_and_takes_no_name_of_an_image(tmp_path):
    write(tmp_path / "model", OURS["model.safetensors"][0])
    for name in ("model", "new.png"):
        with pytest.raises(ActiveLocError, match=name):
            write_table(tmp_path / name, ["frame", "count"], [])


@pytest.mark.parametrize("name", ["boxes.csv", "yolo"])
def test_exports_repeat_on_a_share_that_has_no_permissions(project, tmp_path, monkeypatch, name):
    def refuse(*_, **__):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(os, "chmod", refuse)
    monkeypatch.setattr(os, "fsync", refuse)
    for frame in range(2):
        project.commit(frame, [Box(1, 1, 9, 9)])
        assert project.export(tmp_path / name, None if "." in name else name).boxes == frame + 1
