import bz2
import gzip
import lzma
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from spectrum_texts import peaks_of, read_text, saved

from atlas.errors import AtlasError
from atlas.formats.spectra import iter_spectra, read_spectra

PEAKS = [(110.07, 20.5), (138.066, 100.0)]
COMPETITION = {
    "molecule_id": ["m1", "m1"],
    "spectrum_id": ["a", "b"],
    "ms2_mzs": [[138.066, 110.07], [110.07, 138.066]],
    "ms2_normalized_intensities": [[100.0, 20.5], [20.5, 100.0]],
    "precursor_mz": [195.0877, 250.0],
    "adduct": ["[M+H4N]+", "[M+CHO2]-"],
    "ionization_mode": ["positive", "negative"],
    "instrument_type": ["timsTOF", "nan"],
    "collision_energy_ev": [[20.0, 40.0], None],
    "collision_energy_orig": ["20,40", "-30"],
    "collision_energy_orig_units": ["eV", "NCE"],
    "unasked": [1, 2],
}


def mgf(*fields):
    return "".join(f"BEGIN IONS\nPEPMASS=195.0877\n{each}\n110.07 20.5\n138.066 100\nEND IONS\n" for each in fields)


def test_the_competitions_layout(tmp_path):
    pq.write_table(pa.table(COMPETITION), tmp_path / "test.parquet")
    spectra = read_spectra(tmp_path / "test.parquet")
    assert spectra.select(["molecule_id", "adduct", "instrument", "collision_energies_ev"]).to_pydict() == {
        "molecule_id": ["m1", "m1"],
        "adduct": ["[M+NH4]+", "[M+CH2O2-H]-"],
        "instrument": ["timsTOF", None],
        "collision_energies_ev": [[20, 40], [15]],
    }
    assert list(map(peaks_of, spectra.to_pylist())) == [PEAKS, PEAKS]
    assert read_spectra(spectra).equals(spectra)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_equal_arrow_tables(library):
    frame = pytest.importorskip(library).DataFrame(COMPETITION)
    assert read_spectra(frame).equals(read_spectra(pa.table(COMPETITION)))


def test_bad_rows_of_a_table_stay():
    mzs, intensities = [[1.0, 2.0], None, [1.0, None], [1.0], [1.0]], [[1.0], None, [1.0, 1.0], [1.0], [1.0]]
    spectra = read_spectra({"mzs": mzs, "intensities": intensities, "precursor_mz": [9, 9, 9, None, 9]})
    assert [problem and problem[:12] for problem in spectra["problem"].to_pylist()] == [
        *("the lists of", "no peaks", "a peak's m/z", "no precursor", None)
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gym.tsv", "identifier\tmzs\tintensities\tsmiles\tparent_mass\tprecursor_mz\tadduct\tfold\n"
         "G1\t110.07,138.066\t20.5,100\tCCO\t194.08\t195.0877\t[M+H]+\ttest\n"),
        ("msnlib.csv", 'mzs,intensities,smiles,precursor_mz,adduct\n"110.07,138.066","20.5,100",CCO,195.0877,[M+H]+\n'),
        ("sheet.csv", "Run 4\n\nPrecursor m/z;Adduct;SMILES;MZs;Intensities\n"
         "195,0877;M+H;CCO;[110.07 138.066];[20.5 100]"),
        ("pairs.csv", "precursor_mz,adduct,smiles,peaks\n195.0877,M+H,CCO,110.07:20.5 138.066:100\n"),
        ("json.csv", 'precursor_mz,adduct,smiles,peaks\n195.0877,M+H,CCO,"[[110.07, 20.5], [138.066, 100]]"\n'),
        ("long.csv", "precursor_mz,adduct,smiles,m/z,intensity\n195.0877,M+H,CCO,138.066,100\n"
         "195.0877,M+H,CCO,110.07,20.5"),
        ("record.txt", "ACCESSION: X1\nCH$NAME: a\nCH$SMILES: CCO\nMS$FOCUSED_ION: PRECURSOR_M/Z 195.0877\n"
         "MS$FOCUSED_ION: PRECURSOR_TYPE [M+H]+\nPK$ANNOTATION: m/z formula\n  110.07 C5H8N3+\nPK$NUM_PEAK: 2\n"
         "PK$PEAK: m/z int. rel.int.\n  110.07 20.5 205\n  138.066 100 999\n//\n"),
        ("a.ms", ">compound a\n>parentmass 195.0877\n>ionization [M + H]+\n>smiles CCO\n#note 1\n\n"
         ">ms1peaks\n195.09 9\n\n>ms2peaks\n110.07 20.5\n138.066 100\n"),
        ("mgf.txt", mgf("SMILES=CCO\nADDUCT=M+H")),
    ],
)  # fmt: skip
def test_other_layouts(tmp_path, name, text):
    (row,) = read_text(tmp_path, name, text)
    assert (row["precursor_mz"], row["adduct"], row["smiles"], row["problem"]) == (195.0877, "[M+H]+", "CCO", None)
    assert peaks_of(row) == PEAKS


@pytest.mark.parametrize("typed", ["1,195.0877", "1.195,0877", "1\u00a0195,0877", "1195,0877"])
def test_a_precursor_with_thousands_separators(typed):
    assert read_spectra({"precursor_mz": [typed], "peaks": ["1:1"]})["precursor_mz"].to_pylist() == [1195.0877]


def test_sirius_compounds_own_their_spectra(tmp_path):
    text = ">compound a\n>parentmass 100\n>ionization [M+?]-\n>collision 10\n50 1\n>collision 20 eV\n60 1\n"
    rows = read_text(tmp_path, "a.ms", text + ">compound b\n>parentmass 200\n>ms1\n200 1\n")
    assert [(row["molecule_id"], row["polarity"], row["collision_energies_ev"], row["problem"]) for row in rows] == [
        *(("a", -1, [10], None), ("a", -1, [20], None), ("b", None, None, "no peaks"))
    ]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstandard)])
def test_compressed_files_whole_and_cut_short(tmp_path, suffix, module):
    packed = module.compress(mgf("TITLE=a").encode()) + module.compress(mgf("TITLE=b").encode())
    assert [row["spectrum_id"] for row in read_text(tmp_path, f"a.MGF.{suffix}", packed)] == ["a", "b"]
    with pytest.raises(AtlasError, match="cannot be read"):
        read_text(tmp_path, f"a.mgf.{suffix}", packed[:-20])


def test_folders_archives_and_lists_keep_each_runs_features_apart(tmp_path, caplog):
    files = {
        "a.mgf": mgf("FEATURE_ID=1", "FEATURE_ID=1", "MOLECULE_ID=x"),
        "b.mgf": mgf("FEATURE_ID=1", "MOLECULE_ID=x"),
    }
    clutter = {"README.txt": "Two runs", "quant.csv": "row ID,row m/z\n1,195", "._a.mgf": "\0", "plot.png": "\0"}
    (folder := tmp_path / "runs").mkdir()
    with zipfile.ZipFile(tmp_path / "runs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in (files | clutter).items():
            archive.write(saved(folder, name, text), name)
    for source in (folder, tmp_path / "runs.zip", [folder / name for name in files]):
        assert read_spectra(source)["molecule_id"].to_pylist() == ["a.mgf:1", "a.mgf:1", "x", "b.mgf:1", "x"]
    assert "quant.csv holds no MS/MS spectra, so it was passed over" in caplog.text


def test_spectra_without_a_molecule_stay_apart_whatever_their_titles(tmp_path):
    rows = read_text(tmp_path, "a.mgf", mgf(*["TITLE=a\nRTINSECONDS=5"] * 2, "TITLE=b", "TITLE=c\nMOLECULE_ID=b"))
    assert [row["molecule_id"] for row in rows] == ["a#1", "a#2", "b#3", "b"]


def test_a_raw_run_converted_to_mgf_is_grouped(tmp_path):
    rows = read_text(tmp_path, "a.mgf", mgf(*(f"TITLE=run.{n}.{n}.1\nRTINSECONDS={n}" for n in (5, 8, 90))))
    assert [row["molecule_id"] for row in rows] == ["run.5.5.1", "run.5.5.1", "run.90.90.1"]


def test_batches_are_bounded_and_rows_run_on(tmp_path):
    batches = iter_spectra(saved(tmp_path, "a.mgf", mgf(*"abcde")), batch_rows=2)
    assert [batch["row"].to_pylist() for batch in batches] == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "precursor_mz,mzs\n1,2", "no 'intensities' column"),
        ("a.csv", "", "is empty"),
        ("a.parquet", "PAR1", "cannot be read"),
        ("a.raw", "\0\1\0\0", "not UTF-8"),
        ("a.xlsx", "PK", "Save its sheet as CSV"),
    ],
)
def test_messages_name_the_file_and_the_cause(tmp_path, name, text, cause):
    with pytest.raises(AtlasError, match=f"{name}.*{cause}"):
        read_text(tmp_path, name, text)
