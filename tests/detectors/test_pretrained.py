import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scenes import mistakes, scene

from napari_activeloc import ActiveLocError, Project
from napari_activeloc.boxes import edges_of
from napari_activeloc.core.progress import silent
from napari_activeloc.detectors import Lesson
from napari_activeloc.detectors.pretrained import Pretrained, PretrainedSettings, download
from napari_activeloc.detectors.pretrained.flips import FLIPS, have_an_up

needs_torch = pytest.mark.skipif(Pretrained.unavailable() is not None, reason="needs the pretrained extra")


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )


def test_the_base_package_loads_no_torch_qt_or_napari():
    code = "import sys, napari_activeloc.detectors.pretrained; "
    code += "print({'torch', 'qtpy', 'napari'} & {*sys.modules})"
    assert python(code).stdout.strip() == "set()"


def test_without_the_extra_it_says_what_to_install(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ActiveLocError, match="pip install torch"):
        project.configure(detector="pretrained")


@needs_torch
def test_a_backbone_can_come_from_a_folder(tmp_path, folder, truth):
    (own := tmp_path / "backbone").mkdir()
    shutil.copy(download.weights_file(PretrainedSettings().backbone, silent), own / download.WEIGHTS)
    with Project.create(
        tmp_path / "p", folder, detector="pretrained", parameters={"backbone": str(own)}
    ) as project:
        project.commit(0, truth[0])
        proposals = project.propose(1)
        assert mistakes(proposals, truth[1]) == 0
    with Project.open(tmp_path / "p") as project:
        assert project.propose(1) == proposals
        project.export_model(model := tmp_path / "model.safetensors")
    assert tmp_path.name.encode() not in model.read_bytes()


@needs_torch
@pytest.mark.parametrize(
    ("file", "cause"), [("pytorch_model.bin", "neither a folder with"), (download.WEIGHTS, "damaged")]
)
def test_only_whole_safetensors_are_loaded(trained, tmp_path, file, cause):
    (tmp_path / file).write_bytes(b"\x80\x04not tensors")
    trained.configure(detector="pretrained", parameters={"backbone": str(tmp_path)})
    with pytest.raises(ActiveLocError, match=cause):
        trained.propose(2)


@needs_torch
def test_the_download_is_announced_and_fails_clearly_offline(tmp_path):
    code = (
        "from napari_activeloc.detectors.pretrained import download as d;"
        "print(d.notice('timm/resnet18.a1_in1k')); d.weights_file('timm/resnet18.a1_in1k', print)"
    )
    result = python(code, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert "47 MB" in result.stdout
    assert "ActiveLocError: Cannot download the backbone" in result.stderr


@pytest.mark.parametrize("flip", FLIPS)
def test_a_flipped_map_comes_back_to_its_place_between_cells(flip):
    size = (4.25, 2.5)
    places = np.indices((4, 8))[::-1].transpose(1, 2, 0) + 0.5
    back = flip.cells(flip.edges(np.tile(places, 2), size), size)
    assert back.shape == (3, 5, 4)
    assert back[:2, :4, :2] == pytest.approx(places[:2, :4])


def test_only_objects_with_no_direction_are_learned_upside_down():
    image, boxes = scene(0, count=8)
    edges, none = edges_of(boxes), np.empty((0, 4))
    assert not have_an_up([Lesson("discs", lambda: image[..., None], edges, none, none, True)])
    for x0, y0, x1, y1 in edges.astype(int):
        image[y0 : (y0 + y1) // 2, x0:x1] = 60
    assert have_an_up([Lesson("bowls", lambda: image[..., None], edges, none, none, True)])
