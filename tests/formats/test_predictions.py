import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from spectrum_texts import peaks_of, saved

from atlas.formats.predictions import iter_predictions

CFM_HEADER = "#In-silico ESI-MS/MS {} Spectra\n#PREDICTED BY CFM-ID 4.4.7\n#ID=a\n{}\n"
CFM_PEAKS = "energy0\n29.04 50 1 2 (3.1 0.4)\n47.05 100 0 (9)\nenergy1\n29.04 100\nenergy2\n15.02 100 3 (1)\n"
CFM_FRAGMENTS = "\n0 47.0491 CC[OH2+]\n1 29.0386 [CH2+]C\n"


def read(path):
    return pa.Table.from_batches(iter_predictions(path)).to_pylist()


def summary(rows):
    return [(row["smiles"], row["adduct"], row["collision_energy_ev"], peaks_of(row), row["problem"]) for row in rows]


def test_cfm_id_logs_in_one_file_or_a_folder(tmp_path):
    logs = {
        "a.log": CFM_HEADER.format("[M+H]+", "#SMILES=CCO\n#PMass=47.04914") + CFM_PEAKS + CFM_FRAGMENTS,
        "b.log": CFM_HEADER.format("[M-H]-", "#SMILES=C"),
        "c.log": CFM_HEADER.format("[M-H]-", "#InChI=InChI=1S/C2H6O/c1-2-3/h3H,2H2,1H3") + CFM_PEAKS,
    }
    (folder := tmp_path / "logs").mkdir()
    for name, text in logs.items():
        saved(folder, name, text)
    spectra = {10: [(29.04, 50), (47.05, 100)], 20: [(29.04, 100)], 40: [(15.02, 100)]}
    positive, negative = (
        [("CCO", ion, *spectrum, None) for spectrum in spectra.items()] for ion in ("[M+H]+", "[M-H]-")
    )
    for path in (folder, saved(tmp_path, "all.log", "\n".join(logs.values()))):
        assert summary(read(path)) == [*positive, ("C", "[M-H]-", None, [], "no peaks"), *negative]


def test_ms_pred_roots_are_summed_by_ion_and_then_squared(tmp_path):
    with h5py.File(tmp_path / "preds.hdf5", "w") as file:
        file.attrs.update({"probs": True, "masses": True, "masses_no_adduct": False, "intens": True})
        file["__predspec_manifest__/collision"] = [1]
        leaves = {
            "pred_a/ikey X/collision 20": ([[9, 47, 1], [9, 29, 0.25], [9, 29, 0.25], [9, 5, 5]], {"main_rows": 3}),
            "pred_b/collision nan": ([[47, 3]], {"override": True, "masses": True, "intens": True}),
            "pred_c/collision 20": ([[1]], {"override": True, "binned_spec": True}),
        }
        for name, (values, attributes) in leaves.items():
            file[f"{name}/f"] = np.array(values, np.float32)
            labels = {"root_canonical_smiles": "CCO", "adduct": "[M+H]+", "collision_energy": float(name.split()[-1])}
            file[name].attrs.update({"override": False, **labels, **attributes})
    *good, binned = read(tmp_path / "preds.hdf5")
    assert summary(good) == [
        ("CCO", "[M+H]+", 20, [(29, 0.25), (47, 1)], None),
        ("CCO", "[M+H]+", None, [(47, 9)], None),
    ]
    assert "without binning" in binned["problem"]


@pytest.mark.parametrize(
    ("name", "text", "energy"),
    [
        ("iceberg.mgf", "BEGIN IONS\nPEPMASS=45.03\nSMILES=CCO\nADDUCT=[M-H]-\nCOLLISION_ENERGY=30\nFRAGS=1,2\n"
         "Num peaks=2\n29 0.5\n45 1\nEND IONS\n", 30),
        ("isdb.mgf", "No. 1\nBEGIN IONS\nNAME=x\nSMILES=CCO\nPEPMASS=45.0346\n29 0.25\n45 1\nEND IONS\ndone\n", None),
        ("isdb_neg.mgf", "BEGIN IONS\nSMILES=CCO\nPEPMASS=46.0419\n29 0.25\n45 1\nEND IONS\n", None),
        ("fiora.mgf", "BEGIN IONS\nSMILES=CCO\nPRECURSOR_MZ=45.03\nPRECURSORTYPE=[M-H]-\nCOLLISIONENERGY=17.0\n"
         "45 1 CCO//[M-H]-\n29 0.25 CC//[M-H]-\nEND IONS\n", 17),
        ("fiora.msp", "Name: a\nSMILES: CCO\nPrecursor_type: [M-H]-\n"
         "Collision_energy: 17\nNum peaks: 2\n45\t1\n29\t0.25", 17),
        ("plain.csv", 'smiles,adduct,mzs,intensities\nCCO,M-H,"29,45","0.25,1"\n', None),
        ("roots.csv", 'smiles,adduct,mzs,sqrt_intensities\nCCO,M-H,"29,45","0.5,1"\n', None),
        ("peaks.tsv", "SMILES\tAdduct\tPeaks\nCCO\tM-H\t29:0.25;45:1\n", None),
    ],
)  # fmt: skip
def test_every_tool_gives_the_same_linear_spectrum(tmp_path, name, text, energy):
    assert summary(read(saved(tmp_path, name, text))) == [("CCO", "[M-H]-", energy, [(29, 0.25), (45, 1)], None)]


def test_rows_that_cannot_be_placed_say_why(tmp_path):
    table = {"smiles": [None, "CCO", "CCO"], "adduct": ["M+H", None, "M+H"], "peaks": [[[29.0, 1.0]]] * 3}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    problems = [row["problem"] for row in read(tmp_path / "a.parquet")]
    assert [problem and problem[:9] for problem in problems] == ["no readab", "no adduct", None]
