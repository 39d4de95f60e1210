import pytest

from napari_activeloc import formats
from napari_activeloc.formats import OptionNeededError, read_table

TEXTS = {
    "a.csv": "label,x_min,y_min,x_max,y_max\n{},1,2,30,40\n",
    "a.json": '{{"shapes": [{{"label": "{}", "points": [[1, 2], [30, 40]]}}]}}',
    "a.xml": '<?xml version="1.0" encoding="UTF-8"?><annotation><object><name>{}</name><bndbox>'
    "<xmin>2</xmin><ymin>3</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object></annotation>",
}


@pytest.fixture
def frames(stills):
    return stills("a.png")


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_needs_no_word_from_the_user(tmp_path, frames, name, encoding):
    (tmp_path / name).write_bytes(TEXTS[name].format("buňka").encode(encoding))
    assert formats.read(tmp_path / name, frames).classes == ["buňka"]


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    ("word", "encoding"), [("buňka", "cp1250"), ("細胞", "cp932"), ("cell", "utf-16-le")]
)
def test_another_encoding_is_asked_for_and_never_guessed(tmp_path, frames, name, word, encoding):
    (tmp_path / name).write_bytes(TEXTS[name].format(word).encode(encoding))
    with pytest.raises(OptionNeededError, match="Save it as UTF-8") as refusal:
        formats.read(tmp_path / name, frames)
    assert refusal.value.option == "encoding"
    assert formats.read(tmp_path / name, frames, encoding=encoding).classes == [word]


def test_a_byte_order_mark_outranks_the_named_encoding(tmp_path):
    (tmp_path / "wells.csv").write_text("well,condition\nA1,5 µM\n", encoding="utf-8-sig")
    assert list(read_table(tmp_path / "wells.csv", encoding="cp1252")) == [
        {"well": "A1", "condition": "5 µM"}
    ]


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_an_unknown_encoding_is_named(tmp_path, encoding):
    (tmp_path / "wells.csv").write_text("well\nA1\n")
    with pytest.raises(OptionNeededError, match=f"'{encoding}' is not an encoding"):
        read_table(tmp_path / "wells.csv", encoding=encoding)
