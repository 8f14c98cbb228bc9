"""Predicted spectra for users' structures, as tables."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.chem.adducts import DEFAULT_ION_TYPES, parse_adduct
from atlas.models.predictor import DEFAULT_ENERGIES_EV, Predictor
from atlas.spectra.peaks import offsets_from_counts
from atlas.structures.standardise import RejectedStructure, Structure, standardise


def list_spectra(
    predictor: Predictor,
    structures: Iterable[pa.RecordBatch],
    rejected: list[tuple[int, str]],
    *,
    ion_types: Sequence[str] = DEFAULT_ION_TYPES,
    energies_ev: Sequence[float] = DEFAULT_ENERGIES_EV,
    annotate: bool = False,
) -> Iterator[pa.RecordBatch]:
    """A row per structure and ion type, with linear intensities, from batches such as `iter_structures` gives.

    The row and reason of each structure that cannot be predicted are added to `rejected`. With `annotate`, each peak
    has its formula and its fragment, as atom numbers of the row's SMILES.
    """
    for batch in structures:
        records, kept = _standardise(batch, rejected)
        if not kept:
            continue
        smiles = [structure.smiles for structure in kept]
        spectra = {} if annotate else predictor.predict(smiles, ion_types=ion_types, energies_ev=energies_ev)
        annotated = predictor.annotate_all(smiles, ion_types=ion_types, energies_ev=energies_ev) if annotate else {}
        for ion_type in ion_types:
            columns = {name: pa.array([row[name] for row in records], pa.string()) for name in ("identifier", "name")}
            columns |= {
                "smiles": smiles,
                "formula": [structure.formula for structure in kept],
                "adduct": [_adduct(structure, ion_type) for structure in kept],
                "precursor_mz": [parse_adduct(ion_type).mz(structure.search_mass) for structure in kept],
                "collision_energies_ev": [list(energies_ev)] * len(kept),
            }
            if annotate:
                peaks = pa.concat_tables(annotated[ion_type]).combine_chunks().to_batches()[0]
                offsets = offsets_from_counts(np.array([*map(len, annotated[ion_type])])).astype(np.int32)
                lists = peaks["mz"], pc.power(peaks["intensity"], 2), peaks["formula"], peaks["atoms"]
                for name, values in zip(("mzs", "intensities", "peak_formulas", "peak_atoms"), lists, strict=True):
                    columns[name] = pa.ListArray.from_arrays(offsets, values)
            else:
                linear = spectra[ion_type]._replace(intensity=np.square(spectra[ion_type].intensity))
                columns["mzs"], columns["intensities"] = linear.to_arrow()
            yield pa.record_batch(columns)


def _standardise(batch: pa.RecordBatch, rejected: list[tuple[int, str]]) -> tuple[list[dict], list[Structure]]:
    records, kept = [], []
    for record in batch.to_pylist():
        try:
            if record["problem"]:
                raise RejectedStructure(record["problem"])
            kept.append(standardise(record["smiles"]))
        except RejectedStructure as error:
            rejected.append((record["row"], str(error)))
        else:
            records.append(record)
    return records, kept


def _adduct(structure: Structure, ion_type: str) -> str:
    """A permanent ion needs no proton."""
    bare = {(1, "[M+H]+"): "[M]+", (1, "[M-H]-"): "[M-2H]-", (-1, "[M-H]-"): "[M]-"}
    return bare.get((structure.charge, ion_type), ion_type)
