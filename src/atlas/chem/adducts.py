"""Adducts, compared by composition and charge whatever their spelling.

Every mass here is a structure's `search_mass`: its own mass less a proton for each permanent charge.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import numpy as np

from atlas.chem.elements import ELECTRON_MASS, PROTON_MASS
from atlas.chem.formulas import format_formula, formula_mass, parse_formula

Mass = TypeVar("Mass", float, np.ndarray)
Atoms = tuple[tuple[str, int], ...]

PRECURSOR_TOLERANCE_DA = 0.02  # between a labelled spectrum and its label
DEFAULT_ION_TYPES = ("[M+H]+", "[M-H]-", "[M+Na]+")

_COMMON = {1: ("[M+H]+", "[M+Na]+", "[M+NH4]+", "[M-H2O+H]+", "[M+K]+"), -1: ("[M-H]-", "[M+CH2O2-H]-", "[M+Cl]-")}
# The canonical spelling of each usual ion's terms, under the charge that they imply.
_USUAL_TERMS = {
    1: "+H +Na +K +Li +NH4 -H2O+H -2H2O+H -3H2O+H -H2O+Na -H2O+NH4 -NH3+H +H2O+H +2Na-H +2K-H +C2H3N+H +C2H3N+Na "
    "+CH4O+H -C6H10O5+H",
    -1: "-H +Cl +Br +CH2O2-H +C2H4O2-H +C2HF3O2-H -H2O-H -CO2-H +Na-2H +K-2H -CH3 -C6H10O5-H",
    2: "+2H +H+Na +H+K +H+NH4 +2Na -H2O+2H",
    -2: "-2H",
    3: "+3H +2H+Na",
    -3: "-3H",
    4: "+4H",
}
# Ions whose M carries a permanent charge, and that charge. The last two are how anthocyanins ionise.
_PERMANENT_CHARGES = {"[M]+": 1, "[M]2+": 2, "[M]-": -1, "[M-2H]-": 1, "[M+O]-": 1}
_ABBREVIATIONS = {
    **dict.fromkeys(("fa", "formicacid"), "CH2O2"),
    **dict.fromkeys(("hac", "aa", "acoh", "hoac", "aceticacid"), "C2H4O2"),
    **dict.fromkeys(("ac", "oac", "aco", "acetate"), "C2H3O2"),
    **dict.fromkeys(("acn", "mecn"), "C2H3N"),
    **dict.fromkeys(("isoprop", "ipa"), "C3H8O"),
    **{"formate": "CHO2", "meoh": "CH4O", "etoh": "C2H6O", "tfa": "C2HF3O2", "dmso": "C2H6OS", "hex": "C6H10O5"},
    **{"h20": "H2O"},  # a zero for the O, common in GNPS
    **{formula.lower(): formula for formula in ("H", "Na", "K", "Li", "Cl", "Br", "NH4", "NH3", "H2O", "CH2O2")},
    **{formula.lower(): formula for formula in ("HCOO", "HCOOH", "CH3COO", "CH3COOH", "C2H4O2")},
}
_SPELLING = re.compile(
    r"[\[(]?(?P<multimer>[1-9]?)(?:[Mm]|Cat|An)(?P<terms>(?:[+-]\d{0,2}[A-Za-z][A-Za-z0-9]{0,24}){0,8})"
    r"[\])]?[*.]?\(?(?P<charge>[1-9]?[+-]|[+-][1-9]|\+{2,4}|-{2,4})?\)?[*.]?"
)
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u207b\u207a\u00b2\u00b3\u2022\u00b7", "---+23**", " \t")


@dataclass(frozen=True)
class Adduct:
    name: str
    charge: int
    multimer: int
    atoms: Atoms  # gained by the molecules, or lost if negative
    shift: float  # the ion's mass less the molecules' search masses

    @property
    def composition(self) -> dict[str, int]:
        return dict(self.atoms)

    @property
    def polarity(self) -> int:
        return 1 if self.charge > 0 else -1

    @property
    def ion_type(self) -> str:
        """The stored ion that serves it."""
        if self.charge < 0:
            return "[M-H]-"
        return "[M+Na]+" if any(symbol in ("Na", "K", "Li") and count > 0 for symbol, count in self.atoms) else "[M+H]+"

    @property
    def readings(self) -> tuple["Adduct", ...]:
        """The ions that the label may mean: people write `[M]+` for a permanent cation and for a radical alike."""
        return (self, parse_adduct(self.name + "*")) if self.name in ("[M]+", "[M]-") else (self,)

    def mz(self, mass: Mass) -> Mass:
        return (self.multimer * mass + self.shift) / abs(self.charge)

    def neutral_mass(self, mz: Mass) -> Mass:
        return (mz * abs(self.charge) - self.shift) / self.multimer


@lru_cache(maxsize=4096)
def parse_adduct(text: str, polarity: int = 0) -> Adduct:
    """Read any common spelling, or raise ValueError.

    The ion mode (1 or -1, if known) supplies a missing sign, and corrects one that the composition contradicts too.
    """
    spelling = re.sub(r"([2-4])H\1([+-])$", r"\1H]\1\2", text.translate(_TYPOGRAPHY))  # M+2H2+ is [M+2H]2+
    match = _SPELLING.fullmatch(spelling)
    try:
        atoms = _atoms(match["terms"]) if match else ()
        mass = formula_mass(dict(atoms))
    except ValueError:
        match = None
    if not match:
        raise ValueError(f"{text!r} is not an adduct such as [M+H]+ or [2M-H]-")

    terms, usual_charge = _USUAL_IONS.get(atoms) or (_spell(atoms), 0)
    charge = _charge(match["charge"]) or usual_charge or polarity or (spelling.strip("[]") == "Cat")
    if not charge:
        raise ValueError(f"the adduct {text!r} has no charge: end it with + or -")
    if charge * polarity < 0:
        if usual_charge * polarity < 0 or (not usual_charge and atoms):
            raise ValueError(f"the adduct {text!r} contradicts the ion mode: correct one of them")
        charge = -charge

    size = abs(charge) if abs(charge) > 1 else ""
    name = f"[{match['multimer'].lstrip('1')}M{terms}]{size}{'+' if charge > 0 else '-'}"
    if not atoms and ("*" in spelling or "." in spelling):
        name += "*"
    permanent = _PERMANENT_CHARGES.get(name, 0)
    shift = mass - (charge - permanent) * ELECTRON_MASS + permanent * PROTON_MASS
    return Adduct(name, int(charge), int(match["multimer"] or 1), atoms, shift)


def common_adducts(polarity: int | None) -> tuple[Adduct, ...]:
    """What to try for a spectrum with no adduct, likeliest first; both polarities if that is unknown too."""
    return tuple(map(parse_adduct, _COMMON[polarity] if polarity else _COMMON[1] + _COMMON[-1]))


def _atoms(terms: str) -> Atoms:
    counts: Counter[str] = Counter()
    for sign, times, group in re.findall(r"([+-])(\d*)(\w+)", terms):
        for symbol, count in parse_formula(_ABBREVIATIONS.get(group.lower(), group)).items():
            counts[symbol] += count * int(sign + (times or "1"))
    return tuple(sorted((symbol, count) for symbol, count in counts.items() if count))


def _spell(atoms: Atoms) -> str:
    gained = format_formula({symbol: count for symbol, count in atoms if count > 0})
    lost = format_formula({symbol: -count for symbol, count in atoms if count < 0})
    return (gained and f"+{gained}") + (lost and f"-{lost}")


def _charge(text: str | None) -> int:
    if not text:
        return 0
    return int(text.strip("+-") or len(text)) * (1 if "+" in text else -1)


_USUAL_IONS = {_atoms(terms): (terms, charge) for charge, listed in _USUAL_TERMS.items() for terms in listed.split()}


def fitting_adduct(
    stated: str | None, polarity: int | None, search_mass: float, precursor_mz: float, tolerance_da: float
) -> Adduct | None:
    """The stated adduct, or failing one a common adduct, if it gives a structure this precursor."""
    choices = parse_adduct(stated).readings if stated else common_adducts(polarity)
    return next((adduct for adduct in choices if abs(adduct.mz(search_mass) - precursor_mz) <= tolerance_da), None)
