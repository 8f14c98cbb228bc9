"""Which candidates are the answer, under the competition's rule."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
from rdkit import Chem

from atlas.structures.identity import metric_key

cached_key = lru_cache(maxsize=1 << 16)(metric_key)  # rankings that are compared share most of their keys

_ANY_BOND = Chem.AdjustQueryParameters.NoAdjustments()
_ANY_BOND.makeBondsGeneric = True


def mark_answers(candidates: pa.Array, offsets: np.ndarray, answers: Sequence[str | None]) -> np.ndarray:
    """For each candidate SMILES, whether it has the key of its query's answer.

    A key takes thousands of times longer than a look at the skeleton, which tautomers share, so that comes first.
    """
    is_answer = np.zeros(len(candidates), bool)
    queries_of: dict[str, list[int]] = {}
    for query, answer in enumerate(answers):
        if answer and is_readable(answer):
            queries_of.setdefault(answer, []).append(query)

    for answer, queries in queries_of.items():
        skeleton = _skeleton(answer)
        atoms = skeleton.GetNumAtoms()
        verdicts = {answer: True}  # the spectra of one molecule mostly share their candidates
        for query in queries:
            start, stop = offsets[query : query + 2]
            pool = candidates[start:stop].to_pylist()
            for smiles in set(pool) - verdicts.keys():
                mol = Chem.MolFromSmiles(smiles, sanitize=False)
                verdicts[smiles] = (
                    mol is not None
                    and mol.GetNumHeavyAtoms() == atoms
                    and mol.HasSubstructMatch(skeleton)
                    and cached_key(smiles) is not None
                    and cached_key(smiles) == cached_key(answer)
                )
            is_answer[start:stop] = [verdicts[smiles] for smiles in pool]
    return is_answer


def is_readable(smiles: str) -> bool:
    return Chem.MolFromSmiles(smiles) is not None


def _skeleton(smiles: str) -> Chem.Mol:
    """A query for these heavy atoms, joined in this way by any bonds, with any charges and isotopes."""
    mol = Chem.RemoveAllHs(Chem.MolFromSmiles(smiles, sanitize=False), sanitize=False)
    for atom in mol.GetAtoms():
        atom.SetFormalCharge(0)
        atom.SetIsotope(0)
    return Chem.AdjustQueryProperties(mol, _ANY_BOND)
