"""The formula and the atoms behind each predicted peak, which an atlas does not store."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from atlas.report.comparison import Fragment, rounded
from atlas.report.notation import subscripted
from atlas.store.reader import Store
from atlas.workers import Workers

Ion = tuple[str, str]  # a SMILES and an ion type

_DEPTH = 120  # past the stored peaks, so that more measured ones get a formula
_BATCH_IONS = 400  # about what pays for starting a process
_MOST_WORKERS = 8


def annotate_ions(store: Store, ions: Sequence[Ion]) -> dict[Ion, list[Fragment]]:
    """Run the atlas's own model again, in helper processes, since the caller may have loaded FAISS."""
    workers = Workers()

    def annotate(start: int) -> dict[Ion, list[Fragment]]:
        batch = ions[start : start + _BATCH_IONS]
        return workers.call("chemistry", _annotate, batch, store.model_folder, store.manifest.energies_ev)

    with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_WORKERS)) as threads:
        try:
            batches = list(threads.map(annotate, range(0, len(ions), _BATCH_IONS)))
        finally:
            workers.cancel()
    return {ion: fragments for batch in batches for ion, fragments in batch.items()}


def _annotate(ions: Sequence[Ion], model_folder: Path, energies_ev: Sequence[float]) -> dict[Ion, list[Fragment]]:
    from atlas.models.predictor import Predictor

    predictor = Predictor.load(model_folder, device="cpu")
    annotated = {}
    for ion in ions:
        peaks = predictor.annotate(*ion, energies_ev=energies_ev, top=_DEPTH)
        masks = (f"{sum(1 << atom for atom in atoms):x}" for atoms in peaks["atoms"].to_pylist())
        formulas = map(subscripted, peaks["formula"].to_pylist())
        numbers = rounded(peaks["mz"].to_numpy(), 4), rounded(peaks["intensity"].to_numpy(), 2)
        annotated[ion] = list(map(Fragment, *numbers, formulas, masks))
    return annotated
