"""Structures that share a formula with a library molecule: its decoys in training, and its pool in validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from rdkit import Chem, rdBase
from rdkit.Chem.rdMolDescriptors import CalcMolFormula

from atlas.formats.structures import iter_structures
from atlas.spectra.peaks import offsets_from_counts
from atlas.structures.fingerprint_bits import fingerprint_words, tanimoto
from atlas.structures.fingerprints import fingerprint
from atlas.structures.graphs import Graphs
from atlas.structures.standardise import RejectedStructure, standardise
from atlas.training.cache import Arrays, cached, pack_text, signature, unpack_text
from atlas.training.library import Library

_MOST_PER_FORMULA = 96  # from each file
_PLAIN_ARRAYS = ("words", "in_first_file", "rows", "offsets")


@dataclass(frozen=True)
class Isomers:
    """Structures are the library's molecules, in their order, and then those of the files."""

    smiles: np.ndarray
    graphs: Graphs
    words: np.ndarray  # fingerprints
    in_first_file: np.ndarray
    rows: np.ndarray  # for each library molecule its isomers, most alike first
    offsets: np.ndarray

    def of(self, molecule: int) -> np.ndarray:
        return self.rows[self.offsets[molecule] : self.offsets[molecule + 1]]

    def without(self, structures: np.ndarray) -> "Isomers":
        kept = ~np.isin(self.rows, structures)
        return replace(self, rows=self.rows[kept], offsets=offsets_from_counts(kept)[self.offsets])


def load_isomers(library: Library, files: Sequence[Path], cache: Path) -> Isomers:
    name = f"isomers-{signature(files, library.smiles.tolist())}.safetensors"
    arrays = cached(cache / name, lambda: _prepare(library, files))
    graphs = Graphs(*(arrays[name] for name in Graphs._fields))
    return Isomers(unpack_text(arrays["smiles"]), graphs, *map(arrays.__getitem__, _PLAIN_ARRAYS))


def _prepare(library: Library, files: Sequence[Path]) -> Arrays:
    rng = np.random.default_rng(0)
    smiles = library.smiles.tolist()
    fingerprints = [fingerprint(Chem.MolFromSmiles(text)) for text in smiles]
    row_of_key = {key: row for row, key in enumerate(library.keys)}
    families = defaultdict(list)
    for row, formula in enumerate(library.formulas):
        families[formula].append(row)
    in_first_file = []
    for file in files:
        for formula, found in _by_formula(file, set(families)).items():
            taken = 0
            for text in rng.permutation(found).tolist():
                try:
                    structure = standardise(text)
                except RejectedStructure:
                    continue
                if structure.inchikey14 not in row_of_key:
                    if taken == _MOST_PER_FORMULA or structure.formula != formula:
                        continue
                    taken += 1
                    row_of_key[structure.inchikey14] = len(smiles)
                    families[formula].append(len(smiles))
                    smiles.append(structure.smiles)
                    fingerprints.append(fingerprint(structure.mol))
                if file == files[0]:
                    in_first_file.append(row_of_key[structure.inchikey14])

    words = fingerprint_words(pa.array(fingerprints))
    lists = []
    for molecule, formula in enumerate(library.formulas):
        others = np.setdiff1d(families[formula], molecule)
        similarity = tanimoto(words, np.full(len(others), molecule), words, others)
        lists.append(others[np.argsort(-similarity, kind="stable")].astype(np.int32))
    return {
        "smiles": pack_text(smiles),
        "words": words,
        "in_first_file": np.isin(np.arange(len(smiles)), in_first_file),
        "rows": np.concatenate(lists),
        "offsets": offsets_from_counts(np.array([len(rows) for rows in lists])),
        **Graphs.from_smiles(smiles)._asdict(),
    }


def _by_formula(file: Path, wanted: set[str]) -> dict[str, list[str]]:
    """Sifts by the formula as drawn, which costs a quarter of standardising."""
    found = defaultdict(list)
    with rdBase.BlockLogs():
        for batch in iter_structures(file):
            for text in batch["smiles"].drop_null().to_pylist():
                mol = Chem.MolFromSmiles(text)
                if mol and (formula := CalcMolFormula(mol).rstrip("+-")) in wanted:
                    found[formula].append(text)
    return found
