"""JSON maps from a molecule to its candidate SMILES, as MassSpecGym and MSnLib publish them."""

import codecs
from collections.abc import Iterator

import ijson
import pyarrow as pa

from atlas.errors import AtlasError
from atlas.formats.sources import PathLike, find_sources

_CANDIDATES = pa.schema([("molecule_id", pa.string()), ("smiles", pa.string())])


def iter_candidate_map(path: PathLike) -> Iterator[tuple[str, list[str]]]:
    """Each key with its list, streamed."""
    for source in find_sources(path, (".json",)):
        expected = 'It must look like {"molecule": ["SMILES", ...], ...}.'
        if not source.head().lstrip().startswith("{"):
            raise AtlasError(f"{source} is not a map of candidates. {expected}")
        with source.open() as stream:
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            try:
                for key, candidates in ijson.kvitems(stream, ""):
                    if not isinstance(candidates, list) or set(map(type, candidates)) - {str}:
                        raise AtlasError(f"{source}: the value of {key[:80]!r} is not a list of SMILES. {expected}")
                    yield key, candidates
            except ijson.JSONError as error:
                raise AtlasError(f"{source} is not whole JSON ({str(error).splitlines()[0]}). {expected}") from error


def read_candidate_map(path: PathLike) -> pa.Table:
    batches = (
        pa.record_batch([pa.repeat(key, len(smiles)), smiles], _CANDIDATES) for key, smiles in iter_candidate_map(path)
    )
    return pa.Table.from_batches(batches, _CANDIDATES).combine_chunks()
