"""Which candidates are the answer, under the competition's rule."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa
from rdkit import Chem

from atlas.structures.identity import metric_key
from atlas.workers import Workers

_KEYS_WITHOUT_WORKERS, _KEYS_A_CALL = 400, 50
_cached_key = lru_cache(maxsize=1 << 16)(metric_key)  # rankings that are compared share most of their keys

_ANY_BOND = Chem.AdjustQueryParameters.NoAdjustments()
_ANY_BOND.makeBondsGeneric = True


def mark_answers(candidates: pa.Array, offsets: np.ndarray, answers: Sequence[str | None]) -> np.ndarray:
    """For each candidate SMILES, whether it has the key of its query's answer.

    A key takes thousands of times longer than a look at the skeleton, which tautomers share, so that comes first.
    """
    queries_of: dict[str, list[int]] = {}
    for query, answer in enumerate(answers):
        if answer and is_readable(answer):
            queries_of.setdefault(answer, []).append(query)

    is_answer = np.zeros(len(candidates), bool)
    suspects = []
    for answer, queries in queries_of.items():
        has_skeleton = cache(partial(_has_skeleton, _skeleton(answer)))  # a molecule's spectra share their candidates
        for start, stop in (offsets[query : query + 2] for query in queries):
            for row, smiles in enumerate(candidates[start:stop].to_pylist(), start):
                if smiles == answer:
                    is_answer[row] = True
                elif has_skeleton(smiles):
                    suspects.append((row, smiles, answer))
    keys = metric_keys(text for _, *texts in suspects for text in texts)
    for row, smiles, answer in suspects:
        is_answer[row] = keys[smiles] is not None and keys[smiles] == keys[answer]
    return is_answer


def metric_keys(smiles: Iterable[str]) -> dict[str, str | None]:
    """Many are shared out among processes, since RDKit holds the GIL."""
    distinct = list(dict.fromkeys(smiles))
    if len(distinct) <= _KEYS_WITHOUT_WORKERS:
        return dict(zip(distinct, map(_cached_key, distinct), strict=True))
    batches = [distinct[start : start + _KEYS_A_CALL] for start in range(0, len(distinct), _KEYS_A_CALL)]
    found = Workers().call_each("chemistry", _keys, batches)
    return dict(zip(distinct, chain.from_iterable(found), strict=True))


def _keys(smiles: list[str]) -> list[str | None]:
    return list(map(metric_key, smiles))


def _has_skeleton(skeleton: Chem.Mol, smiles: str) -> bool:
    mol = Chem.MolFromSmiles(smiles, sanitize=False)
    return mol is not None and mol.GetNumHeavyAtoms() == skeleton.GetNumAtoms() and mol.HasSubstructMatch(skeleton)


def is_readable(smiles: str) -> bool:
    return Chem.MolFromSmiles(smiles) is not None


def _skeleton(smiles: str) -> Chem.Mol:
    """A query for these heavy atoms, joined in this way by any bonds, with any charges and isotopes."""
    mol = Chem.RemoveAllHs(Chem.MolFromSmiles(smiles, sanitize=False), sanitize=False)
    for atom in mol.GetAtoms():
        atom.SetFormalCharge(0)
        atom.SetIsotope(0)
    return Chem.AdjustQueryProperties(mol, _ANY_BOND)
