"""What a build would cost, from building a random sample of its structures."""

import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from atlas.build.job import SOURCE_MARK
from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe, Run, TierRecipe
from atlas.build.splitting import structure_batches

_SAMPLE_ROWS = 2000


class Estimate(NamedTuple):
    tier: str
    rows: int
    sampled: int
    structures: int
    core_hours: float
    size: int  # bytes


def estimate_tiers(recipe: Recipe) -> list[Estimate]:
    """A sample holds few of the input's duplicates, so the figures are upper ones for a source that has many."""
    return [_estimate(recipe, tier) for tier in recipe.tiers]


def _estimate(recipe: Recipe, tier: TierRecipe) -> Estimate:
    rows, sample = _sample(tier)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def build(name: str, table: pa.Table, base: TierRecipe) -> tuple[int, int]:
            pq.write_table(table, folder / f"{name}.parquet")
            read_as_is = dict.fromkeys(("smiles_column", "id_column", "name_column"))
            small = base.model_copy(
                update={"structures": [folder / f"{name}.parquet"], "predictions": {}, "shard_rows": len(table)}
                | read_as_is
            )
            run = Run(workers=1, device=recipe.run.device)
            made = build_atlas(folder / name, recipe.model_copy(update={"tiers": [small], "libraries": [], "run": run}))
            (part,) = made.made
            files = made.manifest.files
            return part.rows, sum(files[path].size for path in files if path.startswith(part.folder))

        # The first build starts the workers, and the second shows what a build costs whatever its size.
        ethanol, plain = (
            pa.table({"smiles": ["CCO"]}),
            TierRecipe(name=tier.name, predict=tier.predict, indexes=tier.indexes),
        )
        build("start", ethanol, plain)
        began = time.perf_counter()
        _, fixed_size = build("fixed", ethanol, plain)
        between = time.perf_counter()
        kept, size = build("sample", sample, tier)
        seconds = max(time.perf_counter() - between - (between - began), 0)
    scale = rows / len(sample)
    size = round(fixed_size + max(size - fixed_size, 0) * scale)
    return Estimate(tier.name, rows, len(sample), round(kept * scale), seconds * scale / 3600, size)


def _sample(tier: TierRecipe) -> tuple[int, pa.Table]:
    """The number of rows, and those that drew the lowest random numbers."""
    random, rows = np.random.default_rng(0), 0
    sample = pa.table({})
    for _, batch in structure_batches(tier):
        rows += len(batch)
        drawn = pa.table(batch).append_column("draw", pa.array(random.random(len(batch))))
        sample = pa.concat_tables([sample, drawn], promote_options="default").sort_by("draw").slice(0, _SAMPLE_ROWS)
    sample = sample.drop_columns(["draw", "row", "problem"])
    return rows, sample.rename_columns([name.removeprefix(SOURCE_MARK) for name in sample.column_names])
