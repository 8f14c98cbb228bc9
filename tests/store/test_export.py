import ast
import csv

import numpy as np
import pyarrow.parquet as pq
import pytest
from matchms.importing import load_from_mgf, load_from_msp

from atlas import Atlas, read_spectra

SMALL = "mass < 200"


@pytest.mark.parametrize(("name", "load"), [("all.mgf", load_from_mgf), ("all.msp", load_from_msp)])
def test_matchms_reads_every_stored_spectrum_back_unchanged(cli, small_atlas, tmp_path, name, load):
    cli("export", small_atlas, "-o", tmp_path / name)
    stored = Atlas.open(small_atlas).sql("FROM spectra WHERE len(mz) > 0").to_pylist()
    theirs = {(spectrum.get("smiles"), spectrum.get("adduct")): spectrum for spectrum in load(str(tmp_path / name))}
    assert len(theirs) == len(stored) > 200
    for row in stored:
        spectrum = theirs[row["smiles"], row["ion_type"]]
        assert spectrum.peaks.mz.astype(np.float32).tolist() == row["mz"]
        np.testing.assert_allclose(np.sqrt(spectrum.peaks.intensities), row["intensity"], rtol=1e-6)
        assert spectrum.get("precursor_mz") == pytest.approx(row["precursor_mz"], abs=1e-6)
        assert (spectrum.get("compound_name"), spectrum.get("formula")) == (row["name"], row["formula"])


@pytest.mark.parametrize(
    "where", [SMALL, f"{SMALL} -- light ones", f"SELECT * FROM structures WHERE {SMALL};", "precursor_mz < 199"]
)
def test_sql_and_the_ion_type_filter(cli, small_atlas, tmp_path, where):
    cli("export", small_atlas, "-o", tmp_path / "a.mgf.gz", "--where", where, "--ion-type", "M-H")
    written = read_spectra(tmp_path / "a.mgf.gz")
    expected = Atlas.open(small_atlas).sql(f"SELECT name FROM structures WHERE {SMALL} ORDER BY structure_id")
    assert written["name"].to_pylist() == expected["name"].to_pylist()
    assert set(written["adduct"].to_pylist()) == {"[M-H]-"}


def test_structure_lists(cli, small_atlas, tmp_path):
    (row,) = Atlas.open(small_atlas).sql("FROM structures WHERE name = 'Apigenin'").to_pylist()
    key, smiles = f"s{row['structure_id']}", row["smiles"]

    def lines(name, *options):
        cli("export", small_atlas, "-o", tmp_path / name, "--where", "name = 'Apigenin'", *options)
        return (tmp_path / name).read_text(errors="replace").splitlines()

    assert lines("a.smi") == [f"{smiles} {key}"]
    assert lines("a.txt", "--for", "cfm-id") == [f"{key} {smiles}"]
    assert lines("a.csv", "--for", "fiora", "--ion-type", "M-H") == [
        "Name,SMILES,Precursor_type,CE,Instrument_type",
        *(f"{key},{smiles},[M-H]-,{energy},HCD" for energy in (20, 40, 60)),
    ]
    (label,) = csv.DictReader(lines("a.tsv", "--for", "ms-pred"), delimiter="\t")
    assert (label["smiles"], label["ionization"], label["precursor"]) == (smiles, "[M+H]+", "271.060100")
    assert ast.literal_eval(label["collision_energies"]) == ["20", "40", "60"]
    lines("a.parquet")
    assert pq.read_table(tmp_path / "a.parquet")["formula"].to_pylist() == ["C15H10O5"]


def test_another_predictors_spectra_and_a_library_come_out_as_they_went_in(cli, tmp_path):
    table, folder = tmp_path / "other.csv", tmp_path / "atlas"
    table.write_text("name,smiles,adduct,precursor_mz,peaks\nEthanol,CCO,M+H,47.0491,19.0178:25 29.0386:100\n")
    cli(
        "build",
        table,
        "--predictions",
        f"other={table}",
        "--library",
        table,
        "--no-predict",
        "--workers",
        1,
        "-o",
        folder,
    )
    for options in (["--predictor", "other"], ["--library", "--where", "formula = 'C2H6O'"]):
        cli("export", folder, "-o", tmp_path / "a.msp", *options)
        (row,) = read_spectra(tmp_path / "a.msp").to_pylist()
        assert (row["name"], row["adduct"], row["mzs"]) == ("Ethanol", "[M+H]+", pytest.approx([19.0178, 29.0386]))
        assert row["intensities"] == pytest.approx([0.25, 1], rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--where", "mass < 0"], "Nothing matches"),
        (["--where", "weight < 9"], "weight"),
        (["--predictor", "x"], "It has: atlas"),
        (["--ion-type", "M+K"], "no [M+K]+ spectra"),
        (["--ion-type", "sodium"], "not an adduct"),
        (["--for", "x"], "Choose from: cfm-id"),
        (["--library"], "has no library"),
    ],
)
def test_a_refused_export_leaves_the_old_file(cli, small_atlas, tmp_path, options, message):
    (tmp_path / "a.mgf").write_text("old")
    assert message in cli("export", small_atlas, "-o", tmp_path / "a.mgf", *options, fails=True).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_nothing_is_written_into_the_atlas(cli, small_atlas):
    assert "inside the atlas" in cli("export", small_atlas, "-o", small_atlas / "a.mgf", fails=True).err
