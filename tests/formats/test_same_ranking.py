"""The file format of the queries has no say in the ranking."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyteomics.mztab import MzTab
from spectrum_texts import mzml_run, mzml_scan, saved

from atlas import Atlas, read_spectra
from atlas.chem.adducts import parse_adduct
from atlas.formats.spectrum_files import write_spectra

COMPETITION_NAMES = {"mzs": "ms2_mzs", "intensities": "ms2_normalized_intensities"}


@pytest.fixture(scope="module")
def queries(examples):
    spectra = read_spectra(examples / "spectra.mgf")
    return spectra.select(["molecule_id", "spectrum_id", "precursor_mz", "adduct", "polarity", "mzs", "intensities"])


def as_mzml(queries):
    return mzml_run(
        [
            mzml_scan(
                number,
                row["precursor_mz"],
                row["mzs"],
                row["intensities"],
                positive=row["polarity"] > 0,
                user={name: row[name] for name in ("molecule_id", "adduct") if name in row},
                minutes=number,
                energy=0,
            )
            for number, row in enumerate(queries.to_pylist())
        ]
    )


def test_parquet_mgf_msp_and_mzml_give_one_ranking(small_atlas, queries, tmp_path):
    pq.write_table(queries.rename_columns(COMPETITION_NAMES), tmp_path / "a.parquet")
    for name in ("a.mgf", "a.msp"):
        write_spectra(queries.to_batches(), tmp_path / name)
    saved(tmp_path, "a.mzML", as_mzml(queries))
    expected, *others = (
        Atlas.open(small_atlas).rank(tmp_path / f"a.{kind}") for kind in ("parquet", "mgf", "msp", "mzML")
    )
    assert len(expected) > 3 * len(queries["molecule_id"].unique())
    assert [ranked.equals(expected) for ranked in others] == [True] * 3


def test_a_raw_scan_finds_the_candidates_of_the_adduct_that_it_does_not_state(small_atlas, queries, tmp_path):
    atlas, names = Atlas.open(small_atlas), pa.array([f"scan={number}" for number in range(len(queries))])
    raw = atlas.rank(saved(tmp_path, "a.mzML", as_mzml(queries.drop_columns(["molecule_id", "adduct"]))))
    stated = atlas.rank(queries.set_column(0, "molecule_id", names))
    found, expected = (
        {(row["molecule_id"], row["smiles"], round(parse_adduct(row["adduct"]).shift, 4)) for row in ranked.to_pylist()}
        for ranked in (raw, stated)
    )
    assert found >= expected


def test_the_command_writes_one_ranking_as_parquet_and_mztab(cli, small_atlas, examples, tmp_path):
    for name in ("a.parquet", "a.mzTab"):
        cli("rank", small_atlas, examples / "spectra.mgf", "-o", tmp_path / name)
    with (tmp_path / "a.mzTab").open() as text:
        evidence = MzTab(text, table_format="dict").small_molecule_evidence_table["rows"]
    ranked = pq.read_table(tmp_path / "a.parquet").to_pylist()
    assert [(row["evidence_input_id"], row["rank"], row["smiles"]) for row in evidence] == [
        (row["molecule_id"], row["rank"], row["smiles"]) for row in ranked
    ]
    assert all(abs(row["theoretical_mass_to_charge"] / row["exp_mass_to_charge"] - 1) < 1e-5 for row in evidence)
