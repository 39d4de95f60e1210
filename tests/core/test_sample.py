import hashlib

import numpy as np
import pytest
from loopback import serving

from napari_activeloc import ActiveLocError
from napari_activeloc.sample import INTERPHASE, MITOTIC, download_cetres, synthetic_timelapse


def test_the_synthetic_movie_repeats_and_has_truth_for_both_kinds():
    movie = synthetic_timelapse(12, (200, 300))
    assert np.array_equal(synthetic_timelapse(3, (200, 300)).images, movie.images[:3])
    assert {box.label for boxes in movie.boxes for box in boxes} == {MITOTIC, INTERPHASE}
    division = next(division for division in movie.divisions if division.daughters)
    assert set(division.daughters) <= set(movie.cell_ids[division.last_frame + 1])


def test_the_real_sample_is_fetched_once_checked_and_credited(tmp_path):
    asked, hashes = [], {"a.png": hashlib.sha256(b"/a.png").hexdigest()}
    with serving(lambda path, *_: asked.append(path) or (200, {}, path.encode())) as address:
        for _ in range(2):
            assert download_cetres(tmp_path, url=f"{address}/", sha256=hashes) == [tmp_path / "a.png"]
        assert asked == ["/a.png"]
        with pytest.raises(ActiveLocError, match="Cannot download"):
            download_cetres(tmp_path, url=f"{address}/", sha256={"b.png": hashes["a.png"]})
    assert "Becker" in (tmp_path / "CREDIT.txt").read_text()
    assert not (tmp_path / "b.png").exists()
