"""Real phase-contrast frames, downloaded on demand."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import platformdirs
import pooch

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent

CETRES_CREDIT = """\
Frames of the CeTReS.B reference series, from https://github.com/cells2numbers/mitosis_detection
(MIT licence, Tim Becker 2017). Please cite Becker et al., "The benchmark data set CeTReS.B-MI for
in vitro mitosis detection", ISBI 2014, and Rapoport et al., PLoS ONE 6(11):e27315, 2011.
"""
_URL = (
    "https://raw.githubusercontent.com/cells2numbers/mitosis_detection/"
    "518045e08e3d309bdedb395e2ae3d4369869cfa6/data/cetres.b/"
)
_SHA256 = {
    "refdataB_C2_347.png": "3b8dd5e967464f16f93e29c13de0443f586c6580adf5bc7cbadd84314652fa4a",
    "refdataB_C2_350.png": "a2f4708187f13fcf24a81305c77ecb1fc523f2bf56543e94a969c09b8bab8cc1",
    "refdataB_C2_353.png": "fb471aa69c5648cac1b3b911a4614252ac3d476526692e7aea8cb757ca3b8f3d",
    "refdataB_C2_356.png": "36062d12b454e83e70c5bb92789a7fb525ebbc0017f0374ef85e773ee824e389",
    "refdataB_C2_359.png": "f278b384178ac77507b9749a1bdbc66ede283d22a0e9bc63a68c47e4df54d190",
    "refdataB_C2_362.png": "3b21cd6ca0d860895308c4a1e47d74e9ef95a7da08b4e3f78acbcf4e717e2afe",
    "refdataB_C2_365.png": "d940c0d3ee276bf375b0a2c224b1a912b12791ab8a3c018f1dbe86d991827889",
    "refdataB_C2_368.png": "c5e05b82950e16347d7f108dd619328cd76b51c6b4f8e414c417cd10ccd07122",
    "refdataB_C2_371.png": "bc8cc0ee6cf9b108f47baa0e47ca373dc7a7b4cdb9b5a1bbe1ba0470afe9816a",
    "refdataB_C2_374.png": "997228baee9a1ad4ef7e0b768f20d4fe7eec098f799442115a9746e2481c07a3",
    "refdataB_C2_377.png": "e97c0b671b8511c53884609535f02f38fa056ec20569ecd633e9225858f6aeac",
    "refdataB_C2_380.png": "049b8898d7a07440734da5421ef3c0c76de61dd7fb5743784979f072aa98b41b",
    "refdataB_C2_383.png": "21bb3e6cdfe03f7f19bf0edd4e4989fb177a69d24f92c0a0ee09c0278b5dbd09",
    "refdataB_C2_386.png": "85f4c2542db9505cb2936f05a7de51a8f38e5862b74cf606fa55fa78cb1f211a",
    "refdataB_C2_389.png": "9a1e204f41c0d469eaeb1e2c8f381561b989cfafd7aeb15ac22745f08050b888",
    "refdataB_C2_392.png": "d7277addbb0ca5e0f2760f5dd1883f0154876e21b692ba526f9e14a888583f67",
}
_TIMEOUT_S = 30


def download_cetres(
    folder: Path | None = None,
    progress: Progress = silent,
    *,
    url: str = _URL,
    sha256: Mapping[str, str] = _SHA256,
) -> list[Path]:
    """16 frames of one time-lapse in order, about 13 MB. Those already there are not fetched again.

    They go to the user's data folder by default, not to a cache, as a project may be saved beside them.
    """
    folder = Path(folder or platformdirs.user_data_path("napari-activeloc", appauthor=False) / "cetres")
    store = pooch.create(folder, url, registry=dict(sha256))
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_S)
    paths = []
    try:
        for done, name in enumerate(sha256):
            progress(done / len(sha256))
            paths.append(Path(store.fetch(name, downloader=downloader)))
        credit = folder / "CREDIT.txt"
        if not credit.exists():
            credit.write_text(CETRES_CREDIT, encoding="utf-8")
    except (OSError, ValueError) as error:  # pooch raises ValueError for a wrong checksum
        raise ActiveLocError(
            f"Cannot download the CeTReS sample to {folder}. Check the connection and try again, "
            f"or use the synthetic sample, which needs none. ({error})"
        ) from error
    return paths
