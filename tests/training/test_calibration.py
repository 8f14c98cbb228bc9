import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from atlas import Atlas, read_spectra
from atlas.build.pipeline import add_to_atlas
from atlas.build.recipe import Recipe
from atlas.formats.tables import write_table
from atlas.store.schemas import spectrum_columns
from atlas.training.calibration import _is_library_input
from atlas.training.calibration_queries import draw_queries


def simulate(small_atlas, seed):
    """Each compound's stored prediction with other heights, labelled, at its calculated precursor."""
    mz, intensity = spectrum_columns("atlas", "[M+H]+")
    rows = Atlas.open(small_atlas).store.structures.read_all(["smiles", "search_mass", mz, intensity]).to_pylist()
    rng = np.random.default_rng(seed)
    return pa.Table.from_pylist(
        [
            {
                "smiles": row["smiles"],
                "adduct": "[M+H]+",
                "precursor_mz": row["search_mass"] + 1.007276,
                "mzs": row[mz],
                "intensities": np.square(row[intensity]) * rng.lognormal(0, 1, len(row[mz])),
            }
            for row in rows
        ]
    )


@pytest.fixture(scope="module")
def labelled(small_atlas, tmp_path_factory):
    path = tmp_path_factory.mktemp("labelled") / "labelled.parquet"
    spectra = simulate(small_atlas, 0)
    bad = spectra.slice(0, 1).set_column(0, "smiles", pa.array(["C1CC"]))
    write_table(pa.concat_tables([spectra, bad]), path)
    return path


def test_a_refit_changes_the_probabilities_and_accounts_for_its_input(cli, small_atlas, labelled, tmp_path):
    result = cli("calibrate", small_atlas, labelled, "-o", tmp_path / "fit", "--absent", 0.6)
    assert "Fitted on 78 queries" in result.out
    assert "Left out 1 spectra: unusable structure: invalid SMILES" in result.out
    assert "models were trained on" in result.err
    ratios = pyarrow.csv.read_csv(tmp_path / "fit" / "likelihood_ratios.csv").to_pandas()
    assert {"predicted_score", "predicted_explained"} == set(ratios.feature)

    atlas = Atlas.open(small_atlas)
    refitted = atlas.rank(labelled, fusion=tmp_path / "fit").to_pandas().groupby("molecule_id").probability.sum()
    assert refitted.mean() < atlas.rank(labelled).to_pandas().groupby("molecule_id").probability.sum().mean()
    assert "already holds" in cli("calibrate", small_atlas, labelled, "-o", tmp_path / "fit", fails=True).err


def test_only_other_measurements_count_as_library_spectra(cli, small_atlas, labelled, tmp_path):
    atlas = shutil.copytree(small_atlas, tmp_path / "atlas")
    add_to_atlas(atlas, Recipe.of(library=labelled, workers=1))
    assert "other spectra of 0." in cli("calibrate", atlas, labelled, "-o", tmp_path / "same").out
    cli("split", labelled, "-o", tmp_path / "split")
    assert _is_library_input(Atlas.open(atlas).store, tmp_path / "split" / "test.fold.json")
    write_table(simulate(small_atlas, 0), tmp_path / "copy.parquet")
    assert "other spectra of 0." in cli("calibrate", atlas, tmp_path / "copy.parquet", "-o", tmp_path / "copy").out
    write_table(simulate(small_atlas, 1), tmp_path / "other.parquet")
    assert "other spectra of 7" in cli("calibrate", atlas, tmp_path / "other.parquet", "-o", tmp_path / "other").out


def test_too_few_or_no_labels_are_refused(cli, small_atlas, examples, tmp_path):
    command = ("calibrate", small_atlas, examples / "spectra.mgf", "-o", tmp_path / "fit")
    assert "--answers" in cli(*command, fails=True).err
    assert "Only 14 of the 14" in cli(*command, "--answers", examples / "answers.csv", fails=True).err
    assert not (tmp_path / "fit").exists()


def test_calculated_precursors_are_blurred_and_measured_ones_kept():
    exact = 195.087652
    rows = [
        {
            "molecule_id": str(number),
            "precursor_mz": exact + 0.001 * (number < 50),
            "mzs": [138.066],
            "intensities": [1],
        }
        | {"smiles": "Cn1cnc2c1c(=O)n(C)c(=O)n2C", "adduct": "[M+H]+"}
        for number in range(400)
    ]
    queries = draw_queries(read_spectra(pa.Table.from_pylist(rows)), np.random.default_rng(0), Counter())
    spectra = pa.concat_tables(query.spectra for query in queries).to_pandas()
    measured = spectra.molecule_id.astype(int) < 50
    assert (spectra.precursor_mz[measured] == exact + 0.001).all()
    assert 2 < (spectra.precursor_mz[~measured] / exact - 1).std() * 1e6 < 3
