import json
import pickle
import shutil

import numpy as np
import pytest
from building import esters, flip_byte, stored, write_compounds

from atlas.build.pipeline import add_to_atlas, build_atlas
from atlas.build.recipe import Recipe
from atlas.errors import AtlasError
from atlas.store.manifest import DamagedFile
from atlas.store.reader import Store

SHARD = "tiers/compounds/shard-00000.parquet"


@pytest.fixture(scope="module")
def two_tiers(tmp_path_factory):
    """Two shards of two row groups, and a second tier over the same masses."""
    folder = tmp_path_factory.mktemp("two_tiers")
    first = write_compounds(folder / "a.csv", esters(700))
    second = write_compounds(folder / "b.csv", [(f"O{n}", f"O{'C' * n}C=O") for n in range(1, 60)])
    build_atlas(folder / "atlas", Recipe.of(first, predict=False, shard_rows=350, workers=1))
    add_to_atlas(folder / "atlas", Recipe.of(second, predict=False, workers=1))
    return folder / "atlas"


@pytest.mark.parametrize("seed", range(20))
def test_windows_and_ids_agree_with_a_scan(two_tiers, seed):
    random, rows, table = np.random.default_rng(seed), stored(two_tiers), Store.open(two_tiers).structures
    centres = random.choice([row["search_mass"] for row in rows] + [0, 5000], seed)
    lows, highs = centres - random.choice([0, 1e-3, 30], seed), centres + random.choice([0, -1e-3, 30], seed)
    parts = [None, ["a"], ["b"]][seed % 3]
    inside = [row for row in rows if any((lows <= row["search_mass"]) & (row["search_mass"] <= highs))]
    expected = sorted((row["search_mass"], row["structure_id"]) for row in inside if not parts or row["tier"] in parts)
    found = table.read_windows(lows, highs, ["search_mass", "structure_id"], parts)
    assert list(zip(*found.to_pydict().values(), strict=True)) == expected

    chosen = [rows[position] for position in random.integers(len(rows), size=seed)]
    assert table.read_ids([row["structure_id"] for row in chosen], list(rows[0])).to_pylist() == chosen


def test_unknown_names_and_ids_are_errors(two_tiers):
    table = pickle.loads(pickle.dumps(Store.open(two_tiers))).structures
    with pytest.raises(AtlasError, match="Choose from: a, b"):
        table.read_all(["smiles"], ["c"])
    with pytest.raises(AtlasError, match="no column 'colour'"):
        table.read_all(["colour"])
    with pytest.raises(AtlasError, match="1 of the ids"):
        table.read_ids([0, 10**6], ["smiles"])


def test_opening_notices_missing_and_truncated_files_and_a_newer_format(small_atlas, tmp_path):
    atlas = shutil.copytree(small_atlas, tmp_path / "atlas")
    (atlas / SHARD).write_bytes(b"PAR1")
    with pytest.raises(DamagedFile, match=r"shard-00000\.parquet has 4 bytes"):
        Store.open(atlas)
    (atlas / SHARD).unlink()
    with pytest.raises(DamagedFile, match=r"shard-00000\.parquet is missing"):
        Store.open(atlas)
    (atlas / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(AtlasError, match="Upgrade"):
        Store.open(atlas)


def test_a_flipped_byte_anywhere_in_a_shard_is_an_error_or_harmless(small_atlas, tmp_path):
    atlas = shutil.copytree(small_atlas, tmp_path / "atlas")
    columns = Store.open(atlas).structures.schema.names
    truth, noticed = Store.open(atlas).structures.read_all(columns), 0
    for position in [*range(300), *np.random.default_rng(0).integers((atlas / SHARD).stat().st_size, size=200)]:
        flip_byte(atlas / SHARD, position)
        try:
            assert Store.open(atlas).structures.read_all(columns).equals(truth), position
        except DamagedFile:
            noticed += 1
        flip_byte(atlas / SHARD, position)
    assert noticed > 400
