import pytest
from spectrum_texts import peaks_of, read_text

from atlas.errors import AtlasError

PEAKS = [(110.07, 20.5), (138.066, 100.0)]


def record(fields="PEPMASS=195.0877", peaks="110.07 20.5\n138.066 100"):
    return f"BEGIN IONS\n{fields}\n{peaks}\nEND IONS\n"


@pytest.mark.parametrize(
    "peaks",
    [
        "110.07\t20.5\n138.066\t100",
        "  110.07    2.05e1  \n\n138.066 1E+2",
        "110,07 20,5\n138,066 100",
        "110.07,20.5\n138.066, 100",
        "110.07;20.5\n138.066;100",
        "110.07 20.5 1+\n138.066 100 1+",
        "110.07 20.5 1 7\n138.066 100 1 7",
        '110.07 20.5 "C5H8N3+; 1.2 ppm"\n138.066 100 C(=O)N;x//[M+H]+',
        "138.066 100\n120.0 0\n110.07 20.5",
        "110.07 20.5\n# a remark 12\n138.066 100",
    ],
)
def test_peak_syntax(tmp_path, peaks):
    (row,) = read_text(tmp_path, "a.mgf", record(peaks=peaks))
    assert (peaks_of(row), row["problem"]) == (PEAKS, None)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("PEPMASS=195.0877 31000.5 1-", {"precursor_mz": 195.0877, "polarity": -1, "spectrum_id": "spectrum_1"}),
        ("pepmass = 195,0877\ntitle = a=b", {"precursor_mz": 195.0877, "spectrum_id": "a=b", "polarity": None}),
        ("PEPMASS=98.05\nCHARGE=2+", {"adduct": "[M+2H]2+"}),
        ("PEPMASS=193.07\nCHARGE=1+\nADDUCT=M+FA-H", {"adduct": "[M+CH2O2-H]-", "polarity": -1}),
        ("PEPMASS=193.07\nCHARGE=1\nIONMODE=Negative\nNAME=Caffeine M-H\nSMILES=N/A\nSPECTRUMID=CCMS1\nSCANS=4",
         {"adduct": "[M-H]-", "smiles": None, "spectrum_id": "CCMS1"}),  # GNPS
        ("FEATURE_ID=17\nPEPMASS=195.0877\nSCANS=17\nRTINSECONDS=61.5\nCHARGE=1+\nMSLEVEL=2",
         {"molecule_id": "17", "retention_time_s": 61.5, "polarity": 1, "adduct": None}),  # MZmine
        ("COMPOUND_NAME=Caffeine\nPRECURSOR_MZ=250\nPARENT_MASS=249\nFEATURE_ID=-1\nCOLLISION_ENERGY=35HCD",
         {"molecule_id": "Caffeine", "precursor_mz": 250, "collision_energies_ev": [17.5]}),  # matchms
        ('PEPMASS=47.05\n13C_LABEL=no\nINCHI="InChI=1S/C2H6O/c1-2-3/h3H,2H2,1H3"\nADDUCT=', {"smiles": "CCO"}),
    ],
)  # fmt: skip
def test_fields(tmp_path, fields, expected):
    (row,) = read_text(tmp_path, "a.mgf", record(fields))
    assert {name: row[name] for name in expected} == expected
    assert (peaks_of(row), row["problem"]) == (PEAKS, None)


@pytest.mark.parametrize(
    ("faulty", "reason"),
    [
        (record("TITLE=x"), "no precursor"),
        (record("PEPMASS=0"), "not a positive number"),
        (record("PEPMASS=195.08.77"), "not a positive number"),
        (record(peaks=""), "no peaks"),
        (record(peaks="110.07\n138.066 100"), "missing or not a usable number"),
        (record(peaks="110.07 nan\n138.066 100"), "missing or not a usable number"),
        (record(peaks="11O.07 20\n138.066 100"), "'11O.07 20' is not a peak"),
        (record("PEPMASS=195\nADDUCT=sodiated"), "'sodiated' is not an adduct"),
        (record("PEPMASS=195\nADDUCT=[M+H]+\nIONMODE=negative"), "contradicts the ion mode"),
        (record("PEPMASS=195\nMSLEVEL=1"), "MS1"),
        (record().replace("END IONS\n", ""), "no END IONS"),
    ],
)
def test_a_bad_record_stays_with_its_reason_and_spoils_no_other(tmp_path, faulty, reason):
    first, bad, last = read_text(tmp_path, "a.mgf", record() + faulty + record())
    assert reason in bad["problem"]
    assert [(peaks_of(row), row["problem"]) for row in (first, last)] == [(PEAKS, None)] * 2


def test_text_between_records_and_fields_above_them(tmp_path):
    text = "\ufeffCHARGE=1-\n" + record() + "12 spectra follow\nPEPMASS=1\n" + record("PEPMASS=2\nCHARGE=1+").lower()
    rows = read_text(tmp_path, "a.mgf", text.replace("\n", "\r\n"))
    assert [(row["precursor_mz"], row["polarity"], peaks_of(row)) for row in rows] == [
        (195.0877, -1, PEAKS),
        (2, 1, PEAKS),
    ]


def test_a_record_that_lost_its_first_line_is_still_read(tmp_path):
    rows = read_text(tmp_path, "a.mgf", record() + record("PEPMASS=2").replace("BEGIN IONS\n", "") + record())
    assert [row["precursor_mz"] for row in rows] == [195.0877, 2, 195.0877]


@pytest.mark.parametrize(("content", "cause"), [(b"", "no MS/MS spectra"), (record().encode("utf-16"), "UTF-8")])
def test_a_file_with_nothing_to_read_is_named(tmp_path, content, cause):
    with pytest.raises(AtlasError, match=rf"a\.mgf.*{cause}"):
        read_text(tmp_path, "a.mgf", content)
