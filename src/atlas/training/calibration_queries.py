"""Labelled spectra made into queries like those that users bring."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.chem.adducts import parse_adduct
from atlas.errors import AtlasError
from atlas.formats.spectra import iter_spectra, read_spectra
from atlas.formats.tables import MOLECULE_ID_NAMES, SMILES_NAMES, read_table
from atlas.spectra.schema import SPECTRA, with_column
from atlas.structures.standardise import RejectedStructure, standardise
from atlas.structures.tautomers import tautomer_hash

_MOST_ADDUCTS, _MOST_SPECTRA_PER_ADDUCT = 2, 3
_CALCULATED_WITHIN_DA = 1.5e-4
_BLURS_PPM = (1.0, 2.0, 3.5)  # instruments differ


class Query(NamedTuple):
    spectra: pa.Table
    inchikey14: str
    tautomer_hash: int
    formula: str


def read_labelled(source: Path, answers: Path | None, most: int, rng: np.random.Generator) -> pa.Table:
    """The spectra of at most so many structures, drawn at random, and those with no label."""
    if answers is not None:
        spectra = read_spectra(source)
        table = read_table(answers, {"molecule_id": MOLECULE_ID_NAMES, "smiles": SMILES_NAMES})
        labels = table["smiles"].take(pc.index_in(spectra["molecule_id"], table["molecule_id"]))
        return with_column(spectra, "smiles", labels)
    distinct = {text for batch in iter_spectra(source) for text in batch["smiles"].unique().drop_null().to_pylist()}
    if not distinct:
        raise AtlasError(f"{source} has no SMILES. Calibration needs labels: add them, or give --answers.")
    wanted = pa.array([*rng.permutation(np.array(sorted(distinct), object))[:most], None], pa.string())
    return pa.Table.from_batches([b.filter(pc.is_in(b["smiles"], wanted)) for b in iter_spectra(source)], SPECTRA)


def draw_queries(spectra: pa.Table, rng: np.random.Generator, skipped: Counter[str]) -> Iterator[Query]:
    """In random order: each stated molecule id; without ids, a few spectra of each structure from one instrument.

    `skipped` counts the spectra that cannot be used, by reason.
    """
    fields = spectra.select(["problem", "smiles", "molecule_id", "source", "instrument", "adduct"]).to_pydict()
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for row, (problem, smiles, molecule_id, *_) in enumerate(zip(*fields.values(), strict=True)):
        if problem or not smiles:
            skipped[problem or "no SMILES"] += 1
        else:
            groups[smiles, molecule_id or ""].append(row)
    names = sorted(groups)
    for place in rng.permutation(len(names)):
        (smiles, molecule_id), rows = names[place], groups[names[place]]
        try:
            structure = standardise(smiles)
        except RejectedStructure as error:
            skipped[f"unusable structure: {error}"] += len(rows)
            continue
        if not molecule_id:
            rows = _one_measurement(rows, fields, rng)
        chosen = _blurred(spectra.take(rows), structure.search_mass, rng)
        yield Query(chosen, structure.inchikey14, tautomer_hash(structure.mol), structure.formula)


def _one_measurement(rows: list[int], fields: dict[str, list[str]], rng: np.random.Generator) -> list[int]:
    shuffled = rng.permutation(rows).tolist()
    by_adduct = defaultdict(list)
    for row in shuffled:
        if all(fields[name][row] == fields[name][shuffled[0]] for name in ("source", "instrument")):
            by_adduct[fields["adduct"][row]].append(row)
    kept = list(by_adduct.values())[: rng.integers(_MOST_ADDUCTS) + 1]
    return [row for alike in kept for row in alike[: rng.integers(_MOST_SPECTRA_PER_ADDUCT) + 1]]


def _blurred(spectra: pa.Table, search_mass: float, rng: np.random.Generator) -> pa.Table:
    """Libraries often give the calculated precursor, which would make mass error look infallible."""
    precursors = spectra["precursor_mz"].to_numpy()
    adducts = spectra["adduct"].to_pylist()
    calculated = np.array([parse_adduct(adduct).mz(search_mass) if adduct else np.nan for adduct in adducts])
    error = rng.normal(0, rng.choice(_BLURS_PPM)) * 1e-6
    blurred = np.where(np.abs(precursors - calculated) < _CALCULATED_WITHIN_DA, calculated * (1 + error), precursors)
    return with_column(spectra, "precursor_mz", pa.array(blurred))
