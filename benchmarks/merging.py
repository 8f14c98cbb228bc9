"""How far standardising and merging depart from the competition's key, on whole formula groups of a structure file.

python benchmarks/merging.py --data DIR [--one-in 30]
"""

import argparse
import functools
import re
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import pyarrow.parquet as pq
from rdkit import Chem
from rdkit.Chem import rdMolDescriptors, rdMolHash

from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe
from atlas.store.reader import Store
from atlas.structures.identity import metric_key


def is_sampled(smiles: str, one_in: int) -> bool:
    """By the formula without its hydrogens, which needs no sanitising."""
    mol = Chem.MolFromSmiles(smiles, sanitize=False)
    if mol is None:
        return False
    mol.UpdatePropertyCache(strict=False)
    return zlib.crc32(re.sub(r"H\d*|[+-]\d*", "", rdMolDescriptors.CalcMolFormula(mol)).encode()) % one_in == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--one-in", type=int, default=30)
    options = parser.parse_args()
    table = pq.read_table(options.data / "structures" / "natural_products.parquet")
    table = table.filter([is_sampled(smiles, options.one_in) for smiles in table["smiles"].to_pylist()])
    sources = dict(zip(table["identifier"].to_pylist(), table["smiles"].to_pylist(), strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        pq.write_table(table, sample := Path(scratch) / "sample.parquet")
        (tier,) = build_atlas(Path(scratch) / "atlas", Recipe.of(sample, predict=False, workers=1)).made
        rows = Store.open(Path(scratch) / "atlas").structures.read_all(["smiles", "formula", "identifiers"]).to_pylist()

    key = functools.cache(metric_key)
    changed, lost, by_graph = 0, [], defaultdict(list)
    for row in rows:
        mol = Chem.MolFromSmiles(row["smiles"])
        by_graph[row["formula"], rdMolHash.MolHash(mol, rdMolHash.HashFunction.ElementGraph)].append(row["smiles"])
        for source in (sources[name] for name in row["identifiers"]):
            if (
                "." not in source and Chem.CanonSmiles(source, useChiral=False) != row["smiles"]
            ):  # a salt's key must change
                changed += 1
                lost += [(source, row["smiles"])] * (key(source) != key(row["smiles"]))
    missed = sum(len(group) - len(set(map(key, group))) for group in by_graph.values() if len(group) > 1)
    print(*(f"  {source} -> {stored}" for source, stored in lost), sep="\n")
    print(f"{len(table):,} rows: {tier.accounting.kept:,} kept, {tier.accounting.merged:,} merged")
    print(f"{changed:,} are stored in another drawing, and for {len(lost)} of these the competition's key differs")
    print(f"{missed} stored structures have the key of another, and should have merged")


if __name__ == "__main__":
    main()
