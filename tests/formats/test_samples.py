"""Real files from other tools, against other readers' answers."""

import csv
import json

import numpy as np
import pyarrow as pa
import pytest
from matchms.importing import load_from_mgf, load_from_msp
from rdkit import Chem

from atlas.formats.predictions import iter_predictions
from atlas.formats.spectra import read_spectra
from atlas.formats.structures import iter_structures
from atlas.formats.tables import read_candidates


@pytest.fixture
def samples(shared_data):
    return shared_data / "formats"


@pytest.mark.parametrize(
    "name",
    [
        "gnps_library.mgf",
        "massspecgym.mgf",
        "fiora_predicted.mgf",
        "massbank.msp",
        "riken.msp",
        "several_peaks_a_line.msp",
    ],
)
def test_mgf_and_msp_agree_with_matchms(samples, name):
    theirs = list((load_from_mgf if name.endswith("mgf") else load_from_msp)(str(samples / name)))
    ours = read_spectra(samples / name)
    for row, spectrum in zip(ours.to_pylist(), theirs, strict=True):
        present = spectrum.peaks.intensities > 0
        assert row["mzs"] == spectrum.peaks.mz[present].tolist()
        np.testing.assert_allclose(row["intensities"], spectrum.peaks.intensities[present], rtol=1e-6)
        assert (row["precursor_mz"], row["smiles"]) == (spectrum.get("precursor_mz"), spectrum.get("smiles"))
        assert row["problem"] == ("no precursor m/z" if name.startswith("several") else None)
    same = ["precursor_mz", "adduct", "polarity", "mzs", "intensities", "smiles"]
    assert read_spectra(theirs).select(same).equals(ours.select(same))


@pytest.mark.parametrize(
    ("name", "spectra", "molecules", "first"),
    [
        ("MSBNK-Eawag-EA030313.txt", 1, 1, (195.0877, "[M+H]+", 240, 14)),
        ("sirius.ms", 5, 1, (198.1235, "[M+H]+", 619.8, 13)),
        ("run.mzML", 10, 10, (207.159239418523, None, 0.616304, 30)),
        ("gnps_library.mgf", 76, 76, (183.057, "[M-H]-", None, 53)),
    ],
)
def test_counts_and_first_records(samples, name, spectra, molecules, first):
    rows = read_spectra(samples / name).to_pylist()
    assert (len(rows), len({row["molecule_id"] for row in rows})) == (spectra, molecules)
    assert (rows[0]["precursor_mz"], rows[0]["adduct"], rows[0]["retention_time_s"], len(rows[0]["mzs"])) == first
    assert {row["problem"] for row in rows} == {None}


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("coconut1.sdf", ("coconut_id", "SMILES")),
        ("coconut2.sdf", ("identifier", "canonical_smiles")),
        ("coconut2_saved_by_spreadsheet.csv", ("identifier", "canonical_smiles")),
        ("pubchemlite.csv", ("FirstBlock", "SMILES")),
        ("CID-SMILES", (0, 1)),
    ],
)
def test_structures_agree_with_rdkit_and_the_csv_module(samples, name, fields):
    if name.endswith("sdf"):
        theirs = [mol.GetPropsAsDict() for mol in Chem.SDMolSupplier(str(samples / name), sanitize=False)]
    else:
        lines = (samples / name).read_text().splitlines()
        theirs = list(csv.DictReader(lines) if name.endswith("csv") else csv.reader(lines, delimiter="\t"))
    ours = pa.Table.from_batches(iter_structures(samples / name)).to_pylist()
    assert [(row["identifier"], row["smiles"]) for row in ours] == [(row[fields[0]], row[fields[1]]) for row in theirs]


def test_candidates_and_predictions(samples):
    lists = json.loads((samples / "massspecgym_candidates.json").read_text())
    assert read_candidates(samples / "massspecgym_candidates.json").to_pylist() == [
        {"molecule_id": key, "smiles": smiles} for key in lists for smiles in lists[key]
    ]
    (batch,) = iter_predictions(samples / "fiora_predicted.mgf")
    assert (len(batch), batch["problem"].null_count, batch["collision_energy_ev"][0].as_py()) == (10, 10, 17)
