"""Masks for a click or a box in a photograph, by SAM 2.1 (Ravi et al. 2024). Importing this imports torch."""

from __future__ import annotations

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from napari_activeloc.core.errors import DetectorUnavailableError
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.pretrained.pixels import IMAGENET_MEAN, IMAGENET_STD
from napari_activeloc.detectors.pretrained.runtime import CPU, call_on

_SIDE = 1024


class _Embedding(NamedTuple):
    """The slow part of the work on one image."""

    levels: list[torch.Tensor]

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.levels)


_RECENT: FeatureCache[_Embedding] = FeatureCache(70 * 2**20)
_turn = threading.Lock()
"""A click waits for the embedding that is under way, and does not start another."""


@lru_cache(1)
def _load(folder: Path) -> Any:
    try:
        from transformers import Sam2Model, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        return Sam2Model.from_pretrained(folder, use_safetensors=True, local_files_only=True).eval()
    except Exception as error:  # the library raises many kinds for a broken install or a damaged file
        raise DetectorUnavailableError(
            f"The model for clicks in photographs does not load ({error!s:.200})."
        ) from error


@torch.no_grad()
def embedding_of(folder: Path, image: np.ndarray) -> _Embedding:
    """Of an RGB image. It takes about five seconds of one core, and is kept for the last few."""

    def embed() -> _Embedding:
        resized = np.asarray(
            Image.fromarray(image).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float32
        )
        pixels = torch.tensor((resized - IMAGENET_MEAN) / IMAGENET_STD)[None].permute(0, 3, 1, 2)
        network = _load(folder)
        # One core is left for the next photograph's proposals.
        return _Embedding(call_on(CPU, torch.no_grad()(lambda: network.get_image_embeddings(pixels))))

    with _turn:
        return _RECENT.get(image, folder, embed)


@torch.no_grad()
def masks_at(folder: Path, image: np.ndarray, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
    """The log odds of three masks that span the image, for a thing and its parts. And each one's quality."""
    point = torch.tensor([[[[x / image.shape[1], y / image.shape[0]]]]]) * _SIDE
    levels = embedding_of(folder, image).levels
    result = _load(folder)(
        image_embeddings=levels, input_points=point, input_labels=torch.ones(1, 1, 1, dtype=torch.long)
    )
    return result.pred_masks[0, 0].numpy(), result.iou_scores[0, 0].numpy()


@torch.no_grad()
def mask_in(folder: Path, image: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The log odds of the boxed thing's mask, which spans the image."""
    box = torch.tensor(edges / np.tile(image.shape[1::-1], 2) * _SIDE, dtype=torch.float32)[None, None]
    levels = embedding_of(folder, image).levels
    return (
        _load(folder)(image_embeddings=levels, input_boxes=box, multimask_output=False)
        .pred_masks[0, 0, 0]
        .numpy()
    )
