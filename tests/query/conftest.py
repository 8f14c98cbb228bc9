import numpy as np
import pyarrow as pa
import pytest
from random_spectra import as_arrays, related_spectra

from atlas import Atlas
from atlas.build.pipeline import add_to_atlas, build_atlas
from atlas.build.recipe import Recipe
from atlas.chem.adducts import parse_adduct
from atlas.formats.tables import write_table
from atlas.structures.standardise import standardise

ENDS = ["O", "N", "S", "Cl", "C(=O)O", "C(N)=O", "c1ccccc1", "c1ccncc1", "C#N", "[N+](C)(C)C", "OC", "C1CC1"]


def chains(lengths):
    """Families of isomers, some of them permanent cations."""
    return [
        f"{'C' * before}C({end}){'C' * (length - before)}O"
        for length in lengths
        for before in range(1, length)
        for end in ENDS
    ]


def made_up_spectra(smiles, adduct, seed):
    """Random peaks under each structure's precursor."""
    masses = np.array([standardise(text).search_mass for text in smiles])
    precursors = parse_adduct(adduct).mz(masses)
    spectra = as_arrays(related_spectra(len(smiles), seed=seed)[0])
    spectra = [np.vstack([(41.039, 0.1), s[s[:, 0] < top - 2]]) for s, top in zip(spectra, precursors, strict=True)]
    return pa.table(
        {
            "smiles": smiles,
            "adduct": [adduct] * len(smiles),
            "precursor_mz": precursors,
            "mzs": [spectrum[:, 0] for spectrum in spectra],
            "intensities": [spectrum[:, 1] for spectrum in spectra],
        }
    )


@pytest.fixture(scope="session")
def wide_folder(tmp_path_factory):
    """Two tiers of many shards with made-up spectra (predictor `made`), one of them without indexes, and a library."""
    work = tmp_path_factory.mktemp("wide")
    for tier, lengths, step in (("even", range(10, 19, 2), build_atlas), ("odd", (11, 13), add_to_atlas)):
        smiles = chains(lengths)
        names = [f"{tier}-{row}" for row in range(len(smiles))]
        write_table(pa.table({"identifier": names, "smiles": smiles, "note": names}), work / f"{tier}.csv")
        spectra = pa.concat_tables(made_up_spectra(smiles, ion, len(smiles)) for ion in ("[M+H]+", "[M-H]-"))
        write_table(spectra, work / "made.parquet")
        write_table(spectra.take(np.arange(0, len(spectra), 5)), work / "measured.parquet")
        recipe = Recipe.of(
            work / f"{tier}.csv",
            predictions=work / "made.parquet",
            predict=False,
            keep=["note"],
            shard_rows=200,
            workers=1,
            **({"library": work / "measured.parquet"} if tier == "even" else {"indexes": False}),
        )
        step(work / "atlas", recipe)
    return work / "atlas"


@pytest.fixture(params=[False, True, "odd"], ids=["disk", "memory", "mixed"])
def wide(wide_folder, request):
    return Atlas.open(wide_folder, in_memory=request.param)


@pytest.fixture(scope="session")
def wide_queries():
    """Spectra that share peaks with those of the wide atlas, at the masses of its structures."""
    smiles = chains([12, 13])[::14]
    return pa.concat_tables([made_up_spectra(smiles, "[M+H]+", 1), made_up_spectra(smiles[:5], "[M-H]-", 2)])
