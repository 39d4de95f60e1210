"""Cutting a file's name into parts, such as `B02`, `s1` and `w2`."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple, cast

from napari_activeloc.images.units import SECONDS

GUID = re.compile(r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
REFERENCE_STAINS = "dapi|hoechst|bf|bright ?field|phase(?: ?contrast)?|dic|trans"
"""Channels that are taken along with others. `GFP` beside `RFP` alone could as well be two cell lines."""
_DYES = (
    REFERENCE_STAINS + r"|e?[gcyrb]fp|fitc|tritc|cy[357]|mcherry|tdtomato|te?xa?s? ?red|(?:af|alexa ?)\d{3}"
)
_SPACED_TAGS = (
    "timepoint|time|zstep|site|field|fld|fov|position|pos|channel|ch|plate|well|slice|plane|day|[tz]"
)
_START = r"(?<![A-Za-z0-9])"
_END = r"(?![A-Za-z0-9])"
_LETTER = r"[^\W\d_]"

TokenKind = Literal["id", "date", "timer", "well", "channel", "dye", "duration", "counter", "word"]
_PATTERNS: dict[TokenKind, str] = {
    # A GUID or a hash, in which letters and digits mean nothing.
    "id": rf"{GUID.pattern}|{_START}(?=\d*[a-f])[0-9a-f]{{8,}}{_END}",
    # 20240131_120000, 2024-01-31 12-00-00
    "date": r"\d{4}-?\d\d-?\d\d[_ T-]\d\d[-_.:]?\d\d[-_.:]?\d\d(?!\d)",
    # Incucyte: 2024y01m31d_12h00m, 01d12h00m
    "timer": r"\d{4}y\d\dm\d\dd_\d\dh\d\dm|\d+d\d\dh\d\dm(?:\d\ds)?",
    # Opera: r02c03. Nikon: WellB03. IN Cell: B - 3
    "well": rf"r\d\d?c\d\d?(?!\d)|(?i:well)[ _-]?[A-Z]\d\d?(?!\d)|{_START}[A-P] ?- ?\d\d?{_END}",
    # MetaMorph: w1DAPI. IN Cell: wv DAPI - DAPI. Nikon: ChannelDAPI
    "channel": r"w\d(?![TZ]\d)[A-Z][^_]*|wv [^)]+?(?= z \d| time \d|\)|$)|Channel[A-Z][^_]*",
    "dye": rf"(?i:{_DYES}){_END}",
    "duration": r"\d+(?:\.\d+)?(?:hr?s?|min)(?![A-Za-z])",
    # t003, TimePoint_3, img12, 007
    "counter": rf"(?i:{_SPACED_TAGS})[ _-]\d+{_END}|{_LETTER}*\d+",
    "word": f"{_LETTER}+",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()))
_BLANK_GUID = "00000000-0000-0000-0000-000000000000"
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_COUNTER = re.compile(r"(.*?)[ _-]?(\d+)")
_MICRO_MANAGER_1 = re.compile(r"img_(\d{9})_([^)]+)_(\d{3})")


class NameToken(NamedTuple):
    """One part of a name, and what it looks like by itself."""

    text: str
    kind: TokenKind
    tag: str = ""
    """The letters before a counter's number, in lower case."""
    number: float | None = None
    """A counter's number, or the seconds of a date, a timer or a duration."""


def split_name(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The parts of a folder's name, or of a file's without its suffix, and their kinds.

    Separators are dropped. Names that differ only in their digits are cut at the same places, which are
    found once for them all.
    """
    if name.startswith("img_") and (match := _MICRO_MANAGER_1.fullmatch(name)):
        parts = ("img", f"t{match[1]}", f"wv {match[2]}", f"z{match[3]}")
        return parts, ("word", "counter", "channel", "counter")
    template = GUID.sub(_BLANK_GUID, name) if name.count("-") >= 4 else name
    spans, kinds = _cuts(template.translate(_DIGITS_TO_ZERO))
    return tuple([name[span] for span in spans]), kinds


@lru_cache(4096)
def _cuts(template: str) -> tuple[list[slice], tuple[str, ...]]:
    # ImageXpress glues a GUID to the part before it, so each is matched apart from its neighbours.
    edges = [0, *(edge for guid in GUID.finditer(template) for edge in guid.span()), len(template)]
    spans = []
    kinds = []
    for start, end in pairwise(edges):
        for match in _TOKEN.finditer(template[start:end]):
            spans.append(slice(start + match.start(), start + match.end()))
            kinds.append(str(match.lastgroup))
    return spans, tuple(kinds)


def classify(text: str) -> NameToken:
    """What one of the parts from `split_name` is."""
    match = _TOKEN.fullmatch(text)
    kind = cast(TokenKind, match.lastgroup if match else "word")
    if kind == "counter" and (counter := _COUNTER.fullmatch(text)):
        return NameToken(text, kind, counter[1].lower(), int(counter[2]))
    if kind in ("date", "timer", "duration"):
        return NameToken(text, kind, number=_seconds(text))
    return NameToken(text, kind)


def channel_label(text: str) -> str:
    """`DAPI` from `w1DAPI`, `wv DAPI` or `ChannelDAPI`."""
    return re.sub(r"^(?:w\d|wv |Channel)(?=\D)", "", text)


def _seconds(text: str) -> float | None:
    """Of a date since 2000, or of a timer or a duration. None for digits that are no date."""
    digits = re.sub(r"\D", "", text)
    if len(digits) >= 12:
        with suppress(ValueError):
            moment = datetime.strptime(digits.ljust(14, "0"), "%Y%m%d%H%M%S")
            return (moment - datetime(2000, 1, 1)).total_seconds()
        return None
    units = SECONDS | {"m": 60.0, "hrs": 3600.0, "hs": 3600.0}
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+)([a-z]+)", text))
