"""Doses as people write them, such as `0.5uM` or `taxol 10 ng/ml`."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0}
_UNIT = r"(?i:(?P<prefix>[fpnuμm])(?P<base>m|g/ml|g/l|g/kg|mol/l)|(?P<plain>g/ml|g/l|mol/l|u/ml|gy|%))|M"
_DOSE = re.compile(rf"(?<![\d.,])(?P<amount>\d*[.,]?\d+(?:[eE]-?\d+)?)[ _]?(?P<unit>{_UNIT})(?![^\W\d_])")
_AMOUNT_FIRST = re.compile(r"(?P<amount>\d*\.?\d+(?:e[-+]?\d+)?) ?(?P<unit>.*)")


class Dose(NamedTuple):
    """An amount, with its unit as it was written. The unit may be empty."""

    amount: float
    unit: str

    @property
    def in_base_unit(self) -> tuple[str, float]:
        """So that 1000 nM and 1 µM are equal, and doses can be sorted."""
        found = re.fullmatch(_UNIT, self.unit)
        if found is None or found["prefix"] is None:
            return self.unit.casefold(), self.amount
        return found["base"].casefold(), float(f"{self.amount * _PREFIXES[found['prefix'].lower()]:.9g}")

    def in_unit_of(self, other: Dose) -> float:
        return self.in_base_unit[1] / other._replace(amount=1).in_base_unit[1]


def parse_dose(cell: str) -> Dose | None:
    """From a column of doses, where a number needs no unit that is known."""
    found = _AMOUNT_FIRST.fullmatch(unicodedata.normalize("NFKC", cell))
    return Dose(float(found["amount"]), found["unit"]) if found else None


def split_dose(name: str) -> tuple[str, Dose | None]:
    """The rest of a treatment's name, and its dose. A mixture with several doses has none."""
    text = unicodedata.normalize("NFKC", name)
    found = list(_DOSE.finditer(text))
    if len(found) != 1:
        return name, None
    dose = found[0]
    agent = " ".join(part.strip(" _-,/()") for part in (text[: dose.start()], text[dose.end() :]))
    return agent.strip(), Dose(float(dose["amount"].replace(",", ".")), dose["unit"])
