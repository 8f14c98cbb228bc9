"""Train the bundled family network, and measure how closely it estimates the counts that it stands for.

python benchmarks/family.py ATLAS --data DATA -o family.safetensors
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from atlas.models.family import FamilyNetwork
from atlas.store.reader import Store
from atlas.store.rows import describe_structures
from atlas.structures.fingerprint_bits import fingerprint_words
from atlas.training.family import count_family, train_family

SET_ASIDE = 0.02
OTHERS = 40_000  # from PubChem, or the network would have to guess at synthetic compounds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("atlas", type=Path, help="of the natural products")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    known = fingerprint_words(Store.open(arguments.atlas).structures.read_all(["fingerprint"])[0])
    pubchem = pd.read_parquet(arguments.data / "structures" / "pubchem_subset.parquet").sample(OTHERS, random_state=0)
    others = fingerprint_words(describe_structures(pubchem.smiles.tolist())["fingerprint"].drop_null())
    words = np.concatenate([known, others])
    counts = count_family(words, known)
    aside = np.random.default_rng(0).random(len(words)) < SET_ASIDE
    train_family(words[~aside], counts[~aside]).save(arguments.output)

    true = pd.DataFrame(np.log1p(counts[aside]), columns=["relatives", "derivatives"])
    estimated = FamilyNetwork.load(arguments.output).log_counts(words[aside])
    print(f"{aside.sum():,} of {len(words):,} structures were set aside. The share of variance explained:")
    print((1 - ((true - estimated) ** 2).mean() / true.var()).round(3).to_string())


if __name__ == "__main__":
    main()
