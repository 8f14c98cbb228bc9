"""From SMILES to the chemistry columns of a stored row."""

from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa

from atlas.store import schemas
from atlas.structures.fingerprints import fingerprint
from atlas.structures.standardise import RejectedStructure, Screen, standardise
from atlas.structures.tautomers import tautomer_hash

DESCRIBED = pa.schema([*schemas.CHEMISTRY, schemas.FINGERPRINT, ("heavy_atoms", pa.int16()), ("problem", pa.string())])
_LABELS_KEPT = 300_000  # about 0.3 GB


def describe_structures(smiles: Sequence[str], screen: Screen | None = None) -> pa.Table:
    """A row for each SMILES. One that cannot be stored has only a `problem`."""
    return pa.Table.from_pylist([_describe(text, screen) for text in smiles], DESCRIBED)


def describe_labels(smiles: Sequence[str]) -> pa.Table:
    """The same for the labels of spectra, which a library repeats far apart."""
    return pa.Table.from_pylist([dict(zip(DESCRIBED.names, _label(text), strict=True)) for text in smiles], DESCRIBED)


@lru_cache(maxsize=_LABELS_KEPT)
def _label(smiles: str) -> tuple[object, ...]:
    return tuple(map(_describe(smiles, None).get, DESCRIBED.names))


def _describe(smiles: str, screen: Screen | None) -> dict[str, object]:
    try:
        structure = standardise(smiles, screen)
    except RejectedStructure as reason:
        return {"problem": str(reason)}
    return structure._asdict() | {
        "search_mass": round(structure.search_mass, 8),  # so that protonation states of one compound sort as one
        "tautomer_hash": tautomer_hash(structure.mol),
        "fingerprint": fingerprint(structure.mol),
    }
