"""The formula and the atoms behind each predicted peak, which an atlas does not store."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from atlas.report.comparison import Fragment, rounded
from atlas.report.notation import subscripted
from atlas.spectra.peaks import flatten, owners
from atlas.store.reader import Store
from atlas.structures.standardise import MAX_HEAVY_ATOMS
from atlas.workers import Workers

Ion = tuple[str, str]  # a SMILES and an ion type

_DEPTH = 120  # past the stored peaks, so that more measured ones get a formula
_BATCH_IONS = 400  # about what pays for starting a process


def annotate_ions(store: Store, ions: Sequence[Ion]) -> dict[Ion, list[Fragment]]:
    """Run the atlas's own model again, in helper processes, since the caller may have loaded FAISS."""
    batches = [ions[start : start + _BATCH_IONS] for start in range(0, len(ions), _BATCH_IONS)]
    found = Workers().call_each("chemistry", _annotate, batches, store.model_folder, store.manifest.energies_ev)
    return {ion: fragments for batch in found for ion, fragments in batch.items()}


def _annotate(ions: Sequence[Ion], model_folder: Path, energies_ev: Sequence[float]) -> dict[Ion, list[Fragment]]:
    from atlas.models.predictor import Predictor

    predictor = Predictor.load(model_folder, device="cpu")
    annotated: dict[Ion, list[Fragment]] = {}
    for ion_type in {ion_type for _, ion_type in ions}:
        smiles = [text for text, own in ions if own == ion_type]
        tables = predictor.annotate_all(smiles, ion_types=[ion_type], energies_ev=energies_ev, top=_DEPTH)[ion_type]
        annotated |= {(text, ion_type): _fragments(peaks) for text, peaks in zip(smiles, tables, strict=True)}
    return annotated


def _fragments(peaks: pa.Table) -> list[Fragment]:
    atoms, offsets = flatten(peaks["atoms"])
    flags = np.zeros((len(peaks), MAX_HEAVY_ATOMS), bool)
    flags[owners(offsets), atoms] = True
    masks = (f"{int.from_bytes(row, 'little'):x}" for row in np.packbits(flags, axis=1, bitorder="little"))
    formulas = map(subscripted, peaks["formula"].to_pylist())
    numbers = rounded(peaks["mz"].to_numpy(), 4), rounded(peaks["intensity"].to_numpy(), 2)
    return list(map(Fragment, *numbers, formulas, masks))
