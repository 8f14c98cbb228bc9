"""Lists of structures: tables, SMILES files and SD files."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.formats.columns import as_label, as_mask, as_numbers, as_text, find_column, first_of, key_of, note_problem
from atlas.formats.delimited import SEPARATORS, Layout, find_layout, first_lines, split_rows
from atlas.formats.notations import fill_smiles
from atlas.formats.sdf import MOLFILE, TITLE, open_sdf
from atlas.formats.sources import PathLike, Source, WrongContent, find_sources, pass_over, reading
from atlas.formats.tables import SMILES_NAMES
from atlas.formats.tabular import PARQUET_SUFFIXES, TABLE_SUFFIXES, Tabular, open_delimited, open_table

Roles = dict[str, list[str]]

_INCHI_NAMES = ("inchi", "standard_inchi", "std_inchi", "pubchem_iupac_inchi")
_SMILES_NAMES = (*SMILES_NAMES, "pubchem_smiles", "pubchem_openeye_iso_smiles", "pubchem_openeye_can_smiles")
_ID_NAMES = (
    *("identifier", "id", "coconut_id", "cid", "compound_id", "compound_cid", "pubchem_cid", "pubchem_compound_cid"),
    *("structure_id", "molecule_id", "mol_id", "database_id", "accession", "chebi_id", "chembl_id", "hmdb_id", "lm_id"),
    *("npaid", "lotus_id", "first_block", TITLE, "inchikey"),
)
_NAME_NAMES = ("name", "compound_name", "common_name", "generic_name", "chebi_name", "title", "compound", "iupac_name")
_KNOWN = frozenset(map(key_of, (*_SMILES_NAMES, *_INCHI_NAMES, *_ID_NAMES, *_NAME_NAMES)))
_OWN_COLUMNS = ("row", "identifier", "name", "smiles", "problem")

_SMILES_SUFFIXES = (".smi", ".smiles", ".ism")
_SDF_SUFFIXES = (".sdf", ".sd", ".mol")
_LOOKS_LIKE_SMILES = re.compile(r"(?=[BCNOPSFIcnops\[*])(?:Cl|Br|[BCNOPSFIbcnops\d()=#$%@+\-./\\:*]|\[[^\[\]]+\])++")
# Counts of papers, patents and the like say how well known a compound is; counts of its parts do not.
_SOURCE_COUNT = re.compile(r"(?!.*(atom|bond|ring|donor|acceptor|stereo|unit|carbon)).*count")


def iter_structures(
    path: PathLike,
    *,
    batch_rows: int = 20_000,
    smiles_column: str | None = None,
    id_column: str | None = None,
    name_column: str | None = None,
    keep: Sequence[str] = (),
    other_inputs: Sequence[PathLike] = (),
) -> Iterator[pa.RecordBatch]:
    """Stream `row, identifier, name, smiles, problem`, the source's counts as integers, and `keep` as text.

    Counts and kept columns are named in lower case with underscores. Every batch has the same schema.
    A kept column may be missing, and is then null, if one of `other_inputs` has it.
    """
    choices = (smiles_column, id_column, name_column)
    tables = _open_all(path, choices)
    names = [name for table, _ in tables for name in table.names]
    kept = []
    for name in keep:
        elsewhere = (table.names for other in other_inputs for table, _ in _open_all(other, choices))
        if not (
            spelling := next(filter(None, (find_column(known, [name]) for known in chain([names], elsewhere))), None)
        ):
            raise tables[0][0].lacks(repr(name), "Keep one of those instead.")
        kept.append(spelling)
    counts = [name for name in names if _SOURCE_COUNT.fullmatch(key_of(name))]
    extras = {_column_name(name): name for name in (*counts, *kept)}

    first_row = 0
    for table, roles in tables:
        found = {extra: find_column(table.names, [name]) for extra, name in extras.items()}
        wanted = dict.fromkeys((*(name for role in roles.values() for name in role), *filter(None, found.values())))
        for batch in table.batches(list(wanted), batch_rows):
            with reading(table.origin):
                columns = _structures(batch, roles, first_row)
                for extra, column in found.items():
                    text = as_text(batch[column]) if column else pa.nulls(len(batch), pa.string())
                    columns[extra] = _as_counts(text) if extras[extra] in counts else text
            yield pa.record_batch(columns)
            first_row += len(batch)
    if not first_row:
        raise AtlasError(f"{path} has a header but no structures.")


def _open_all(path: PathLike, choices: tuple[str | None, str | None, str | None]) -> list[tuple[Tabular, Roles]]:
    known = _KNOWN | {key_of(name) for name in choices if name}
    tables, refusals = [], {}
    for source in find_sources(path, (*TABLE_SUFFIXES, *_SMILES_SUFFIXES, *_SDF_SUFFIXES)):
        try:
            table = _open(source, known, find_header=bool(choices[0]))
            tables.append((table, _roles(table, *choices)))
        except WrongContent as refusal:
            refusals[source] = refusal
    if not tables:
        raise next(iter(refusals.values()))
    for source in refusals:
        pass_over(source, "structures")
    return tables


def _open(source: Source, known: Collection[str], *, find_header: bool) -> Tabular:
    if source.suffix in _SDF_SUFFIXES:
        return open_sdf(source)
    if source.suffix in PARQUET_SUFFIXES:
        return open_table(source, known)
    lines = first_lines(source)
    layout = find_layout(lines, known)
    if not find_header and not find_column(layout.names, (*_SMILES_NAMES, *_INCHI_NAMES)):
        layout = _headerless_layout(lines, source.suffix) or layout
    return open_delimited(source, layout)


def _headerless_layout(lines: list[str], suffix: str) -> Layout | None:
    """A structure and perhaps an identifier and a name on each line, with the structure first or second."""
    comments = next((position for position, line in enumerate(lines) if not line.startswith("#")), 0)
    best = Layout(None, ["smiles", "identifier"], comments) if suffix in _SMILES_SUFFIXES else None
    most = 0
    for separator, position in product((*SEPARATORS, None), (0, 1)):
        rows = list(split_rows(iter(lines[comments:]), separator))
        titles = next((number for number, row in enumerate(rows) if len(row) > position), len(rows))
        cells = [row[position].strip() if len(row) > position else "" for row in rows[titles:]]
        # An InChI has commas of its own.
        fits = [
            bool(_LOOKS_LIKE_SMILES.fullmatch(cell) or (separator != "," and cell[:6] == "InChI=")) for cell in cells
        ]
        # In a CSV file, a first row with no structure is a header that lacks the column.
        if sum(fits) > most and (
            (fits[0] and not titles) or (suffix not in TABLE_SUFFIXES and 2 * sum(fits) >= len(rows))
        ):
            names = ["identifier", "smiles", "name"] if position else ["smiles", "identifier", "name"]
            # After the SMILES of a .smi line comes one label, which may have spaces.
            best, most = Layout(separator, names if separator or position else names[:2], comments + titles), sum(fits)
    return best


def _roles(table: Tabular, smiles: str | None, identifier: str | None, name: str | None) -> Roles:
    """The columns that may give each value, best first."""

    def matching(synonyms: Sequence[str], choice: str | None = None) -> list[str]:
        found = [
            column for synonym in ([choice] if choice else synonyms) if (column := find_column(table.names, [synonym]))
        ]
        if choice and not found:
            raise table.lacks(repr(choice), "Choose one of those.")
        return found

    roles = {
        "smiles": matching(_SMILES_NAMES, smiles),
        "inchi": matching(_INCHI_NAMES),
        "molfile": matching([MOLFILE]),
        "identifier": matching(_ID_NAMES, identifier),
        "name": matching(_NAME_NAMES, name),
    }
    if not (roles["smiles"] or roles["inchi"] or roles["molfile"]):
        raise table.lacks("SMILES or InChI", "Name one of them 'smiles', or choose it with --smiles-column.")
    return roles


def _structures(batch: pa.RecordBatch, roles: Roles, first_row: int) -> dict[str, pa.Array]:
    columns, size = dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch)
    smiles = first_of(columns, roles["smiles"], size)
    is_inchi = pc.starts_with(smiles, "InChI=")
    notations = pc.coalesce(
        pc.if_else(is_inchi, smiles, None),
        first_of(columns, roles["molfile"], size, read=lambda molfiles: molfiles.cast(pa.string())),
        first_of(columns, roles["inchi"], size),
    )
    smiles = fill_smiles(pc.if_else(is_inchi, None, smiles), notations)
    missing = as_mask(smiles.is_null())
    problems = note_problem(pa.nulls(size, pa.string()), missing & as_mask(notations.is_null()), "no structure given")
    return {
        "row": pa.array(np.arange(first_row, first_row + size)),
        "identifier": first_of(columns, roles["identifier"], size, read=as_text),
        "name": first_of(columns, roles["name"], size, read=as_label),
        "smiles": smiles,
        "problem": note_problem(problems, missing, "unreadable InChI or connection table"),
    }


def _column_name(name: str) -> str:
    plain = re.sub(r"\W+", "_", name.lower()).strip("_")
    return f"source_{plain}" if plain in _OWN_COLUMNS else plain


def _as_counts(text: pa.Array) -> pa.Array:
    grouped = pc.match_substring_regex(text, r"^\d{1,3}(\D\d{3})+$")  # a whole number, so any mark groups thousands
    numbers = as_numbers(pc.if_else(grouped, pc.replace_substring_regex(text, r"\D", ""), text))
    valid = np.abs(numbers) < 2**62
    return pa.array(np.where(valid, numbers, 0).astype(np.int64), mask=~valid)
