"""SMILES for the records that have only an InChI or a connection table. RDKit is loaded when the first one comes."""

import pyarrow as pa
import pyarrow.compute as pc

from atlas.formats import limits


def fill_smiles(smiles: pa.Array, notations: pa.Array) -> pa.Array:
    """Where a SMILES is missing, make it from the InChI or molfile; it stays null if that cannot be read."""
    needed = pc.if_else(smiles.is_null(), notations, None).dictionary_encode()
    made = pa.array([_to_smiles(notation) for notation in needed.dictionary.to_pylist()], pa.string())
    return pc.coalesce(smiles, made.take(needed.indices))


def _to_smiles(notation: str) -> str | None:
    from rdkit import Chem, rdBase

    if len(notation) > limits.STRUCTURE_CHARACTERS:
        return None
    with rdBase.BlockLogs():
        if "\n" in notation:
            molecule = Chem.MolFromMolBlock(notation, strictParsing=False)
        else:
            molecule = Chem.MolFromInchi("InChI=" + notation.strip('"').removeprefix("InChI="))
        return Chem.MolToSmiles(molecule, canonical=False) or None if molecule else None
