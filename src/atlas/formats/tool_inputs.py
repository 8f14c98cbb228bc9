"""Structure lists as other predictors take them."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from atlas.chem.adducts import parse_adduct
from atlas.formats.output import atomic_output
from atlas.formats.sources import PathLike

COLUMNS = ("structure_id", "smiles", "formula", "search_mass")
# Each tool's separator and header.
_LAYOUTS = {
    "cfm-id": (" ", ()),
    "ms-pred": ("\t", ("spec", "smiles", "ionization", "precursor", "formula", "instrument", "collision_energies")),
    "fiora": (",", ("Name", "SMILES", "Precursor_type", "CE", "Instrument_type")),
    "smiles": (" ", ()),
}
_USUAL_IONS = {"ms-pred": ("[M+H]+",), "fiora": ("[M+H]+", "[M-H]-")}  # what their open weights predict
TOOLS = tuple(_LAYOUTS)


def write_tool_input(
    batches: Iterable[pa.RecordBatch], path: PathLike, tool: str, ion_types: Sequence[str], energies_ev: Sequence[float]
) -> int:
    """Write batches that have COLUMNS; returns how many structures. The tool's name for each is `s<structure_id>`."""
    separator, header = _LAYOUTS[tool]
    ion_types = ion_types or _USUAL_IONS.get(tool, ())
    count = 0
    with atomic_output(path) as stream, io.TextIOWrapper(stream, "utf-8", newline="") as text:
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        writer.writerows([header] if header else [])
        for batch in batches:
            for structure in zip(*batch.select(COLUMNS).to_pydict().values(), strict=True):
                writer.writerows(_rows(tool, ion_types, [f"{energy:g}" for energy in energies_ev], *structure))
            count += len(batch)
    return count


def _rows(
    tool: str, ion_types: Sequence[str], energies: list[str], structure_id: int, smiles: str, formula: str, mass: float
) -> Iterator[Sequence[str]]:
    name = f"s{structure_id}"
    if tool == "smiles":
        yield smiles, name
    elif tool == "cfm-id":  # its model sets the ion and the energies
        yield name, smiles
    elif tool == "ms-pred":
        for number, ion in enumerate(ion_types):
            precursor = f"{parse_adduct(ion).mz(mass):.6f}"
            yield f"{name}_{number}", smiles, ion, precursor, formula, "Orbitrap", str(energies)
    else:
        yield from ((name, smiles, ion, energy, "HCD") for ion in ion_types for energy in energies)
