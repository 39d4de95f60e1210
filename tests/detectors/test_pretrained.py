import functools
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load, save_file
from scenes import mistakes, scene

from napari_activeloc import ActiveLocError, Project
from napari_activeloc.boxes import as_edges, edges_of, iou
from napari_activeloc.core.progress import silent
from napari_activeloc.detectors import Lesson
from napari_activeloc.detectors.common.orientation import is_upright
from napari_activeloc.detectors.pretrained import Pretrained, PretrainedSettings, download
from napari_activeloc.images.intensity import normalised

needs_torch = pytest.mark.skipif(Pretrained.unavailable() is not None, reason="needs the pretrained extra")

FORMAT_1 = Path(__file__).parent.parent / "fixtures" / "format-1"
NONE = as_edges([])


def lesson_of(image, edges, key="frame"):
    return Lesson(key, lambda: image.reshape(*image.shape[:2], -1), edges, NONE, NONE, complete=True)


def discs(seed, **options):
    image, boxes = scene(seed, **options)
    return lesson_of(image, edges_of(boxes), str(seed))


@functools.cache
def learned():
    return Pretrained(PretrainedSettings(), 0).learn([discs(0), discs(1)], [], silent)


def sure(detector, image):
    found = detector.detect(image.reshape(*image.shape[:2], -1))
    return found.take(found.scores > 0.3).boxes("object")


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
def test_only_whole_safetensors_are_loaded(trained, tmp_path):
    (tmp_path / "pytorch_model.bin").write_bytes(b"\x80\x04not tensors")
    trained.configure(detector="pretrained", parameters={"backbone": str(tmp_path)})
    trained.learn()
    assert trained.detector_status().proposing == {"object": ("hough",)}
    assert "neither a folder with" in trained.detector_status().notice
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / download.WEIGHTS).write_bytes(b"\x80\x04not tensors")
    trained.configure(parameters={"backbone": str(tmp_path / "other")})
    with pytest.raises(ActiveLocError, match="damaged"):
        trained.propose(2)


@needs_torch
def test_the_download_is_announced_and_fails_clearly_offline(tmp_path):
    code = (
        "from napari_activeloc.detectors.pretrained import download as d;"
        "print(d.notice(d.CONVNEXT_ATTO)); d.weights_file(d.CONVNEXT_ATTO, print)"
    )
    result = python(code, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert "15 MB" in result.stdout
    assert "Error: Cannot download the model" in result.stderr


@needs_torch
def test_a_dinov2_with_registers_is_refused(tmp_path):
    tokens = np.zeros((1, 4, 384), np.float32)
    weights = {"embeddings.cls_token": tokens[:, :1], "embeddings.register_tokens": tokens}
    save_file(weights, tmp_path / download.WEIGHTS)
    with pytest.raises(ActiveLocError, match="with registers"):
        Pretrained(PretrainedSettings(backbone=str(tmp_path)), 0).learn([discs(0)], [], silent)


@needs_torch
def test_work_that_fails_on_the_gpu_is_done_on_the_cpu(monkeypatch):
    import torch

    from napari_activeloc.detectors.pretrained import runtime

    monkeypatch.setattr(runtime, "_best_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(runtime, "_gpu_failed", threading.Event())
    tried = []

    def work(device, progress):
        tried.append(device.type)
        if device.type == "cuda":
            raise torch.OutOfMemoryError
        return "done"

    assert [runtime.on_best_device(work), runtime.on_best_device(work)] == ["done", "done"]
    assert tried == ["cuda", "cpu", "cpu"]


@needs_torch
def test_the_thread_counts_of_torch_neither_matter_nor_change():
    code = f"""
import hashlib, sys, torch
sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parent.parent)]!r}
from test_pretrained import Pretrained, PretrainedSettings, discs, silent
def settings():
    return torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()
before = settings()
detector = Pretrained(PretrainedSettings(effort=0.05), 0).learn([discs(0)], [], silent)
assert settings() == before
print(hashlib.sha256(detector.confidence(discs(1).image())).hexdigest())
"""
    one, three = (python(code, OMP_NUM_THREADS=count, ACTIVELOC_THREADS=count) for count in "13")
    assert one.returncode == 0, one.stderr
    assert one.stdout == three.stdout


@needs_torch
def test_objects_on_the_seams_of_tiles_are_found_once():
    image, boxes = scene(3, count=100, shape=(352, 416))
    assert mistakes(sure(learned(), image), boxes) == 0


@needs_torch
@pytest.mark.parametrize("upright", [True, False])
def test_the_targets_of_a_mosaic_lie_on_its_objects(upright):
    from napari_activeloc.detectors.pretrained import (
        joint_lessons,
        mosaics,
        targets,
        training,
        training_image,
    )

    ys, xs = np.indices((400, 500)) + 0.5
    ellipse = 255 * (np.hypot((xs - 300) / 60, (ys - 150) / 25) < 1).astype(np.uint8)
    lesson = lesson_of(ellipse, as_edges([240, 125, 360, 175]))
    path = download.weights_file(download.CONVNEXT_ATTO, silent)
    network = replace(training.untrained_network(path, [lesson], 0), upright=upright)
    rng = np.random.default_rng(0)
    image = training_image.TrainingImage.load(joint_lessons.joined([lesson], [])[0][0], network, False, rng)
    sampler = mosaics.MosaicSampler(network, [image], np.ones(1), 96, rng)  # room for one crop
    overlaps = []
    for _ in range(40):
        pixels, by_class = sampler.sample(rng)
        wanted = by_class[:, :, 0]
        row, column = np.unravel_index(wanted[..., targets.HEAT].argmax(), wanted.shape[:2])
        if wanted[row, column, targets.HEAT] > 0.99:
            edges = wanted[row, column, targets.EDGES :] + np.tile([column + 0.5, row + 0.5], 2)
            ys, xs = np.nonzero(pixels[..., 0] > pixels.max() / 2)
            seen = as_edges([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
            overlaps.append(iou(as_edges(edges * network.levels.stride).clip(0, 96), seen)[0, 0])
    assert len(overlaps) > 10
    assert min(overlaps) > 0.85


@needs_torch
def test_look_alikes_are_remembered_but_not_shared():
    image, boxes = scene(4, count=6)
    unmarked = lesson_of(image, edges_of(boxes[1:]))
    quick = Pretrained.restore(PretrainedSettings(effort=0.05), 0, learned().state())
    detector = quick.learn([unmarked], [], silent)
    rows = detector.state()["hard.rows"]
    assert boxes[0].contains(*rows[rows[:, 2].argmax(), :2])
    assert not detector.state(shareable=True)["hard.rows"].size


@needs_torch
@pytest.mark.parametrize("channels", [2, 3, 5])
def test_any_number_of_channels_will_do(channels):
    image, boxes = scene(99)
    assert mistakes(sure(learned(), np.dstack([image] * channels)), boxes) == 0


@needs_torch
def test_a_resnet_can_still_be_chosen():
    settings = PretrainedSettings(backbone=download.RESNET_18)
    detector = Pretrained(settings, 0).learn([discs(0), discs(1)], [], silent)
    image, boxes = scene(99)
    assert mistakes(sure(Pretrained.restore(settings, 0, detector.state()), image), boxes) == 0


@needs_torch
def test_a_network_of_release_0_1_detects_as_it_did_and_goes_on_learning():
    expected = json.loads((FORMAT_1 / "expected.json").read_text(encoding="utf-8"))
    with tarfile.open(FORMAT_1 / "projects.tar.xz") as archive:
        arrays = load(archive.extractfile("pretrained.safetensors").read())
    prefix = next(name for name in arrays if name.endswith("geometry")).removesuffix("geometry")
    state = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
    images = [normalised(np.array(Image.open(path))) for path in sorted(FORMAT_1.glob("images/*/*.png"))]
    image = images[expected["detected_frame"]]

    # The settings name no backbone, as those of a project that kept the default of that release.
    settings = PretrainedSettings(effort=0.5)
    old = Pretrained.restore(settings, 0, Pretrained.upgrade_state(state, 1))
    then = np.array([[*box[:4], box[5]] for box in expected["pretrained.safetensors"]["detect"]])
    for detector in (old, Pretrained.restore(settings, 0, old.state())):
        found = detector.detect(image)
        assert np.c_[found.edges, found.scores][:5] == pytest.approx(then[:5], abs=1e-3)

    two_discs = as_edges([box[:4] for box in expected["truth"][2] if box[4] == "disc"])
    further = old.learn([lesson_of(images[2], two_discs)], [], silent)
    assert not np.array_equal(further.detect(image).scores[:2], found.scores[:2])
    assert mistakes(sure(Pretrained.restore(settings, 0, further.state()), image), sure(old, image)) == 0


@needs_torch
def test_like_crops_get_like_embeddings_whatever_else_is_in_the_batch():
    from napari_activeloc.detectors.pretrained.embedding import EMBEDDING_LENGTH, embed_crops

    image, boxes = scene(0, count=10, rings=10, shape=(160, 224))
    padded = np.pad(image, 16, mode="edge")
    crops = np.array([padded[y : y + 32, x : x + 32] for x, y in np.array([b.centre for b in boxes], int)])
    crops = crops.repeat(2, 1).repeat(2, 2)[..., None]
    rows = embed_crops(crops)
    assert rows.shape == (20, EMBEDDING_LENGTH)
    assert np.array_equal(embed_crops(crops[17:18]), rows[17:18])
    assert embed_crops(crops[:0]).shape == (0, EMBEDDING_LENGTH)
    standardised = (rows - rows.mean(0)) / rows.std(0)
    similarity = standardised @ standardised.T - 1e9 * np.eye(20)
    assert [boxes[nearest].label for nearest in similarity.argmax(1)] == [box.label for box in boxes]


def test_only_objects_with_a_direction_stay_upright_even_among_fibres():
    image, boxes = scene(0, count=20, shape=(224, 320))
    edges = edges_of(boxes)
    stripes = (image < 100) & (np.arange(224)[:, None] % 16 < 8)
    for x_min, y_min, x_max, y_max in edges.astype(int):
        stripes[max(y_min - 8, 0) : y_max + 8, max(x_min - 8, 0) : x_max + 8] = False
    image[stripes] += 60
    assert not is_upright([lesson_of(image, edges)], silent)
    for x_min, y_min, x_max, y_max in edges.astype(int):
        image[y_min : (y_min + y_max) // 2, x_min:x_max] = 60
    assert is_upright([lesson_of(image, edges)], silent)


@needs_torch
def test_threads_take_turns_on_the_gpu_and_one_that_pauses_lets_the_other_in(monkeypatch):
    import torch

    from napari_activeloc.detectors.pretrained import runtime

    monkeypatch.setattr(runtime, "_best_device", lambda: torch.device("cuda"))
    other = threading.Thread(target=runtime.on_best_device, args=[lambda *_: order.append("other")])
    order = []

    def work(device, progress):
        other.start()
        other.join(0.2)
        order.append("before the pause")
        progress(0)
        order.append("after it")

    runtime.on_best_device(work, lambda _: other.join(60))
    assert order == ["before the pause", "other", "after it"]
