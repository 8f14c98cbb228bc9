"""What a split needs to know about each spectrum of a file, without its peaks."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from rdkit import Chem
from rdkit.Chem.rdMolHash import HashFunction, MolHash

from atlas.formats.spectra import iter_spectra
from atlas.spectra.peaks import Peaks, owners
from atlas.structures.standardise import RejectedStructure, standardise

_COMPARED_PEAKS = 8
_STRUCTURE_COLUMNS = ("smiles", "inchikey14", "formula", "skeleton", "problem")


@dataclass(frozen=True)
class Labels:
    """Row `i` of `table` is row `i` of the source.

    The structure columns are those of the standardised label. `skeleton` is shared by all its tautomers, and
    `peak_digest` by all copies of one measurement.
    """

    table: pa.Table

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column].to_numpy()

    def groups(self, column: str) -> tuple[np.ndarray, list[str]]:
        """For each row, the number of its group (-1 for none), and the groups' names. `scaffold` is a column too."""
        encoded = self.table["smiles" if column == "scaffold" else column].combine_chunks().dictionary_encode()
        numbers, names = encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
        if column == "scaffold":
            scaffolds = pa.array(map(_scaffold, names), pa.string()).dictionary_encode()
            return np.append(scaffolds.indices.to_numpy(), -1)[numbers], scaffolds.dictionary.to_pylist()
        return numbers, names

    def energies(self, rows: np.ndarray) -> list[frozenset[int]]:
        """The collision energies of each of these spectra, in whole eV."""
        lists = self.table["collision_energies_ev"].take(rows).to_pylist()
        return [frozenset(map(round, energies or ())) for energies in lists]


def read_labels(path: Path) -> Labels:
    describe = cache(_describe)
    parts = []
    for batch in iter_spectra(path):
        columns = {name: batch[name] for name in batch.schema.names}
        columns["peak_digest"] = _digest(Peaks.from_arrow(columns.pop("mzs"), columns.pop("intensities")))
        described = zip(*map(describe, batch["smiles"].to_pylist()), strict=True)
        columns |= {name: pa.array(v, pa.string()) for name, v in zip(_STRUCTURE_COLUMNS, described, strict=True)}
        columns["problem"] = batch["problem"].fill_null(columns["problem"])
        parts.append(pa.record_batch(columns))
    return Labels(pa.Table.from_batches(parts).combine_chunks())


def _describe(smiles: str | None) -> tuple[str | None, ...]:
    try:
        structure = standardise(smiles or "")
    except RejectedStructure as reason:
        return None, None, None, None, str(reason)
    skeleton = f"{structure.formula} {MolHash(structure.mol, HashFunction.ElementGraph)}"
    return structure.smiles, structure.inchikey14, structure.formula, skeleton, None


def _scaffold(smiles: str) -> str:
    """The rings and the chains between them, without bond orders or charges, so that tautomers agree."""
    graph = Chem.RWMol(Chem.MolFromSmiles(smiles))
    while ends := [atom.GetIdx() for atom in graph.GetAtoms() if atom.GetDegree() < 2]:
        for atom in reversed(ends):
            graph.RemoveAtom(atom)
    return MolHash(graph, HashFunction.ElementGraph) or "no ring"


def _digest(peaks: Peaks) -> np.ndarray:
    """A hash of the strongest peaks, to 0.001 in m/z and 1% in height."""
    owner = owners(peaks.offsets)
    order = np.lexsort((-peaks.intensity, owner))
    mz, height, first = peaks.mz[order], peaks.intensity[order], peaks.offsets[owner]
    codes = (np.round(mz * 1000.0).astype(np.uint64) << 7) + np.round(100 * height / height[first]).astype(np.uint64)
    codes *= np.uint64(0x9E3779B97F4A7C15)
    strongest = np.arange(len(mz)) - first < _COMPARED_PEAKS
    digests = np.zeros(peaks.size, np.uint64)
    np.add.at(digests, owner[strongest], (codes ^ (codes >> 29))[strongest])
    return digests
