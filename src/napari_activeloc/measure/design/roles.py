"""What each column of a table of conditions means, going by its title and its levels."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

Role = Literal["treatment", "dose", "group", "batch", "specimen", "ignored"]
ROLES: dict[Role, str] = {
    "treatment": "a treatment",
    "dose": "the dose",
    "group": "a group with its own control",
    "batch": "a batch that holds several conditions",
    "specimen": "a specimen in one condition",
    "ignored": "not used",
}
"""With the words that a form shows."""

PLATE = "plate"
EXPERIMENT = "experiment"
PEOPLE = ("patient", "donor", "subject", "case", "participant")
ANIMALS = ("animal", "mouse", "rat", "fish", "embryo", "larva", "plant", "organoid")
_PREPARATIONS = ("sample", "specimen", "slide", "coverslip", "dish", "flask", "movie")
SAMPLE_WORDS = (*_PREPARATIONS, *ANIMALS, *PEOPLE)
DOSE_TITLE = re.compile(r"\b(doses?|dosage|conc|concentration)\b")

_NUMBERED = r"( ?(id|no|nr|number|name))?"
_ROLE_TITLES: list[tuple[Role, re.Pattern[str]]] = [
    ("ignored", re.compile(r"\b(notes?|comments?|remarks?)\b")),
    (
        "ignored",
        re.compile(
            rf"^(site|field|fov|tile|section|position|file|image|folder|path|tech\w* rep\w*){_NUMBERED}$"
        ),
    ),
    ("dose", DOSE_TITLE),
    (
        "batch",
        re.compile(
            rf"^(plate|exp|experiment|run|batch|date|litter|bio\w* ?rep\w*|{'|'.join(PEOPLE)}){_NUMBERED}$"
        ),
    ),
    ("specimen", re.compile(rf"^(rep|replicate|repeat|{'|'.join(_PREPARATIONS + ANIMALS)}){_NUMBERED}$")),
    ("group", re.compile(r"^(cell ?line|cell ?type|cells|line|time|time ?point|day|sex|tissue)$")),
    (
        "treatment",
        re.compile(r"\b(condition|treatment|drug|compound|group|inhibitor|s[ih]rna|perturbation)\b"),
    ),
]


def title_words(title: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", title.casefold()))


def role_by_title(title: str) -> Role | None:
    return next((role for role, pattern in _ROLE_TITLES if pattern.search(title_words(title))), None)


def factor_word(title: str) -> str:
    """For one of its levels, such as "mouse" for the column `Mouse ID`."""
    word = re.sub(r" (id|no|nr|number|name)$", "", title_words(title)) or title
    return EXPERIMENT if word == "exp" else word


def plural(word: str) -> str:
    irregular = {"mouse": "mice", "fish": "fish", "larva": "larvae"}
    if word in irregular or word.endswith("s"):
        return irregular.get(word, word)
    return word + ("es" if word.endswith(("ch", "sh", "x")) else "s")


def guess_roles(titles: Sequence[str], rows: Sequence[Mapping[str, str]]) -> dict[str, Role]:
    """A table always has a treatment: failing a title that says so, its first column that could be one."""
    by_title = {title: role_by_title(title) for title in titles}
    if not {"treatment", "dose"}.intersection(by_title.values()):
        varying = [title for title in titles if len({row[title] for row in rows}) > 1]
        candidates = [
            title for role in (None, "group", "specimen") for title in varying if by_title[title] == role
        ]
        by_title |= dict.fromkeys((candidates or [t for t in titles if t != PLATE])[:1], "treatment")
    deciding = [title for title, role in by_title.items() if role in ("treatment", "dose")]
    treatments = [tuple(row[title] for title in deciding) for row in rows]
    roles: dict[str, Role] = {}
    for title, role in by_title.items():
        levels = [row[title] for row in rows]
        if role == "batch" and factor_word(title) in PEOPLE and _decides(levels, treatments):
            role = "specimen"
        elif role is None or (role == "group" and len(set(levels)) == 1):
            role = _role_by_levels(levels, treatments)
        roles[title] = role
    return roles


def _role_by_levels(levels: Sequence[str], treatments: Sequence[tuple[str, ...]]) -> Role:
    """One that only describes the treatment, or differs from row to row, makes no conditions."""
    if _decides(treatments, levels) or len(set(levels)) == len(levels):
        return "ignored"
    seen = defaultdict(set)
    for treatment, level in zip(treatments, levels, strict=True):
        seen[treatment].add(level)
    is_crossed = "" not in levels and sum(each == set(levels) for each in seen.values()) > (len(seen) > 1)
    return "group" if is_crossed and len(seen) > 1 else "treatment"


def _decides(causes: Sequence[object], effects: Sequence[object]) -> bool:
    """Whether each level of the first always goes with the same level of the second."""
    return len(set(zip(causes, effects, strict=True))) == len(set(causes))
