"""Molecular formulas as element counts."""

import re
from collections.abc import Mapping

from atlas.chem.elements import MASSES

_ELEMENT = re.compile(r"([A-Z][a-z]?)(\d*)")
# Libraries write an ion's formula as C5H14NO+, C12H14N2+2 or [C12H14N2]2+.
_FORMULA = re.compile(r"\[((?:[A-Z][a-z]?\d*)+)\]\d*[+-]*\d*|((?:[A-Z][a-z]?\d*)+)(?:[+-]+\d*)?")


def parse_formula(text: str) -> dict[str, int]:
    """The element counts of a formula, leaving out its charge. Raises ValueError for anything else."""
    match = _FORMULA.fullmatch("".join(text.split()))
    if not match:
        raise ValueError(f"{text!r} is not a formula such as C8H10N4O2")
    counts: dict[str, int] = {}
    for symbol, count in _ELEMENT.findall(match[1] or match[2]):
        counts[symbol] = counts.get(symbol, 0) + int(count or 1)
    return {symbol: count for symbol, count in counts.items() if count}


def format_formula(counts: Mapping[str, int]) -> str:
    """The formula in Hill order: C, H, then the rest alphabetically; all alphabetically without carbon."""
    first = {"C": 0, "H": 1} if counts.get("C") else {}
    symbols = sorted((symbol for symbol in counts if counts[symbol]), key=lambda symbol: (first.get(symbol, 2), symbol))
    return "".join(symbol if counts[symbol] == 1 else f"{symbol}{counts[symbol]}" for symbol in symbols)


def formula_mass(formula: str | Mapping[str, int]) -> float:
    """The monoisotopic mass of the neutral atoms. Raises ValueError for an element with no listed mass."""
    counts = parse_formula(formula) if isinstance(formula, str) else formula
    if unknown := counts.keys() - MASSES.keys():
        raise ValueError(f"no mass is known for {', '.join(sorted(unknown))}")
    return sum(MASSES[symbol] * count for symbol, count in sorted(counts.items()))
