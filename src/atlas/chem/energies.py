"""Collision energies, from the free text of libraries to electronvolts."""

import re
from functools import lru_cache

# A normalised collision energy (NCE) equals the energy in eV at this precursor m/z, and scales with it.
NCE_REFERENCE_MZ = 500.0
_HIGHEST_ENERGY = 1000.0

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_DECIMAL_COMMA = re.compile(r"(?<![\d,.])(\d+),(\d)(?![\d,.])")
_NORMALISED = re.compile(r"%|nce|nominal|normali[sz]ed|hcd")
_VOLTS = re.compile(r"(?<![a-z])(?:ev|v|volts?)\b")
_STATED_VOLTS = re.compile(r"(\d+(?:\.\d+)?) ?ev\b")
# Alternatives, formulas in the precursor's m/z, gas settings and kilovolts say nothing about this spectrum.
_UNUSABLE = re.compile(r"\bor\b|m/?z|\bby\b|ke?v\b")
_MS_LEVEL = re.compile(r"ms\^?\d")


@lru_cache(maxsize=4096)
def stated_energies(text: str, unit: str = "") -> tuple[tuple[float, ...], bool]:
    """The distinct energies in the text, ascending, and whether they are normalised (NCE) rather than in eV.

    Steps give each value and ramps their two ends. Signs are dropped, and 0 means unknown. `unit` is a file's own
    unit field: "NCE" and "eV" overrule the text, and "unknown" discards numbers that have no unit of their own.
    """
    text, unit = _DECIMAL_COMMA.sub(r"\1.\2", _MS_LEVEL.sub("", text[:200].lower())), unit.lower()
    normalised, in_volts = bool(_NORMALISED.search(text)), bool(_VOLTS.search(text))
    if _UNUSABLE.search(text) or (unit == "unknown" and not (normalised or in_volts)):
        return (), False
    numbers = _NUMBER.findall(text)
    if normalised and in_volts:  # "NCE=35% 21eV" gives one energy twice, and "HCD 20 eV" names the method
        normalised = False
        if re.search("%|nce", text):
            numbers = _STATED_VOLTS.findall(text) or numbers
    if unit in ("ev", "v", "nce", "%"):
        normalised = unit in ("nce", "%")
    return tuple(sorted({value for value in map(float, numbers) if 0 < value <= _HIGHEST_ENERGY})), normalised
