"""The fourth stage of a tier: merging a piece's duplicates, predicting what is new, and writing its shard."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from atlas.build.compounds import earlier_structures, find_compounds
from atlas.build.job import CRASHED, PREDICTIONS, SOURCE_MARK, STRUCTURES, Job
from atlas.build.shard_output import finish_shard, merged_peaks, rejections
from atlas.build.sorting import Piece, read_piece
from atlas.models.columns import predict_columns, seen_column
from atlas.store import layout, schemas
from atlas.store.manifest import Accounting
from atlas.workers import Workers

# The ranked table has these too.
_TAKEN_NAMES = {*schemas.STRUCTURES.names, "molecule_id", "rank", "score", "probability", "confidence", "adduct"}
_UNMATCHED = "its structure is not among those that this tier adds"


def source_fields(job: Job) -> dict[str, pa.Field]:
    """For each of the source's own columns, the field that stores it: counts first."""
    marked = [field for field in pq.read_schema(job.sorted(STRUCTURES)) if field.name.startswith(SOURCE_MARK)]
    fields = {}
    for field in sorted(marked, key=lambda field: field.type != pa.int64()):
        name = field.name.removeprefix(SOURCE_MARK)
        fields[field.name] = pa.field(f"source_{name}" if name in _TAKEN_NAMES else name, field.type)
    return fields


def write_structure_shard(job: Job, piece: Piece, workers: Workers) -> None:
    rows = read_piece(job, STRUCTURES, piece)
    foreign = {key: read_piece(job, PREDICTIONS + key, piece) for key in job.tier.predictions}
    earlier = earlier_structures(job, rows)
    _, compounds, *foreign_compounds = find_compounds([earlier, rows, *foreign.values()], workers)

    new = np.unique(compounds[compounds >= len(earlier)])
    new = new[pc.sort_indices(rows.take(new - len(earlier)), [("search_mass", "ascending"), ("smiles", "ascending")])]
    survivors, spectra = _predict(job, piece, rows["smiles"].take(new - len(earlier)), workers)
    new = new[survivors]

    id_of = np.full(len(earlier) + len(rows) + sum(map(len, foreign.values())), -1)
    id_of[: len(earlier)] = earlier["structure_id"].to_numpy()
    id_of[new] = piece.first_id + np.arange(len(new))
    ids = id_of[compounds]
    rejected = [rejections(STRUCTURES, rows.filter(ids < 0), CRASHED)]
    stored = rows.append_column("structure_id", pa.array(ids)).filter(ids >= 0)
    accounting = {STRUCTURES: Accounting(kept=len(new), merged=len(stored) - len(new), rejected=len(rejected[0]))}

    for (key, predictions), found in zip(foreign.items(), foreign_compounds, strict=True):
        places = id_of[found] - piece.first_id
        rejected.append(rejections(PREDICTIONS + key, predictions.filter(places < 0), _UNMATCHED))
        columns, kept = _foreign_columns(job, key, predictions.filter(places >= 0), places[places >= 0], len(new))
        spectra |= columns
        merged = int(np.sum(places >= 0)) - kept
        accounting[PREDICTIONS + key] = Accounting(kept=kept, merged=merged, rejected=len(rejected[-1]))

    descriptions = _describe(job, stored)
    shared, own = descriptions.slice(0, len(descriptions) - len(new)), descriptions.slice(len(descriptions) - len(new))
    chemistry = rows.take(new - len(earlier))
    columns = {name: chemistry[name] for name in (*schemas.CHEMISTRY.names, "fingerprint")}
    columns |= {name: own[name] for name in own.column_names} | spectra
    columns["seen"] = seen_column(chemistry["inchikey14"], job.root / layout.MODEL)
    spectrum_fields = schemas.spectrum_fields(predictors_of(job), job.before.ion_types)
    schema = pa.schema([*schemas.STRUCTURES, *source_fields(job).values(), *spectrum_fields])
    by_products = {"lookup": _lookup_rows(stored), "shared": shared, "rejected": pa.concat_tables(rejected)}
    finish_shard(job, piece, pa.table(columns, schema=schema), by_products, accounting)


def predictors_of(job: Job) -> list[str]:
    return [schemas.OWN_PREDICTOR] * job.tier.predict + list(job.tier.predictions)


def _predict(
    job: Job, piece: Piece, smiles: pa.ChunkedArray, workers: Workers
) -> tuple[np.ndarray, dict[str, pa.ChunkedArray]]:
    """The positions that have a prediction, and its columns. A shard that is already there supplies them."""
    fields = schemas.spectrum_fields([schemas.OWN_PREDICTOR] * job.tier.predict, job.before.ion_types)
    names = [field.name for field in fields]
    if (path := job.root / layout.shard_file(job.folder, piece.number)).exists():
        table = pq.ParquetFile(path).read(["smiles", *names])
        survivors = np.flatnonzero(pc.is_in(smiles, table["smiles"].combine_chunks()))
    elif names and len(smiles):
        settings = job.before.model_copy(update={"tiers": [], "libraries": [], "files": {}})
        arguments = job.root / layout.MODEL, settings, job.run.device
        batches = list(workers.map_molecules(predict_columns, smiles.to_pylist(), *arguments))
        table = pa.concat_tables(table for _, table in batches)
        survivors = np.array([position for positions, _ in batches for position in positions], np.int64)
    else:
        table, survivors = pa.schema(fields).empty_table(), np.arange(len(smiles))
    return survivors, {name: table[name] for name in names}


def _foreign_columns(
    job: Job, key: str, predictions: pa.Table, places: np.ndarray, size: int
) -> tuple[dict[str, pa.Array], int]:
    """Another predictor's columns, null where it has nothing, and the number of spectra in them."""
    columns, kept = {}, 0
    for ion_type in job.before.ion_types:
        mine = pc.equal(predictions["adduct"], ion_type).to_numpy()
        lists = merged_peaks(predictions.filter(mine), places[mine], size, job.before.top_peaks)
        present = np.bincount(places[mine], minlength=size) > 0
        for name, values in zip(schemas.spectrum_columns(key, ion_type), lists, strict=True):
            columns[name] = values.take(pa.array(np.arange(size), mask=~present))
        kept += int(present.sum())
    return columns, kept


def _describe(job: Job, stored: pa.Table) -> pa.Table:
    """A row for each structure, in order of id: all its identifiers and names, and the largest of each count."""
    fields = source_fields(job)
    aggregates = [(name, "max" if field.type == pa.int64() else "first") for name, field in fields.items()]
    groups = stored.sort_by("position").group_by("structure_id", use_threads=False)
    table = groups.aggregate([("identifier", "list"), ("name", "list"), *aggregates]).sort_by("structure_id")
    identifiers, names = (
        [list(dict.fromkeys(filter(None, texts))) for texts in table[column].to_pylist()]
        for column in ("identifier_list", "name_list")
    )
    columns = [
        table["structure_id"],
        pa.repeat(job.recipe.name, len(table)),
        identifiers,
        [own[0] if own else None for own in names],
        [own[1:] for own in names],
        *(table[f"{name}_{function}"] for name, function in aggregates),
    ]
    return pa.table(columns, schema=pa.schema([*schemas.DESCRIPTION, *fields.values()]))


def _lookup_rows(stored: pa.Table) -> pa.Table:
    tables = []
    for column in ("smiles", "source_smiles", "inchikey14", "identifier"):
        known = stored.select([column, "structure_id"]).drop_null()
        keys = schemas.text_keys(known[column].to_pylist(), identifiers=column == "identifier")
        tables.append(pa.table([keys, known["structure_id"]], schema=schemas.LOOKUP))
    return pa.concat_tables(tables).group_by(schemas.LOOKUP.names, use_threads=False).aggregate([])
