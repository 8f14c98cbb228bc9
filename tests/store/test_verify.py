"""Faults that hashes cannot show, because the manifest was sealed over them. Flipped bytes are in build/."""

import shutil

import pyarrow.parquet as pq
import pytest

from atlas.spectra.peaks import Peaks
from atlas.store.files import record_of
from atlas.store.manifest import read_manifest
from atlas.store.sealing import sealing_texts
from atlas.store.shards import write_parquet
from atlas.store.verify import verify_atlas

SHARD = "tiers/compounds/shard-00000.parquet"


def reseal(atlas):
    manifest = read_manifest(atlas)
    manifest.files = {name: record_of(atlas / name) for name in manifest.files}
    for name, content in sealing_texts(manifest).items():
        (atlas / name).write_bytes(content)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda table: table.drop_columns("seen"), "other columns"),
        (lambda table: table.slice(1), "other rows"),
        (lambda table: table.set_column(10, "search_mass", table["search_mass"][::-1]), "not in order"),
    ],
)
def test_a_shard_must_fit_the_manifest(small_atlas, tmp_path, change, fault):
    atlas = shutil.copytree(small_atlas, tmp_path / "atlas")
    table = change(pq.ParquetFile(atlas / SHARD).read())
    write_parquet(atlas / SHARD, table.schema, [table], sorted_by="search_mass")
    reseal(atlas)
    assert fault in verify_atlas(atlas)[SHARD]


def test_an_index_must_fit_its_shard(small_atlas, tmp_path):
    import numpy as np

    from atlas.store.indexes import write_index

    atlas = shutil.copytree(small_atlas, tmp_path / "atlas")
    name = read_manifest(atlas).tiers[0].shards[0].indexes["atlas_m_plus_h"]
    write_index(Peaks(np.float32([50]), np.float32([1]), np.int64([0, 1])), np.float64([100]), atlas / name)
    reseal(atlas)
    assert verify_atlas(atlas) == {name: "has 1 spectra, and its shard has 78"}
