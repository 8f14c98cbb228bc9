"""On files of the benchmarks' layouts, filled with the demo's illustrative spectra."""

import json

import pandas as pd
import pytest

from atlas import Atlas, read_spectra
from atlas.evaluate import public_benchmarks
from atlas.evaluate.summary import evaluate_ranking

LAYOUTS = {
    "MassSpecGym.tsv": "identifier mzs intensities smiles inchikey formula precursor_formula parent_mass precursor_mz "
    "adduct instrument_type collision_energy fold simulation_challenge",
    "MSnLib.csv": "mzs intensities smiles precursor_mz adduct collision_energy fold",
}


@pytest.mark.parametrize(("name", "batch_pairs"), [("MassSpecGym.tsv", 10_000), ("MSnLib.csv", 20)])
def test_a_task_gives_what_ranking_and_evaluating_by_hand_give(
    name, batch_pairs, cli, small_atlas, examples, tmp_path, monkeypatch
):
    spectra = read_spectra(examples / "spectra.mgf").to_pandas()
    answers = pd.read_csv(examples / "answers.csv", index_col="molecule_id")["smiles"]
    spectra = spectra.assign(smiles=spectra["molecule_id"].map(answers), identifier=spectra.index, collision_energy=35)
    spectra["fold"] = ["test"] * 10 + ["train"] * (len(spectra) - 10)
    peak_lists = {
        column: [",".join(map(str, values)) for values in spectra[column]] for column in ("mzs", "intensities")
    }
    table = spectra.assign(**peak_lists).reindex(columns=LAYOUTS[name].split())
    table.to_csv(tmp_path / name, sep="\t" if name.endswith(".tsv") else ",", index=False)

    atlas = Atlas.open(small_atlas)
    masses = {smiles: atlas.get(smiles)["mass"][0].as_py() for smiles in answers.drop("example_02")}
    lists = {smiles: [*atlas.window(mass)["smiles"].to_pylist(), "[Fe]"] for smiles, mass in masses.items()}
    (tmp_path / "candidates.json").write_text(json.dumps(lists))
    monkeypatch.setattr(public_benchmarks, "BATCH_PAIRS", batch_pairs)
    printed = cli("benchmark", tmp_path / name, tmp_path / "candidates.json", "-o", tmp_path / "run", "--workers", 1)
    result = json.loads((tmp_path / "run" / "result.json").read_text())

    held_out = spectra[:10].assign(molecule_id=range(10))
    listed = held_out[["molecule_id"]].assign(smiles=held_out["smiles"].map(lists)).dropna().explode("smiles")
    ranked = atlas.rank(held_out[["molecule_id", "mzs", "intensities", "precursor_mz", "adduct"]], candidates=listed)
    expected = evaluate_ranking(ranked, held_out[["molecule_id", "smiles"]])
    assert (result["queries"], result["molecules"], result["in_pool"], result["empty_pools"]) == (10, 7, 0.9, 1)
    assert result["rank_at"] == pytest.approx(expected["rank_at"])
    assert result["voting"]["mrr"] == pytest.approx(expected["voting"]["mrr"])
    assert result["seen"] == expected["seen"]
    assert "an atlas cannot hold, left out: 6" in printed.out


def test_files_that_do_not_belong_together_are_refused(cli, tmp_path):
    (tmp_path / "spectra.csv").write_text(
        "mzs,intensities,smiles,precursor_mz,adduct,fold\n29.04,1,CCO,47.0491,M+H,val\n"
    )
    (tmp_path / "candidates.json").write_text('{"CCN": ["CCN"]}')
    arguments = ("benchmark", tmp_path / "spectra.csv", tmp_path / "candidates.json", "-o")
    assert "column has: val" in cli(*arguments, tmp_path / "run", fails=True).err
    assert "files of one release" in cli(*arguments, tmp_path / "run", "--fold", "val", fails=True).err
    assert "holds something else" in cli(*arguments, tmp_path, fails=True).err
