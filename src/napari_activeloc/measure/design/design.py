"""What is compared with what, and what counts as an independent repeat."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from napari_activeloc.measure.design.roles import (
    ANIMALS,
    EXPERIMENT,
    PEOPLE,
    PLATE,
    Role,
    factor_word,
    plural,
)
from napari_activeloc.measure.design.samples import FOLDER, NO_CONDITION, USUAL_CONTROLS, Condition, Sample

WELLS = "wells"
"""The choice of repeats that means the samples themselves, whatever the user calls them."""
PLATES = "plates"


@dataclass(frozen=True)
class Design:
    """An experiment's samples and factors. `sentence` says how they were understood."""

    samples: Mapping[str, Sample]
    """By name."""
    sample_word: str
    """What the user calls one: "well", "folder", "mouse" and so on."""
    roles: Mapping[str, Role]
    """By title: the table's columns, and the plates and experiments that the paths show."""
    chosen_control: str | None = None
    chosen_repeats: str | None = None

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """By name, group by group, with doses and numbers in order."""
        conditions = {sample.condition.name: sample.condition for sample in self.samples.values()}
        return dict(sorted(conditions.items(), key=lambda item: _order_of(item[1])))

    @cached_property
    def treatments(self) -> list[str]:
        return list(dict.fromkeys(each.treatment for each in self.conditions.values()))

    @cached_property
    def control(self) -> str | None:
        """A treatment. Unless chosen: the one with a name such as "DMSO", or else with a dose of 0."""
        if self.chosen_control in self.treatments:
            return self.chosen_control
        if self.chosen_control in self.conditions:
            return self.conditions[self.chosen_control].treatment
        conditions = self.conditions.values()
        first, second = (
            {each.treatment for each in conditions if usual.fullmatch(each.agent)} for usual in USUAL_CONTROLS
        )
        found = (
            first or {each.treatment for each in conditions if each.dose and not each.dose.amount} or second
        )
        return found.pop() if len(found) == 1 else None

    def control_of(self, condition: str) -> str | None:
        """The condition in which the control has the same group. An empty level stands for any."""
        group = self.conditions[condition].group
        fitting = [
            each
            for each in self._controls
            if all(level in ("", ours) for level, ours in zip(each.group, group, strict=False))
        ]
        return max(fitting, key=lambda each: sum(map(bool, each.group))).name if fitting else None

    @cached_property
    def treated(self) -> list[str]:
        """The conditions that are to be compared with a control."""
        untested = (self.control, NO_CONDITION)
        return [
            name for name, each in self.conditions.items() if each.treatment not in untested and self.control
        ]

    @cached_property
    def repeat_choices(self) -> dict[str, str | None]:
        """The factor's title, by its word in the plural. The samples themselves have none."""
        titles = [title for title in self._levels if self.roles.get(title) in ("batch", "specimen")]
        return {WELLS: None} | {
            plural(factor_word(title)): title for title in titles if len(self._levels[title]) > 1
        }

    @cached_property
    def repeats(self) -> str:
        """One of `repeat_choices`. Unless chosen: individuals, else experiments, else the smallest thing."""
        if self.chosen_repeats in self.repeat_choices:
            return self.chosen_repeats
        if self.chosen_repeats == PLATES:  # it stands for whatever batches there are
            batches = (
                word for word, title in self.repeat_choices.items() if self.roles.get(title or "") == "batch"
            )
            return next(batches, PLATES)

        def rank(choice: str) -> int:
            title = self.repeat_choices[choice]
            if title is None:
                return 1
            if factor_word(title) in (*ANIMALS, *PEOPLE):
                return 4
            if title in (PLATE, FOLDER) or self.sample_word in (*ANIMALS, *PEOPLE):
                return 0
            return 3 if self.roles[title] == "batch" else 2

        return max(self.repeat_choices, key=rank)

    @property
    def repeat_word(self) -> str:
        """For one repeat."""
        if self.repeats == WELLS:
            return "file" if any(each.site_of for each in self.samples.values()) else self.sample_word
        return factor_word(self._repeat_title or PLATE)

    @property
    def is_paired(self) -> bool:
        """Whether one repeat holds several conditions."""
        return self.repeats != WELLS and self.roles.get(self._repeat_title or PLATE) != "specimen"

    def repeat_of(self, name: str) -> Hashable:
        """Equal for the samples of one condition that are not independent of one another."""
        sample = self.samples[name]
        if self.repeats == WELLS:
            return sample.site_of or name
        title = self._repeat_title or PLATE
        level = sample.levels.get(title, "")
        if self.is_paired:
            return (level, sample.levels.get(EXPERIMENT)) if title == PLATE else level
        experiments = [sample.levels.get(each) for each in self._batch_titles if each != PLATE]
        return level or name, *experiments

    def batch_of(self, name: str) -> tuple[str, ...]:
        """A sample is compared only with those for which this is equal."""
        return tuple(self.samples[name].levels.get(title, "") for title in self._batch_titles)

    @cached_property
    def strata(self) -> dict[str, int]:
        """By sample, a number for those whose counts are corrected together.

        That is a condition. Where plates hold different treatments, each kind of plate has its own controls.
        """
        layouts = defaultdict(set)
        for name, sample in self.samples.items():
            layouts[self.batch_of(name)].add(sample.condition.name)
        kinds = {
            batch: frozenset(each - {NO_CONDITION} if self.treated else ()) for batch, each in layouts.items()
        }
        numbers: dict[Hashable, int] = {}
        return {
            name: numbers.setdefault((sample.condition.name, kinds[self.batch_of(name)]), len(numbers))
            for name, sample in self.samples.items()
        }

    @cached_property
    def compared_strata(self) -> frozenset[int]:
        compared = {*self.treated, *(each.name for each in self._controls if self.treated)}
        return frozenset(
            self.strata[name] for name, each in self.samples.items() if each.condition.name in compared
        )

    @property
    def sentence(self) -> str:
        """Such as "3 experiments × 2 cell lines × 4 doses; the repeat is the experiment."."""
        conditions = [each for each in self.conditions.values() if each.name != NO_CONDITION]
        sizes = [(len(self._levels[title]), factor_word(title)) for title in self._batch_titles]
        titles = [title for title, role in self.roles.items() if role == "group"] or ["group"]
        for place, title in enumerate(titles):
            levels = {level for each in conditions for level in each.group[place : place + 1] if level}
            sizes.append((len(levels), factor_word(title)))
        treatments = {each.treatment: each for each in conditions}
        others = [each for name, each in treatments.items() if name != self.control]
        is_series = len({each.agent for each in others}) == 1 < len(others) and all(
            each.dose for each in others
        )
        word = "dose" if is_series else "treatment" if any(size > 1 for size, _ in sizes) else "condition"
        parts = [_counted(*each) for each in sizes if each[0] > 1] + [_counted(len(treatments), word)]
        sentence = f"{' × '.join(parts)}; the repeat is the {self.repeat_word}."
        if left_out := sum(each.condition.name == NO_CONDITION for each in self.samples.values()):
            sentence += f" Without a condition, and so not tested: {_counted(left_out, self.sample_word)}."
        return sentence

    @classmethod
    def joined(cls, designs: Mapping[str, Design], control: str | None) -> Design:
        """Each is one experiment, by its name. A sample is then called `experiment/sample`."""
        samples = {}
        spellings: dict[Hashable, Condition] = {}
        for experiment, design in designs.items():
            for sample in design.samples.values():
                own = sample.condition
                key = own.agent.lower(), own.dose and own.dose.in_base_unit, tuple(map(str.lower, own.group))
                name = f"{experiment}/{sample.name}"
                # An experiment may already hold several.
                batches = [
                    level for title, level in sample.levels.items() if factor_word(title) == EXPERIMENT
                ]
                levels = {
                    title: level for title, level in sample.levels.items() if factor_word(title) != EXPERIMENT
                }
                levels[EXPERIMENT] = "/".join([experiment, *batches])
                site_of = sample.site_of and f"{experiment}/{sample.site_of}"
                samples[name] = replace(
                    sample,
                    name=name,
                    condition=spellings.setdefault(key, own),
                    levels=levels,
                    site_of=site_of,
                )
        first = next(iter(designs.values()))
        roles = {
            t: role
            for each in designs.values()
            for t, role in each.roles.items()
            if factor_word(t) != EXPERIMENT
        }
        return cls(samples, first.sample_word, {EXPERIMENT: "batch", **roles}, control or first.control)

    @property
    def _repeat_title(self) -> str | None:
        return self.repeat_choices.get(self.repeats)

    @cached_property
    def _controls(self) -> list[Condition]:
        return [each for each in self.conditions.values() if each.treatment == self.control]

    @cached_property
    def _levels(self) -> dict[str, set[str]]:
        levels = defaultdict(set)
        for sample in self.samples.values():
            for title, level in sample.levels.items():
                levels[title].add(level)
        return dict(levels)

    @cached_property
    def _batch_titles(self) -> list[str]:
        return [title for title in self._levels if self.roles.get(title) == "batch"]


def _counted(number: int, word: str) -> str:
    return f"{number:,} {word if number == 1 else plural(word)}"


def _order_of(condition: Condition) -> tuple:
    dose = condition.dose.in_base_unit if condition.dose and condition.dose.amount else ("", 0.0)
    return tuple(map(_natural, condition.group)), _natural(condition.agent), dose, condition.name


def _natural(text: str) -> list[tuple[str, float]]:
    """So that "day 2" comes before "day 10"."""
    parts = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", text.casefold())
    return [(letters, float(number or -1)) for letters, number in parts]
