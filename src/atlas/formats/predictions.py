"""Other tools' predicted spectra, in one layout."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

from atlas.chem.adducts import PRECURSOR_TOLERANCE_DA, common_adducts, fitting_adduct
from atlas.chem.elements import PROTON_MASS
from atlas.formats import limits
from atlas.formats.columns import as_mask, note_problem, null_where
from atlas.formats.sources import PathLike
from atlas.formats.spectra import BATCH_ROWS, iter_spectra
from atlas.formats.spectrum_fields import NO_PRECURSOR


def iter_predictions(path: PathLike, *, batch_rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
    """Stream `row, identifier, smiles, adduct, mzs, intensities, collision_energy_ev, problem`, a row a spectrum.

    Intensities are linear, whatever the tool wrote, and an m/z may repeat. A row with no problem has a SMILES, a
    canonical adduct and peaks. The energy is the mean of those stated, if any is.
    """
    for batch in iter_spectra(path, batch_rows=batch_rows):
        adducts = batch["adduct"]
        if adducts.null_count:
            hints = batch.select(["adduct", "smiles", "precursor_mz", "polarity", "source"]).to_pydict().values()
            adducts = pa.array(
                [stated or _implied_adduct(*rest) for stated, *rest in zip(*hints, strict=True)], pa.string()
            )
        problems = null_where(batch["problem"], pc.equal(batch["problem"], NO_PRECURSOR).fill_null(False))
        problems = note_problem(problems, as_mask(batch["smiles"].is_null()), "no readable SMILES or InChI")
        problems = note_problem(
            problems, as_mask(adducts.is_null()), "no adduct, and no precursor or ion mode to tell it by"
        )
        energies = [
            sum(values) / len(values) if values else None for values in batch["collision_energies_ev"].to_pylist()
        ]
        yield pa.record_batch(
            {
                "row": batch["row"],
                "identifier": batch["spectrum_id"],
                "smiles": batch["smiles"],
                "adduct": adducts,
                "mzs": batch["mzs"],
                "intensities": batch["intensities"],
                "collision_energy_ev": pa.array(energies, pa.float32()),
                "problem": problems,
            }
        )


def _implied_adduct(smiles: str | None, precursor_mz: float | None, polarity: int | None, file: str) -> str | None:
    """ISDB names no adduct: take the one that fits the precursor, or else the plain ion of the file's polarity."""
    mass = _search_mass(smiles) if smiles and precursor_mz else None
    if mass and precursor_mz and (adduct := fitting_adduct(None, None, mass, precursor_mz, PRECURSOR_TOLERANCE_DA)):
        return adduct.name
    if named := re.search(r"(?<![a-z])(pos|neg)(itive|ative)?(?![a-z])", PurePath(file).name.lower()):
        polarity = polarity or (1 if named[1] == "pos" else -1)
    return common_adducts(polarity)[0].name if polarity else None


@lru_cache(maxsize=64)
def _search_mass(smiles: str) -> float | None:
    from rdkit import Chem, rdBase
    from rdkit.Chem.rdMolDescriptors import CalcExactMolWt

    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles) if len(smiles) < limits.STRUCTURE_CHARACTERS else None
    return CalcExactMolWt(molecule) - Chem.GetFormalCharge(molecule) * PROTON_MASS if molecule else None
