"""Finding a model's weights: in a folder, in the hub's cache, or on the hub. Only names are sent."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Any

from tqdm import tqdm

from napari_activeloc.core.errors import Cancelled, DetectorUnavailableError
from napari_activeloc.core.progress import Progress

WEIGHTS = "model.safetensors"
CONFIGURATION = "config.json"
CONVNEXT_ATTO = "timm/convnext_atto.d2_in1k"
DEEP_LENGTH = 320
EMBEDDING_LENGTH = 4 * (40 + 80 + 160) + DEEP_LENGTH
"""Of a crop's description by that backbone. The last columns come from the stage that knows whole things."""
RESNET_18 = "timm/resnet18.a1_in1k"
DETR = "facebook/detr-resnet-50"
SAM = "facebook/sam2.1-hiera-tiny"
MEGABYTES = {
    CONVNEXT_ATTO: 15,
    RESNET_18: 47,
    "timm/resnet50.a1_in1k": 102,
    "facebook/dinov2-small": 88,
    DETR: 167,
    SAM: 156,
}
_REVISIONS = {
    CONVNEXT_ATTO: "435c0a8d02d5b872e90c8cde36887465982cb399",
    RESNET_18: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    DETR: "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    SAM: "de431c4043854a71d8101e17995dfe596bf101a5",
}
"""A stored model holds only the weights that it changed, so the others must stay as they were."""
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def on_this_machine(backbone: str, file: str = WEIGHTS) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    if (local := Path(backbone).expanduser() / file).is_file():
        return local
    if not _HUB_NAME.fullmatch(backbone):
        return None
    cached = try_to_load_from_cache(backbone, file, revision=_REVISIONS.get(backbone))
    return Path(cached) if isinstance(cached, str) else None


def notice(backbone: str) -> str | None:
    """What `weights_file` would download, or None."""
    if on_this_machine(backbone) or not _HUB_NAME.fullmatch(backbone):
        return None
    size = f"{MEGABYTES[backbone]} MB" if backbone in MEGABYTES else "its page there gives the size"
    return f"The model {backbone} is downloaded once from huggingface.co ({size}). No image is sent."


def weights_file(backbone: str, progress: Progress, file: str = WEIGHTS) -> Path:
    """A model's weights, or another of its files. It is downloaded first if need be."""
    from huggingface_hub import hf_hub_download

    if found := on_this_machine(backbone, file):
        return found
    if not _HUB_NAME.fullmatch(backbone) or Path(backbone).is_dir():
        raise DetectorUnavailableError(
            f"The model {backbone} is neither a folder with {file} nor a name on the hub."
        )

    class Reporter(tqdm):
        """The hub client's progress bar, turned into calls of `progress`."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(
                total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO()
            )

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            progress(min(self.n / (self.total or 1), 1))

    try:
        revision = _REVISIONS.get(backbone)
        return Path(hf_hub_download(backbone, file, revision=revision, tqdm_class=Reporter))
    except Cancelled:
        raise
    except Exception as error:  # the hub's client lets its transports' own errors through
        raise DetectorUnavailableError(
            f"Cannot download the model {backbone}. Check the connection and the name, or put its "
            f"{file} in a folder and choose that. ({error!s:.200})"
        ) from error
