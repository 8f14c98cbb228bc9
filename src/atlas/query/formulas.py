"""Holding candidates to a molecular formula."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from atlas.chem.formulas import format_formula, formula_mass, parse_formula
from atlas.errors import AtlasError
from atlas.spectra.windows import Windows
from atlas.store.shards import numbers


def read_formula(text: str) -> tuple[str, float]:
    """The formula as an atlas spells it, and its mass."""
    try:
        counts = parse_formula(text)
        return format_formula(counts), formula_mass(counts)
    except ValueError as error:
        raise AtlasError(f"{text!r} is not a molecular formula such as C15H10O6: {error}") from error


def molecule_formulas(spectra: pa.Table, windows: Windows) -> np.ndarray:
    """For each molecule, the first readable formula that its spectra state, or an empty text."""
    formulas = np.full(len(windows.molecule_ids), "", object)
    for molecule, text in zip(windows.spectrum_molecules, spectra["formula"].to_pylist(), strict=True):
        if text and not formulas[molecule]:
            with suppress(AtlasError):
                formulas[molecule] = read_formula(text)[0]
    return formulas


def has_formula(structures: pa.Table, rows: np.ndarray, formulas: np.ndarray, choice: np.ndarray) -> np.ndarray:
    """Whether each row fits `formulas[choice]`; an empty formula admits anything.

    A permanent cation also fits the neutral formula that a tool derives by taking its ion for `[M+H]+`.
    """
    masses = np.array([read_formula(text)[1] if text else 0 for text in formulas])[choice]
    charged = numbers(structures["charge"])[rows] != 0
    as_neutral = charged & (np.abs(numbers(structures["search_mass"])[rows] - masses) < 1e-5)
    return (masses == 0) | (structures["formula"].take(rows).to_numpy() == formulas[choice]) | as_neutral
