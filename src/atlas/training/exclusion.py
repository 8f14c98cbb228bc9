"""Which of a library's molecules a user has listed."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rdkit import Chem

from atlas.formats.structures import iter_structures
from atlas.structures.standardise import RejectedStructure, standardise
from atlas.structures.tautomers import tautomer_hash
from atlas.training.library import Library

_log = logging.getLogger(__name__)


def find_listed(library: Library, files: Sequence[Path]) -> np.ndarray:
    """A flag per molecule: is it in one of the structure files, in any salt form or tautomer?"""
    formulas, hashes, keys = set(), set(), set()
    for file in files:
        for batch in iter_structures(file):
            for record in batch.select(["row", "smiles", "problem"]).to_pylist():
                try:
                    if record["problem"]:
                        raise RejectedStructure(record["problem"])
                    structure = standardise(record["smiles"])
                except RejectedStructure as error:
                    _log.warning("%s, record %d, excludes nothing: %s.", file, record["row"] + 1, error)
                    continue
                formulas.add(structure.formula)
                hashes.add(tautomer_hash(structure.mol))
                keys.add(structure.inchikey14)
    return np.array(
        [
            formula in formulas and (key in keys or tautomer_hash(Chem.MolFromSmiles(smiles)) in hashes)
            for smiles, key, formula in zip(library.smiles, library.keys, library.formulas, strict=True)
        ]
    )
