"""Write a SYNTHETIC atlas some times as large as a real one, for timing only: its masses do not fit its structures.

python benchmarks/synthetic_atlas.py ATLAS OUTPUT [--times 10] [--indexes]
"""

import argparse
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from atlas.chem.adducts import parse_adduct
from atlas.spectra.peaks import Peaks
from atlas.store import layout, schemas
from atlas.store.files import record_of
from atlas.store.manifest import Shard
from atlas.store.reader import Store
from atlas.store.sealing import seal
from atlas.store.shards import SHARD_GROUP_ROWS, write_parquet

SHARD_ROWS = 65_536


def multiply(source: Path, output: Path, times: int, *, indexes: bool = False) -> None:
    """Each mass of the first tier comes `times` times, with the contents of other rows of its shard.

    Plain copies would stand side by side, and would compress and read far better than real rows do.
    """
    store = Store.open(source)
    manifest = store.manifest.model_copy(deep=True)
    manifest.tiers = [tier := manifest.tiers[0]]
    dropped = {name for shard in tier.shards for name in (shard.path, *shard.indexes.values())}
    kept = [name for name in manifest.files if name.startswith((f"{tier.folder}/", "model/", "libraries/"))]
    manifest.files = {name: manifest.files[name] for name in kept if name not in dropped}
    output.mkdir(parents=True)
    for name in manifest.files:
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, output / name)

    pieces = [(shard, start) for shard in tier.shards for start in range(0, shard.rows * times, SHARD_ROWS)]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        tier.shards = list(pool.map(partial(write_shard, store, output, times, indexes), range(len(pieces)), pieces))
    for name in (name for shard in tier.shards for name in (shard.path, *shard.indexes.values())):
        manifest.files[name] = record_of(output / name)
    tier.settings["synthetic"] = f"{times} rows for each real one"
    seal(output, manifest, output)


def write_shard(store: Store, output: Path, times: int, indexes: bool, number: int, piece: tuple[Shard, int]) -> Shard:
    (real, start), tier = piece, store.manifest.tiers[0]
    schema = store.manifest.schema_of(tier)
    table = store.structures.read_shard(real, schema.names)
    rows, copies = np.divmod(np.arange(start, min(start + SHARD_ROWS, real.rows * times)), times)
    masses = table["search_mass"].to_numpy()[rows]
    table = table.take((rows + copies * (SHARD_GROUP_ROWS // times + 1)) % real.rows)
    shard = Shard(
        path=layout.shard_file(tier.folder, number),
        rows=len(rows),
        first_id=number * SHARD_ROWS,
        low=masses[0],
        high=masses[-1],
    )
    for name, values in (("search_mass", masses), ("structure_id", shard.first_id + np.arange(shard.rows))):
        table = table.set_column(schema.get_field_index(name), name, pa.array(values))
    write_parquet(output / shard.path, schema, [table], sorted_by="search_mass", group_rows=SHARD_GROUP_ROWS)
    for ion_type in store.manifest.ion_types if indexes else ():
        from atlas.store.indexes import write_index

        key = layout.spectra_key(schemas.OWN_PREDICTOR, ion_type)
        shard.indexes[key] = layout.index_file(shard.path, key)
        peaks = Peaks.from_arrow(*table.select(schemas.spectrum_columns(schemas.OWN_PREDICTOR, ion_type)).columns)
        write_index(peaks, parse_adduct(ion_type).mz(masses), output / shard.indexes[key])
    return shard


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("atlas", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--indexes", action="store_true")
    arguments = parser.parse_args()
    multiply(arguments.atlas, arguments.output, arguments.times, indexes=arguments.indexes)
