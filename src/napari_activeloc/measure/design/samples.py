"""The sample that each field of view belongs to, by its path, the user's table and what the user typed."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from napari_activeloc.measure.design.doses import Dose, parse_dose, split_dose
from napari_activeloc.measure.design.matching import FieldOfView, match_rows, well_words, words
from napari_activeloc.measure.design.roles import ANIMALS, EXPERIMENT, PEOPLE, PLATE, Role, role_by_title
from napari_activeloc.measure.design.table import ConditionTable

NO_CONDITION = "(no condition)"
ALL = "all"
"""The condition of images whose paths name none."""
FOLDER = "folder"
USUAL_CONTROLS = (
    re.compile(r"(?i)control|ctrl|dmso|vehicle|untreated|mock"),
    re.compile(
        r"(?i)wt|wild[ _-]?type|scrambled?|s[ih][ _-]?(ctrl|control)|neg(ative)?[ _-]control|sham|placebo"
    ),
)
"""The second counts only where no name fits the first."""
_BATCH_FOLDER = re.compile(
    r"(?i)(exp|experiment|run|batch|biorep|donor)[ _.-]*\d+\w?|20\d\d[-_.]?[01]\d[-_.]?[0-3]\d"
)


class Condition(NamedTuple):
    """A treatment in one group, such as one cell line at one time."""

    name: str
    treatment: str
    agent: str
    """The treatment without its dose."""
    dose: Dose | None
    group: tuple[str, ...]
    """Its level of each factor whose role is "group". A level may be empty."""

    @classmethod
    def of(cls, treatment: str, group: tuple[str, ...] = ()) -> Condition:
        group = () if treatment == NO_CONDITION else group
        return cls(", ".join([treatment, *filter(None, group)]), treatment, *split_dose(treatment), group)


@dataclass(frozen=True)
class Sample:
    """A plate's well, a folder, a movie or an image. Its sites, tiles and times are pooled."""

    name: str
    condition: Condition
    levels: Mapping[str, str]
    """Of its batches and its specimen, by the factors' titles."""
    site_of: str | None = None
    """The folder or file of which it is only one position, and so no repeat."""


def samples_by_path(fields: Sequence[FieldOfView], is_lone: bool) -> list[Sample]:
    """A sample's condition is the folder above it. `is_lone` says that all are in one array or file."""
    first_tiles: dict[tuple[str, object], int | None] = {}
    named = []
    for field, prefix in zip(fields, _prefixes(fields), strict=True):
        place = field.place
        if place.well:
            named.append(_plate_well(field, prefix, is_lone))
        else:
            tiles = field.path, place.position_name or place.position  # those of one scan share their name
            named.append(_other_sample(field, first_tiles.setdefault(tiles, place.position), is_lone))
    conditions = _folder_conditions({folders for _, folders in named})
    return [
        Sample(name, conditions[folders], _batches(field))
        for field, (name, folders) in zip(fields, named, strict=True)
    ]


def samples_by_table(
    fields: Sequence[FieldOfView], by_path: Sequence[Sample], table: ConditionTable, roles: Mapping[str, Role]
) -> list[Sample]:
    """A row is one sample in each plate or experiment, unless it stands for a folder of samples."""
    cells = table.cells
    conditions = _table_conditions(cells, roles)
    rows_in = Counter(condition.name for condition in conditions)
    names_specimens = table.sample_word in (*ANIMALS, *PEOPLE)
    has_experiments = any(role == "batch" and title != PLATE for title, role in roles.items())
    samples = []
    rows = match_rows(fields, table.listed)
    for field, prefix, own, row in zip(fields, _prefixes(fields), by_path, rows, strict=True):
        if row is None:
            samples.append(replace(own, condition=Condition.of(NO_CONDITION)))
            continue
        listed, scope = table.rows[row][:2]
        levels = {title: cell for title, cell in cells[row].items() if roles[title] in ("batch", "specimen")}
        levels |= {
            title: level for title, level in own.levels.items() if title == PLATE or not has_experiments
        }
        if field.place.well:
            is_parent = well_words(listed) != words(field.place.well)
        else:
            is_alone = rows_in[conditions[row].name] == 1 and not names_specimens
            is_parent = is_alone and words(listed) in words(field.place.folder)
            prefix = own.levels.get(EXPERIMENT, scope)
        if is_parent and names_specimens:
            levels[table.sample_word] = listed
        name = own.name if is_parent else f"{prefix}/{listed}".lstrip("/")
        samples.append(Sample(name, conditions[row], levels))
    return samples


def with_typed(samples: Sequence[Sample], typed: Mapping[str, str]) -> list[Sample]:
    """`typed` gives treatments by the samples' names. That of a well alone serves it in every folder."""

    def treated(sample: Sample) -> Sample:
        treatment = typed.get(sample.name) or typed.get(sample.name.rpartition("/")[2])
        if treatment is None:
            return sample
        is_of_folders = "/" in sample.condition.name
        return replace(
            sample, condition=Condition.of(treatment, () if is_of_folders else sample.condition.group)
        )

    return list(map(treated, samples))


def without_false_plates(samples: Sequence[Sample]) -> list[Sample]:
    """Folders whose wells have the same names pass for plates.

    Those of conditions or experiments are none.
    """
    on_plate = defaultdict(set)
    for sample in samples:
        on_plate[sample.levels.get(PLATE)].add(sample.condition.name)
    name_conditions = all(
        len(each) == 1 and PLATE not in (plate or "").lower() for plate, each in on_plate.items()
    )
    pairs = {(each.levels.get(PLATE), each.levels.get(EXPERIMENT)) for each in samples}
    if not name_conditions and len(pairs) > len({experiment for _, experiment in pairs}):
        return list(samples)
    return [
        replace(each, levels={title: level for title, level in each.levels.items() if title != PLATE})
        for each in samples
    ]


def with_nesting(fields: Sequence[FieldOfView], samples: Sequence[Sample]) -> list[Sample]:
    """What only the conditions tell: which positions are mere sites, and whether top folders are batches."""
    in_file = defaultdict(set)
    in_top_folder = defaultdict(set)
    for field, sample in zip(fields, samples, strict=True):
        in_file[field.path].add(sample.condition.name)
        in_top_folder[field.place.folder.partition("/")[0]].add(sample.condition.name)
    has_batches = any(sample.levels.keys() & {PLATE, EXPERIMENT} for sample in samples)
    mixed = [conditions for conditions in in_top_folder.values() if len(conditions) > 1]
    folders_are_batches = (
        not has_batches and len(mixed) == len(in_top_folder) > 1 and set.intersection(*mixed)
    )
    nested = []
    for field, sample in zip(fields, samples, strict=True):
        place = field.place
        if sample.condition.name == sample.levels.get(EXPERIMENT):
            sample = replace(sample, levels={})
        if folders_are_batches:
            sample = replace(sample, levels={**sample.levels, FOLDER: place.folder.partition("/")[0]})
        if place.position is not None and not place.well and len(in_file[field.path]) == 1:
            is_named_by_position = words("position") in words(sample.name)
            sample = replace(sample, site_of=(place.folder or field.path) if is_named_by_position else None)
        nested.append(sample)
    return nested


def _batches(field: FieldOfView) -> dict[str, str]:
    levels = {PLATE: field.plate} if field.plate else {}
    experiment = next(filter(_BATCH_FOLDER.fullmatch, field.place.folder.split("/")), None)
    return levels if experiment is None else {EXPERIMENT: experiment, **levels}


def _prefixes(fields: Sequence[FieldOfView]) -> list[str]:
    """What tells each field's well from the others of that name: its plate, or the folders above it."""
    above = ["/".join(_folders(field)[: _own_folder(field)]) if field.place.well else "" for field in fields]
    homes = Counter(
        well for well, _ in {(field.place.well, each) for field, each in zip(fields, above, strict=True)}
    )
    return [
        field.plate or each * (homes[field.place.well] > 1) for field, each in zip(fields, above, strict=True)
    ]


def _folders(field: FieldOfView) -> tuple[str, ...]:
    return tuple(field.place.folder.split("/")) if field.place.folder else ()


def _own_folder(field: FieldOfView) -> int | None:
    """Which of its folders is named after its well."""
    well = words(field.place.well or "")
    return next((at for at, folder in enumerate(_folders(field)) if well in well_words(folder)), None)


def _plate_well(field: FieldOfView, prefix: str, is_lone: bool) -> tuple[str, tuple[str, ...]]:
    """Its name, and the folders that name its condition."""
    folders = _folders(field)
    name = f"{prefix}/{field.place.well}".lstrip("/")
    own = _own_folder(field)
    if own is None:
        return name, folders or (name if is_lone else ALL,)
    return name if field.plate else "/".join(folders[: own + 1]), folders[: own or 1]


def _other_sample(field: FieldOfView, position: int | None, is_lone: bool) -> tuple[str, tuple[str, ...]]:
    folders = _folders(field)
    ending = "" if position is None else f" position {position + 1}"
    if not folders:
        name = field.place.sample + ending
        return name, (name if is_lone else ALL,)
    above = folders[:-1]
    return field.place.folder + ending, folders if all(map(_BATCH_FOLDER.fullmatch, above)) else above


def _folder_conditions(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], Condition]:
    """Folders of experiments are no part of a condition. Those that each hold a control are groups."""
    kept = {path: tuple(each for each in path if not _BATCH_FOLDER.fullmatch(each)) or path for path in paths}
    controls = {path for path in kept.values() if any(usual.fullmatch(path[-1]) for usual in USUAL_CONTROLS)}
    if len({path[:-1] for path in controls}) < 2:
        return {path: Condition.of("/".join(folders)) for path, folders in kept.items()}
    return {
        path: Condition.of(folders[-1], ("/".join(folders[:-1]),))._replace(name="/".join(folders))
        for path, folders in kept.items()
    }


def _table_conditions(rows: Sequence[Mapping[str, str]], roles: Mapping[str, Role]) -> list[Condition]:
    """Equal doses in other units are one treatment, and so are the zero doses of several drugs."""
    conditions = [_row_condition(row, roles) for row in rows]
    at_zero = {each.agent for each in conditions if each.dose and not each.dose.amount}
    firsts: dict[tuple, Condition] = {}
    merged = []
    for each in conditions:
        if each.dose and not each.dose.amount and len(at_zero) > 1:
            each = each._replace(treatment=f"0 {each.dose.unit}".strip(), agent="", dose=Dose(0, ""))
        first = firsts.setdefault((each.agent.lower(), each.dose and each.dose.in_base_unit), each)
        merged.append(first._replace(name=Condition.of(first.treatment, each.group).name, group=each.group))
    return merged


def _row_condition(row: Mapping[str, str], roles: Mapping[str, Role]) -> Condition:
    def level(title: str) -> str:
        """A bare number or "yes" means little without its title."""
        is_bare = re.fullmatch(r"(?i)[\d.]+|yes|no|true|false|[-+]", row[title])
        return f"{title} {row[title]}" if is_bare and role_by_title(title) != "treatment" else row[title]

    agent = " + ".join(level(title) for title in row if roles[title] == "treatment" and row[title])
    doses = [row[title] for title in row if roles[title] == "dose" and row[title]]
    group = tuple(level(title) for title in row if roles[title] == "group")
    dose = parse_dose(doses[0]) if len(doses) == 1 else None
    if dose and not dose.amount and any(usual.fullmatch(agent) for usual in USUAL_CONTROLS):
        return Condition.of(agent, group)
    condition = Condition.of(" ".join(filter(None, [agent, *doses])) or NO_CONDITION, group)
    return condition._replace(agent=agent, dose=dose) if dose else condition
